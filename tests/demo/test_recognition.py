"""Recognition with the built-in scorers on the demo's voices. It needs no corpus and no model."""

from itertools import groupby

import pytest

from spkstream import GUEST, Recogniser, Voice, read_audio
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.demo import CONVERSATION_PATH, SCRIPT, VOICES_DIRECTORY
from spkstream.events import Posterior, Turn
from spkstream.scorers.catalogue import choose
from tests.support.events import filter_events, list_speakers, process_audio

EXPECTED_SPEAKERS = [line.speaker for line in SCRIPT]


@pytest.fixture(scope="module")
def demo_recogniser():
    backends = choose()
    voices = [
        Voice.learn(name, [read_audio(VOICES_DIRECTORY / name / "synthetic.opus")], backends)
        for name in ("Ada", "Ben")
    ]
    return Recogniser(backends, voices)


@pytest.fixture(scope="module")
def audio():
    return read_audio(CONVERSATION_PATH)


@pytest.fixture(scope="module")
def events(demo_recogniser, audio):
    return process_audio(demo_recogniser, audio)


def test_turns_follow_the_script(events):
    assert [name for name, _ in groupby(filter(None, list_speakers(events)))] == EXPECTED_SPEAKERS


def test_members_are_named_while_speaking(events):
    live_names = (posterior.speaker for posterior in filter_events(Posterior, events))
    member_names = (name for name in live_names if name not in (None, GUEST))
    assert [name for name, _ in groupby(member_names)] == ["Ada", "Ben", "Ada", "Ben"]


def test_each_turn_is_identified_as_an_utterance(demo_recogniser, audio, events):
    turns = [turn for turn in filter_events(Turn, events) if turn.end - turn.start > 2]
    assert {turn.speaker for turn in turns} == set(EXPECTED_SPEAKERS)
    for turn in turns:
        clip = audio[round(turn.start * SAMPLE_RATE) : round(turn.end * SAMPLE_RATE)]
        assert demo_recogniser.identify(clip).speaker == turn.speaker


def test_a_speaker_who_is_not_enrolled_gets_no_name(demo_recogniser, audio):
    only_ben = Recogniser(demo_recogniser.backends, demo_recogniser.voices[1:])
    speakers = filter(None, list_speakers(process_audio(only_ben, audio)))
    assert [name for name, _ in groupby(speakers)] == [GUEST, "Ben", GUEST, "Ben"]
