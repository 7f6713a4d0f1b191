import numpy as np
import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    TEST_RECORDING,
    read_corpus_audio,
    read_demo_voice,
)
from spkstream import Recogniser, Voice
from spkstream.calibration.calibrate import calibrate
from spkstream.scorers.catalogue import SCORER_NAMES, choose
from spkstream.scorers.network import SpeakerNetwork
from spkstream.tracking.fusion import ScoreFusion
from spkstream.voices.stored_calibration import read_score_fusion
from tests.support.models import write_stub_model


def test_a_useless_uncalibrated_model_names_no_guest(tmp_path, corpus):
    stub_network = SpeakerNetwork(write_stub_model(tmp_path / "stub.onnx", "wespeaker"))
    backends = choose(None, stub_network)
    assert not stub_network.is_default_model
    assert not backends[-1].extractor.calibration
    ada = Voice.learn(
        "Ada", [read_corpus_audio(corpus, READERS["Ada"], ENROLMENT_RECORDING, 20)], backends
    )
    for reader in ("Ben", "guest"):
        speech = read_corpus_audio(corpus, READERS[reader], TEST_RECORDING, 6)
        assert Recogniser(backends, [ada]).identify(speech).speaker != "Ada"


def test_calibrating_another_model_gives_it_constants_of_its_own(tmp_path, corpus):
    speakers = sorted((corpus / "background").iterdir(), key=lambda s: -len(list(s.iterdir())))
    (tmp_path / "few").mkdir()
    for speaker in speakers[:9] + speakers[30:56]:
        (tmp_path / "few" / speaker.name).symlink_to(speaker)
    stub_network = SpeakerNetwork(write_stub_model(tmp_path / "stub.onnx", "3d-speaker"))
    arrays = calibrate(tmp_path / "few", stub_network, lambda *_: None, count=3)
    calibration, backends = (
        read_score_fusion(arrays),
        choose(None, stub_network, calibration=arrays),
    )
    assert "speaker:embedding+similarity-learned" not in calibration.fits
    fitted = calibration.fits["speaker:embedding"]
    shipped = ScoreFusion().get_weights("speaker", ["embedding"], fitted.shape[-1])
    assert not np.allclose(fitted, shipped)
    voices = [Voice.learn(name, [read_demo_voice(name)], backends) for name in ("Ada", "Ben")]
    answer = Recogniser(backends, voices, calibration=calibration).identify(read_demo_voice("Ben"))
    assert answer.posteriors["Ben"] > answer.posteriors["Ada"]


@pytest.mark.parametrize("name", SCORER_NAMES)
def test_every_scorer_alone_prefers_the_speaker(name, network, corpus):
    backends = choose([name], network)
    voices = [
        Voice.learn(
            speaker,
            [read_corpus_audio(corpus, READERS[speaker], ENROLMENT_RECORDING, 20)],
            backends,
        )
        for speaker in ("Ada", "Ben")
    ]
    answer = Recogniser(backends, voices).identify(
        read_corpus_audio(corpus, READERS["Ada"], TEST_RECORDING, 4)
    )
    assert answer.posteriors["Ada"] > answer.posteriors["Ben"]
