"""Mel cepstra for the statistical baselines."""

from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.signal import savgol_filter

from spkstream.audio.framing import FloatArray
from spkstream.audio.spectra import (
    FFT_SAMPLES,
    compute_power_spectra,
    get_mel_filterbank,
    prepend_lead,
)

COEFFICIENT_COUNT = 13
BAND_COUNT = 26
PREDICTION_ORDER = 12
WIDEBAND_HZ = (60.0, 7600.0)


def _compute_static(spectra: np.ndarray, edges_hz: tuple[float, float]) -> np.ndarray:
    logs = np.log(spectra @ get_mel_filterbank(BAND_COUNT, *edges_hz) + 1e-12, dtype=np.float64)
    return dct(logs, norm="ortho")[:, :COEFFICIENT_COUNT]


def _append_deltas(static: np.ndarray) -> np.ndarray:
    compute_deltas = partial(
        savgol_filter, window_length=5, polyorder=1, deriv=1, axis=0, mode="nearest"
    )
    deltas = compute_deltas(static)
    return np.hstack([static, deltas, compute_deltas(deltas)])


def compute_cepstra(audio: FloatArray, edges_hz: tuple[float, float] = WIDEBAND_HZ) -> np.ndarray:
    """(frames, 39): the level and 12 coefficients, mean removed, with deltas and accelerations."""
    static = _compute_static(compute_power_spectra(prepend_lead(audio)), edges_hz)
    return _append_deltas(static - static.mean(axis=0))


def compute_uncentred_cepstra(audio: FloatArray, edges_hz: tuple[float, float]) -> np.ndarray:
    """(frames, 36), without the level. A few seconds are too little to take a mean from."""
    return _append_deltas(
        _compute_static(compute_power_spectra(prepend_lead(audio)), edges_hz)[:, 1:]
    )


def compute_residual_cepstra(audio: FloatArray, edges_hz: tuple[float, float]) -> np.ndarray:
    """(frames, 12): the cepstra of what linear prediction leaves of each frame."""
    spectra = compute_power_spectra(prepend_lead(audio)).astype(np.float64) + 1e-12
    correlations = np.fft.irfft(spectra)[:, : PREDICTION_ORDER + 1]
    lags = np.abs(np.subtract.outer(*[np.arange(PREDICTION_ORDER)] * 2))
    predictors = np.linalg.solve(correlations[:, lags], correlations[:, 1:, None])[..., 0]
    inverse = np.fft.rfft(np.insert(-predictors, 0, 1, axis=1), FFT_SAMPLES)
    return _compute_static(spectra * np.square(np.abs(inverse)), edges_hz)[:, 1:]
