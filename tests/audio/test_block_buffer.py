import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE
from spkstream.errors import SpkstreamError


@given(st.sampled_from([8_000, 16_000, 44_100]), st.lists(st.integers(0, 12_345), max_size=8))
def test_blocks_are_invariant_to_chunking(sample_rate, boundaries):
    audio = np.random.default_rng(0).normal(0, 0.1, 12_345).astype(np.float32)
    buffer = BlockBuffer(sample_rate)
    blocks = [
        block for chunk in np.split(audio, sorted(boundaries)) for block in buffer.feed(chunk)
    ]
    blocks += buffer.flush()
    assert {len(block) for block in blocks[:-1]} == {BLOCK_SAMPLES}
    expected = soxr.resample(audio, sample_rate, SAMPLE_RATE)
    np.testing.assert_allclose(np.concatenate(blocks), expected, atol=1e-6)
    assert buffer.flush() == []


def test_non_finite_samples_become_zero():
    samples = np.resize([0.5, np.nan, np.inf, -1e30], BLOCK_SAMPLES)
    assert BlockBuffer().feed(samples)[0, :4].tolist() == [0.5, 0, 0, 0]


@pytest.mark.parametrize("samples", [np.zeros(10, np.int16), np.zeros((10, 2), np.float32)])
def test_integer_or_multichannel_samples_are_rejected(samples):
    with pytest.raises(SpkstreamError, match="one channel of floats"):
        BlockBuffer().feed(samples)
