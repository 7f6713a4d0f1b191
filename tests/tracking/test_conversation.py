"""Real voices, from another recording than the enrolled one."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from harness.audio import (
    READERS,
    TEST_RECORDING,
    join_with_pauses,
    make_conversation,
    read_continuous_speech,
)
from spkstream import Recogniser, read_audio
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.calibration.effects import apply_codec, simulate_whisper, suppress_noise
from spkstream.events import Posterior, Present, Turn
from tests.support.events import filter_events, list_speakers, process_audio

SPEAKERS = ["Ada", "guest", "Ben", "Ada"]


def read_speech(corpus, name, seconds):
    return read_continuous_speech(corpus, READERS[name], TEST_RECORDING, seconds) * 0.05


def list_speaker_changes(events):
    turns = sorted(filter_events(Turn, events), key=lambda turn: turn.start)
    return [name for name, _ in groupby(turn.speaker for turn in turns if turn.speaker)]


@pytest.mark.parametrize("pause_s", [1.5, 0.3, 0])
def test_speaker_changes_are_followed(recogniser, corpus, pause_s):
    events = process_audio(recogniser, make_conversation(corpus, *SPEAKERS, pause_s=pause_s))
    assert list_speaker_changes(events) == SPEAKERS
    ben = next(turn for turn in filter_events(Turn, events) if turn.speaker == "Ben")
    assert ben.start == pytest.approx(8 + 3 * pause_s, abs=0.8)


@pytest.mark.parametrize("name", ["Ada", "Ben"])
def test_a_breath_does_not_end_a_turn(recogniser, corpus, name):
    assert list_speakers(process_audio(recogniser, make_conversation(corpus, name))) == [name]


def test_guests_are_told_apart_with_one_person_enrolled(recogniser, corpus):
    alone = Recogniser(recogniser.backends, recogniser.voices[:1])
    events = process_audio(alone, make_conversation(corpus, "guest", "Ada", "Ben", "guest", "Ben"))
    labels = [(turn.speaker, turn.guest_id) for turn in filter_events(Turn, events)]
    first, second = ("guest", "guest-1"), ("guest", "guest-2")
    assert [label for label, _ in groupby(labels)] == [first, ("Ada", None), second, first, second]


def test_a_returning_voice_is_named_within_three_blocks(recogniser, corpus):
    ada, ben = (np.split(read_speech(corpus, name, 12), 4) for name in ("Ada", "Ben"))
    audio = join_with_pauses(*(turn for pair in zip(ada, ben, strict=True) for turn in pair))
    posteriors = filter_events(Posterior, process_audio(recogniser, audio))
    delays_s = []
    for index in range(2, 8):
        start_s, name = 1.5 + 4.5 * index, ("Ada", "Ben")[index % 2]
        delays_s.append(
            next(p.t for p in posteriors if p.t > start_s and p.speaker == name) - start_s
        )
    assert np.median(delays_s) < 0.35


def test_overlap_gives_two_names_and_a_turn_for_each(recogniser, corpus):
    ada, ben = (read_speech(corpus, name, 12) for name in ("Ada", "Ben"))
    size = 4 * SAMPLE_RATE
    mixed = ada[size:] + np.pad(ben[size : 2 * size], size // 2)
    events = process_audio(recogniser, join_with_pauses(ada[:size], ben[:size], mixed))
    posteriors = filter_events(Posterior, events)
    together = [p for p in posteriors if set(p.speakers) == {"Ada", "Ben"}]
    assert len(together) >= 25  # of 40 blocks
    assert all(p.overlap and 14.4 < p.t < 19.2 for p in together)
    assert all(min(p.activity["Ada"], p.activity["Ben"]) > 0.3 for p in together)
    turns = [turn for turn in filter_events(Turn, events) if turn.end > 13]
    assert any(
        (first.speaker, second.speaker) == ("Ada", "Ben")
        and min(first.end, second.end) > max(first.start, second.start)
        for first in turns
        for second in turns
    )


@pytest.mark.parametrize(
    "device",
    [lambda audio: apply_codec(audio, 300, 3400, 8), lambda audio: suppress_noise(audio, 8, -26)],
    ids=["camera", "suppression"],
)
def test_members_are_recognised_through_a_device(recogniser, corpus, device):
    events = process_audio(recogniser, device(make_conversation(corpus, *SPEAKERS)))
    named = {
        (int((turn.start + turn.end) / 2 // 5.5), turn.speaker)  # a turn and its pause take 5.5 s
        for turn in filter_events(Turn, events)
        if turn.speaker not in (None, "guest")
    }
    assert named == {(0, "Ada"), (2, "Ben"), (3, "Ada")}


def test_a_whisper_is_nobody_and_no_guest(recogniser, corpus):
    whisper = simulate_whisper(np.random.default_rng(0), read_speech(corpus, "Ada", 6)) * 0.02
    events = process_audio(recogniser, join_with_pauses(whisper))
    assert not filter_events(Present, events)
    assert set(list_speakers(events)) <= {None}
    assert recogniser.identify(join_with_pauses(whisper)).speaker is None


def test_an_ignored_voice_is_a_guest_who_is_never_present(recogniser, corpus):
    ada, ben = recogniser.voices
    ignoring = Recogniser(recogniser.backends, [replace(ada, ignored=True), ben])
    events = process_audio(ignoring, make_conversation(corpus, "Ada", turn_s=6))
    turn = filter_events(Turn, events)[-1]
    assert (turn.speaker, turn.ignored, set(turn.posteriors)) == ("guest", True, {"Ben", "guest"})
    assert not filter_events(Present, events)


def test_strictness_is_added_to_the_log_odds_of_a_guest(recogniser, corpus):
    strict = Recogniser(recogniser.backends, recogniser.voices, strictness=2)
    audio = join_with_pauses(read_speech(corpus, "Ada", 2))
    for decide in (
        lambda each: each.identify(audio),
        lambda each: filter_events(Posterior, process_audio(each, audio))[5],
    ):
        default_odds, strict_odds = (
            answer.posteriors["guest"] / answer.posteriors["Ada"]
            for answer in map(decide, (recogniser, strict))
        )
        assert strict_odds == pytest.approx(default_odds * np.exp(2))


def test_noise_and_music_name_nobody(recogniser, corpus):
    sounds = [read_audio(path)[: 10 * SAMPLE_RATE] for path in sorted(corpus.glob("noise/*/*"))]
    events = process_audio(recogniser, np.concatenate([s * 0.03 / s.std() for s in sounds]))
    assert {name for p in filter_events(Posterior, events) for name in p.speakers} <= {"guest"}
    assert not filter_events(Present, events)
