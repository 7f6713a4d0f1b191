from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audio import read_demo_voice
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.codec.channels import ChannelMixer

DURATION_S = 5
SETTLING_SAMPLES = SAMPLE_RATE // 2
TIMES_S = np.arange(DURATION_S * SAMPLE_RATE) / SAMPLE_RATE


def read_speech(name="Ada"):
    speech = read_demo_voice(name, DURATION_S)
    return speech * (0.05 / speech.std())


def make_noise(snr_db, seed):
    return np.random.default_rng(seed).normal(0, 0.05 * 10 ** (-snr_db / 20), len(TIMES_S))


def mix(channels, split_offsets=()):
    samples = np.stack(channels, axis=1).astype(np.float32)
    mixer = ChannelMixer(SAMPLE_RATE, len(channels))
    spans = pairwise([0, *sorted(split_offsets), len(samples)])
    return np.concatenate(
        [*(mixer.feed(samples[start:end]) for start, end in spans), mixer.flush()]
    )


def measure_snr_db(mono, speech):
    """Whatever the gain and the polarity."""
    correlation = np.corrcoef(mono[SETTLING_SAMPLES:], speech[SETTLING_SAMPLES:])[0, 1]
    return 10 * np.log10(correlation**2 / (1 - correlation**2))


BAD_CHANNELS = {
    "inverted": lambda speech: -speech + make_noise(25, 1),
    "dead": lambda speech: 0 * speech,
    "faint hiss": lambda _: make_noise(40, 1),
    "loud noise": lambda _: make_noise(-10, 1),
    "noisy copy": lambda speech: speech + make_noise(0, 1),
    "delayed noisy copy": lambda speech: np.roll(speech, 16) + make_noise(10, 1),
    "crosstalk": lambda speech: 1e-3 * np.roll(speech, 16),
    "mains buzz": lambda _: 0.3 * np.sign(np.sin(2 * np.pi * 50 * TIMES_S)),
}


@pytest.mark.parametrize("good_index", [0, 1])
@pytest.mark.parametrize("fault", BAD_CHANNELS)
def test_the_output_is_as_good_as_the_best_channel(fault, good_index):
    speech = read_speech()
    channels = [BAD_CHANNELS[fault](speech)]
    channels.insert(good_index, good_channel := speech + make_noise(25, 0))
    assert measure_snr_db(mix(channels), speech) > measure_snr_db(good_channel, speech) - 0.5


def test_channels_in_phase_are_averaged_to_reduce_noise():
    speech = read_speech()
    channels = [speech + make_noise(15, seed) for seed in range(4)]
    assert measure_snr_db(mix(channels), speech) > measure_snr_db(channels[0], speech) + 3


def test_identical_channels_pass_unchanged():
    speech = read_speech()
    np.testing.assert_array_equal(mix([speech, speech]), speech)


def test_a_call_with_a_speaker_on_each_channel_keeps_both():
    is_first_half = TIMES_S < DURATION_S / 2
    left, right = read_speech("Ada") * is_first_half, 0.3 * read_speech("Ben") * ~is_first_half
    mono = mix([left + make_noise(50, 0), right + make_noise(40, 1)])
    for speech in (left, right):
        assert np.dot(mono, speech) / np.dot(speech, speech) > 0.9


@settings(max_examples=10, deadline=None)
@given(st.lists(st.integers(0, len(TIMES_S)), max_size=6))
def test_output_is_independent_of_chunking(split_offsets):
    channels = [make_noise(30, 0), read_speech()]
    np.testing.assert_array_equal(mix(channels, split_offsets), mix(channels))
