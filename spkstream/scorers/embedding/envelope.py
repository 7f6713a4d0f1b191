"""Mean normalisation for short segments, whose mean spectrum holds the voice's harmonics."""

from collections.abc import Callable
from functools import cache

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.layers import Array

SMOOTHING_BINS = 3.0
SMOOTHING_FRAMES = (80, 170)  # the mean spectrum is fully smoothed, and not at all
NARROWBAND_BINS = 58  # of CAM++'s 80: up to 3.7 kHz


@cache
def _get_smoothing_matrix(bin_count: int) -> FloatArray:
    distances = np.arange(bin_count)[:, None] - np.arange(bin_count)
    weights = np.exp(-0.5 * (distances / SMOOTHING_BINS) ** 2)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def remove_envelope(features: Array, typical: Array = 0, convert: Callable = np.asarray) -> Array:
    """Subtract the smoothed mean from (..., frames, bins) log energies.

    The spectrum `typical` is subtracted unsmoothed. `convert` makes an array like `features`.
    """
    mean = features.mean(axis=-2, keepdims=True)
    envelope = typical + (mean - typical) @ convert(_get_smoothing_matrix(mean.shape[-1]))
    smoothing = float(np.interp(features.shape[-2], SMOOTHING_FRAMES, (1, 0)))
    return features - (mean + smoothing * (envelope - mean))


def normalise_band(features: Array, *, narrowband: bool, convert: Callable = np.asarray) -> Array:
    """Return the tuned network's input: `remove_envelope`, and zeros above a narrow band."""
    bins, normalised = slice(NARROWBAND_BINS if narrowband else None), features * 0
    normalised[..., bins] = remove_envelope(features[..., bins], convert=convert)
    return normalised
