"""Invariants of the pipeline that hold for any audio."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audio import join_with_pauses, make_white_noise, read_demo_voice, resample
from spkstream import Recogniser, Room, SpkstreamError, Utterance
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.events import Posterior, Turn
from tests.support.events import filter_events, list_speakers, process_audio

split_points = st.lists(st.floats(0, 1), max_size=60)


@cache
def make_dialogue(rate=SAMPLE_RATE, turn_s=2):
    turns = read_demo_voice("Ada", turn_s), read_demo_voice("Ben", turn_s + 0.03)
    return resample(join_with_pauses(*turns), rate)


def split_chunks(audio, fractions):
    return np.split(audio, sorted(int(fraction * len(audio)) for fraction in fractions))


@given(split_points, st.sampled_from([8000, SAMPLE_RATE, 44_100]))
def test_any_chunking_gives_the_same_events(synthetic_recogniser, fractions, rate):
    room = Room(synthetic_recogniser, rate=rate)
    events = [
        event
        for chunk in split_chunks(make_dialogue(rate), fractions)
        for event in room.feed(chunk)
    ]
    assert len(events) > 30
    assert events + room.flush() == process_audio(
        Room(synthetic_recogniser, rate=rate), make_dialogue(rate)
    )


@settings(max_examples=5)
@given(split_points)
def test_any_chunking_gives_the_same_events_with_a_network(recogniser, fractions):
    room = Room(recogniser)
    events = [
        event for chunk in split_chunks(make_dialogue(), fractions) for event in room.feed(chunk)
    ]
    assert events + room.flush() == process_audio(recogniser, make_dialogue())


@given(split_points, st.sampled_from([None, 0, 1.5]))
def test_any_chunking_gives_the_same_answer(synthetic_recogniser, fractions, start_s):
    utterance = Utterance(synthetic_recogniser, start_s=start_s)
    for chunk in split_chunks(make_dialogue(), fractions):
        utterance.feed(chunk)
    assert utterance.finish() == synthetic_recogniser.identify(make_dialogue(), start_s=start_s)


@given(
    split_points,
    st.lists(st.sampled_from(["gap", "use", "forget", "degrade"]), min_size=1, max_size=9),
)
def test_every_turn_ends_exactly_once_whatever_interrupts_it(
    synthetic_recogniser, fractions, interruptions
):
    room, events = Room(synthetic_recogniser), []
    for index, chunk in enumerate(split_chunks(make_dialogue(), fractions[:8])):
        events += room.feed(chunk)
        match interruptions[index % len(interruptions)]:
            case "gap":
                events += room.gap(0.25)
            case "use":
                events += room.use(synthetic_recogniser)
            case "forget":
                room.forget()
            case "degrade":
                room.degradation_level = (room.degradation_level + 1) % 3
    events += room.flush()
    turns = sorted(filter_events(Turn, events), key=lambda turn: turn.turn_id)
    assert [turn.turn_id for turn in turns] == list(range(1, len(turns) + 1))
    assert all(0 <= turn.start < turn.end <= turn.t for turn in turns)
    for name in synthetic_recogniser.names:
        own = [turn for turn in turns if turn.speaker == name]
        assert all(first.end <= second.start + 1e-9 for first, second in pairwise(own))
    assert all(first.t <= second.t for first, second in pairwise(events))
    for posterior in filter_events(Posterior, events):
        assert posterior.t <= turns[posterior.turn_id - 1].t
        assert sum(posterior.posteriors.values()) == pytest.approx(1)


@pytest.mark.parametrize(("level", "interval_s"), [(1, 0.2), (2, 0.3)])
def test_a_degraded_room_names_the_same_speakers_less_often(
    synthetic_recogniser, level, interval_s
):
    room = Room(synthetic_recogniser)
    room.degradation_level = level
    events = room.feed(make_dialogue()) + room.flush()
    times = [event.t for event in filter_events(Posterior, events)]
    assert np.median(np.diff(times)) == pytest.approx(interval_s)
    assert list_speakers(events) == ["Ada", "Ben"]


def test_posteriors_come_ten_times_a_second(synthetic_recogniser):
    times = [
        event.t
        for event in filter_events(Posterior, process_audio(synthetic_recogniser, make_dialogue()))
    ]
    assert np.median(np.diff(times)) == pytest.approx(0.1)
    assert 35 <= len(times) <= 46


def test_a_gap_moves_the_clock(synthetic_recogniser):
    room = Room(synthetic_recogniser)
    room.gap(100)
    assert filter_events(Turn, process_audio(room, make_dialogue()))[0].start == pytest.approx(
        101.7, abs=0.1
    )


@pytest.mark.parametrize("sample", [np.nan, np.inf, -1e30, 0.0, 0.9])
def test_bad_samples_do_not_affect_later_turns(synthetic_recogniser, sample):
    audio = np.concatenate(
        [
            make_white_noise(1),
            np.full(SAMPLE_RATE, sample, np.float32),
            make_white_noise(8),
            make_dialogue(turn_s=4),
        ]
    )
    assert (
        list_speakers(process_audio(synthetic_recogniser, audio))[-2:]
        == list_speakers(process_audio(synthetic_recogniser, make_dialogue(turn_s=4)))
        == ["Ada", "Ben"]
    )


@pytest.mark.parametrize("change", [lambda x: x / 300, lambda x: x + 0.2, lambda x: x * 30000])
def test_level_and_offset_do_not_matter(synthetic_recogniser, change):
    assert list_speakers(process_audio(synthetic_recogniser, change(make_dialogue(turn_s=4)))) == [
        "Ada",
        "Ben",
    ]


@pytest.mark.parametrize("samples", [np.zeros(10, np.int16), np.zeros((10, 2), np.float32)])
def test_audio_in_another_form_is_refused(synthetic_recogniser, samples):
    with pytest.raises(SpkstreamError, match="one channel of floats"):
        Room(synthetic_recogniser).feed(samples)


@pytest.mark.parametrize(
    "audio", [np.zeros(0, np.float32), np.zeros(SAMPLE_RATE, np.float32), make_white_noise(3, 0.1)]
)
@pytest.mark.parametrize("start_s", [None, 0])
def test_without_speech_there_is_no_answer(synthetic_recogniser, audio, start_s):
    assert process_audio(synthetic_recogniser, audio) == []
    answer = synthetic_recogniser.identify(audio, start_s=start_s)
    assert answer.speaker is None
    assert sum(answer.posteriors.values()) == pytest.approx(1)


def test_with_nobody_enrolled_everyone_is_a_guest(synthetic_recogniser):
    assert list_speakers(
        process_audio(Recogniser(synthetic_recogniser.backends, []), make_dialogue())
    ) == [
        "guest",
        "guest",
    ]


def test_a_start_after_the_end_is_refused(synthetic_recogniser):
    with pytest.raises(SpkstreamError, match="before the utterance starts"):
        synthetic_recogniser.identify(make_dialogue(), start_s=60)


def test_a_monologue_is_cut_into_turns(synthetic_recogniser):
    turns = filter_events(
        Turn,
        process_audio(synthetic_recogniser, join_with_pauses(np.tile(read_demo_voice("Ada"), 12))),
    )
    assert len(turns) >= 3
    assert max(turn.end - turn.start for turn in turns) < 32
