from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import encode_pcm, read_demo_voice
from spkstream.audio.framing import BLOCK_SAMPLES
from spkstream.codec.pcm import LEAD_SAMPLES, PcmDecoder

SAMPLE_RATES = 8_000, 16_000, 22_050, 44_100, 48_000, 96_000


def decode_in_chunks(data, rate, split_offsets=(), **options):
    decoder = PcmDecoder(rate, **options)
    chunks = [
        decoder.feed(data[start:end])
        for start, end in pairwise([0, *sorted(split_offsets), len(data)])
    ]
    return np.concatenate([*chunks, decoder.flush()])


@given(st.sampled_from(SAMPLE_RATES), st.lists(st.integers(0, 16_000), max_size=8))
def test_output_is_independent_of_chunking(rate, split_offsets):
    data = encode_pcm(read_demo_voice("Ben", 1), rate)
    np.testing.assert_array_equal(
        decode_in_chunks(data, rate, split_offsets), decode_in_chunks(data, rate)
    )


@pytest.mark.parametrize("channel_count", [1, 2])
@pytest.mark.parametrize("rate", SAMPLE_RATES)
def test_each_tenth_of_a_second_completes_a_block(rate, channel_count):
    decoder = PcmDecoder(rate, channel_count)
    totals = np.cumsum(
        [len(decoder.feed(bytes(2 * channel_count * rate // 10))) for _ in range(30)]
    )
    assert list(totals // BLOCK_SAMPLES) == list(range(1, 31))


def test_one_channel_of_48_khz_stereo_is_the_speech():
    speech = read_demo_voice("Ben", 1)
    stereo = encode_pcm(np.stack([np.zeros_like(speech), speech], axis=1), 48_000)
    mono = decode_in_chunks(stereo, 48_000, channel_count=2, channel=2)[LEAD_SAMPLES:]
    assert (mono - speech).std() < 0.03 * speech.std()


def test_opposite_polarity_does_not_cancel_and_no_sample_is_lost():
    speech = read_demo_voice("Ben", 1.23)
    stereo = encode_pcm(np.stack([speech, -speech], axis=1))
    mono = decode_in_chunks(stereo, 16_000, [1001], channel_count=2)
    np.testing.assert_allclose(np.abs(mono), np.abs(speech), atol=1e-4)
