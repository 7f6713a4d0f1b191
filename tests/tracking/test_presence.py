"""Presence and adaptation outlast a turn, so a stranger must hardly ever cause either."""

from itertools import pairwise

import numpy as np
import pytest

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    TEST_RECORDING,
    join_with_pauses,
    make_conversation,
    read_continuous_speech,
    read_corpus_audio,
)
from spkstream import Recogniser, Room, Voice, read_audio
from spkstream.audio.augmentation import apply_impulse_response
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.events import Present, Turn
from tests.support.events import filter_events, list_speakers, process_audio

SIMILAR_READERS = "6345", "1673"  # the nearest pair in the corpus


def add_member(recogniser, audio):
    voice = Voice.learn("Cy", [audio], recogniser.backends)
    return Recogniser(recogniser.backends, [*recogniser.voices, voice])


def make_distant_turns(corpus, reader, count, seconds=5, position="1-0-2"):
    speech = read_continuous_speech(corpus, reader, TEST_RECORDING, count * seconds)
    response = read_audio(corpus / f"rooms/meeting/air-binaural-meeting-{position}.flac")
    response *= 0.03 / np.linalg.norm(response)
    turns = [apply_impulse_response(turn, response) for turn in np.split(speech, count)]
    return join_with_pauses(*turns)


def list_present_members(events):
    return {event.speaker for event in filter_events(Present, events)} - {"guest"}


def test_presence_needs_more_speech_than_a_name(recogniser, corpus):
    short, long = (
        process_audio(recogniser, make_conversation(corpus, "Ada", turn_s=s)) for s in (1.5, 6)
    )
    assert list_speakers(short) == ["Ada"]
    assert not filter_events(Present, short)
    assert {event.speaker for event in filter_events(Present, long)} == {"Ada"}


def test_a_guest_becomes_present(recogniser, corpus):
    events = process_audio(recogniser, make_conversation(corpus, "guest", turn_s=6))
    assert {event.speaker for event in filter_events(Present, events)} == {"guest"}


def test_a_similar_stranger_is_neither_present_nor_learnt(recogniser, corpus):
    member, stranger = SIMILAR_READERS
    room = Room(
        add_member(recogniser, read_continuous_speech(corpus, member, ENROLMENT_RECORDING, 20))
    )
    assert not list_present_members(process_audio(room, make_distant_turns(corpus, stranger, 5)))
    assert room.adaptation() == {}
    assert list_present_members(process_audio(room, make_distant_turns(corpus, member, 4))) == {
        "Cy"
    }


def read_directory(directory):
    return np.concatenate([read_audio(path) for path in sorted(directory.rglob("*.opus"))])


@pytest.mark.parametrize("pattern", ["digits/*", "children/*"])
def test_strangers_who_share_a_language_or_an_age_are_not_learnt(recogniser, corpus, pattern):
    directories = sorted(corpus.glob(pattern))[:9]
    excerpts = [read_directory(directory)[: 20 * SAMPLE_RATE] for directory in directories]
    voices = [Voice.learn(str(i), [excerpts[i]], recogniser.backends) for i in range(3)]
    room = Room(Recogniser(recogniser.backends, voices))
    assert not list_present_members(process_audio(room, join_with_pauses(*excerpts[3:])))
    assert room.adaptation() == {}


def test_presence_without_a_model(recogniser, corpus):
    built_in = Recogniser(recogniser.backends[:-1], recogniser.voices)
    for name, expected in (("Ben", {"Ben"}), ("guest", set())):
        speech = read_corpus_audio(corpus, READERS[name], TEST_RECORDING, 20)
        assert list_present_members(process_audio(built_in, join_with_pauses(speech))) == expected


def test_presence_is_renewed_during_a_long_turn(recogniser, corpus):
    events = process_audio(recogniser, make_distant_turns(corpus, READERS["Ada"], 1, 20))
    (turn,) = filter_events(Turn, events)
    times = [turn.start, *(event.t for event in filter_events(Present, events))]
    assert max(later - earlier for earlier, later in pairwise(times)) < 5
