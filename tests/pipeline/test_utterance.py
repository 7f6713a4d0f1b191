"""A command belongs to its main speaker."""

from dataclasses import replace

import numpy as np
import pytest

from harness.audio import READERS, TEST_RECORDING, join_with_pauses, read_continuous_speech
from spkstream import Recogniser
from spkstream.audio.augmentation import (
    apply_impulse_response,
    apply_telephone_band,
    generate_impulse_response,
)


@pytest.fixture
def speak(corpus):
    def read_speech(name, seconds, level_db=0):
        speech = read_continuous_speech(corpus, READERS[name], TEST_RECORDING, seconds)
        return speech * 0.05 * 10 ** (level_db / 20)

    return read_speech


@pytest.mark.parametrize("pause_s", [0, 0.5])
@pytest.mark.parametrize(("main", "quiet"), [("Ada", "guest"), ("Ada", "Ben"), ("guest", "Ben")])
def test_clearly_quieter_speech_does_not_count(recogniser, speak, main, quiet, pause_s):
    parts = [speak(main, 2), speak(quiet, 4, -12)]
    for ordered in (parts, parts[::-1]):
        assert recogniser.identify(join_with_pauses(*ordered, pause_s=pause_s)).speaker == main


@pytest.mark.parametrize("second", ["Ben", "guest"])
def test_two_comparable_voices_give_no_name(recogniser, speak, second):
    audio = join_with_pauses(speak("Ada", 3), speak(second, 3), pause_s=0.3)
    assert recogniser.identify(audio).speaker is None


def test_short_remarks_by_others_count_together(recogniser, speak):
    command, remarks = speak("Ada", 3), [speak("Ben", 1), speak("guest", 1)]
    assert recogniser.identify(join_with_pauses(remarks[0], command)).speaker == "Ada"
    assert recogniser.identify(join_with_pauses(remarks[0], command, remarks[1])).speaker is None


@pytest.mark.parametrize(
    ("member", "guest_reader"),
    [("Ada", "1673"), ("Ada", "1686"), ("Ada", "5895"), ("Ben", "1701"), ("Ben", "2803")],
)
def test_two_voices_that_share_a_camera_give_no_name(
    recogniser, corpus, speak, member, guest_reader
):
    guest = 0.05 * read_continuous_speech(corpus, guest_reader, 0, 2)
    audio = join_with_pauses(speak(member, 2), guest, pause_s=0.3)
    response = generate_impulse_response(np.random.default_rng(0))
    recorded = apply_telephone_band(apply_impulse_response(audio, response))
    assert recogniser.identify(recorded).speaker is None


def test_an_ignored_voice_counts_only_when_it_is_alone(recogniser, speak):
    ada, ben = recogniser.voices
    ignoring = Recogniser(recogniser.backends, [ada, replace(ben, ignored=True)])
    reply = speak("Ben", 4, 8)
    assert ignoring.identify(join_with_pauses(reply, speak("Ada", 2), pause_s=0.3)).speaker == "Ada"
    answer = ignoring.identify(reply)
    assert (answer.speaker, answer.ignored) == ("guest", True)


@pytest.mark.parametrize("background_s", [14, 17, 20])
@pytest.mark.parametrize("trailing_s", [1, 6])
def test_a_command_amid_long_quieter_speech_keeps_its_name(
    recogniser, speak, background_s, trailing_s
):
    parts = speak("Ben", background_s, -12), speak("Ada", 2), speak("Ben", trailing_s, -12)
    assert recogniser.identify(join_with_pauses(*parts, pause_s=0.4)).speaker == "Ada"


@pytest.mark.parametrize("reply_s", [14, 17, 20])
def test_a_command_after_a_long_ignored_reply_keeps_its_name(recogniser, speak, reply_s):
    ada, ben = recogniser.voices
    ignoring = Recogniser(recogniser.backends, [ada, replace(ben, ignored=True)])
    audio = join_with_pauses(speak("Ben", reply_s), speak("Ada", 2), pause_s=0.4)
    assert ignoring.identify(audio).speaker == "Ada"
