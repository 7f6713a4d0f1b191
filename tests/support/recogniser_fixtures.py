import pytest

from harness.audio import ENROLMENT_RECORDING, MEMBERS, read_corpus_audio, read_demo_voice
from spkstream import Recogniser, Voice
from spkstream.scorers.catalogue import choose
from spkstream.scorers.network import SpeakerNetwork


@pytest.fixture(scope="session")
def network(model):
    return SpeakerNetwork(model)


@pytest.fixture(scope="session")
def recogniser(corpus, network):
    backends = choose(None, network)
    voices = [
        Voice.learn(name, [read_corpus_audio(corpus, reader, ENROLMENT_RECORDING, 20)], backends)
        for name, reader in MEMBERS.items()
    ]
    return Recogniser(backends, voices)


@pytest.fixture(scope="session")
def synthetic_recogniser():
    """The built-in scorers on the demo's voices, for tests that do not check accuracy."""
    backends = choose()
    return Recogniser(
        backends, [Voice.learn(name, [read_demo_voice(name)], backends) for name in MEMBERS]
    )
