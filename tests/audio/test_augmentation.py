import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.audio.augmentation import apply_impulse_response, generate_impulse_response


@given(st.integers(1, 600), st.integers(1, 600))
def test_fft_convolution_equals_truncated_direct_convolution(sample_count, response_length):
    rng = np.random.default_rng(0)
    audio, response = rng.normal(size=sample_count), rng.normal(size=response_length)
    expected = np.convolve(audio, response)[:sample_count]
    np.testing.assert_allclose(apply_impulse_response(audio, response), expected, atol=1e-4)


def test_an_impulse_response_has_unit_energy_and_the_given_direct_ratio():
    energies = np.square(generate_impulse_response(np.random.default_rng(0), 0.4, -3))
    assert energies.sum() == pytest.approx(1, abs=1e-5)
    assert 10 * np.log10(energies[0] / energies[1:].sum()) == pytest.approx(-3, abs=0.01)
