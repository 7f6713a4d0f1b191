import numpy as np
import pytest

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.audio.spectra import FFT_SAMPLES, compute_power_spectra


@pytest.mark.parametrize("window_samples", [320, 400])
def test_a_tone_peaks_at_its_frequency_and_sums_to_its_mean_square(window_samples):
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(SAMPLE_RATE) / SAMPLE_RATE)
    spectra = compute_power_spectra(tone, window_samples=window_samples)
    assert len(spectra) == 98
    assert set(spectra.argmax(axis=1)) == {1000 * FFT_SAMPLES // SAMPLE_RATE}
    np.testing.assert_allclose(spectra.sum(axis=1), 0.125, rtol=1e-3)
