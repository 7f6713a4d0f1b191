"""Operations on mel band powers: mapping between filterbanks, and reverberation."""

from functools import cache

import numpy as np

from spkstream.audio.augmentation import generate_impulse_response
from spkstream.audio.frame_buffer import BAND_COUNT
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.audio.spectra import FFT_SAMPLES, get_mel_filterbank


def compute_band_centres_hz(band_count: int, *edges_hz: float) -> FloatArray:
    """Return the (band_count,) centroids of `get_mel_filterbank(band_count, *edges_hz)`."""
    filters = get_mel_filterbank(band_count, *edges_hz)
    frequencies_hz = np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE)
    return (frequencies_hz @ filters / filters.sum(axis=0)).astype(np.float32)


@cache
def get_band_mapping(band_count: int, *edges_hz: float) -> FloatArray:
    """Return the (BAND_COUNT, band_count) matrix that approximates another filterbank's powers.

    It maps the powers of a `FrameBuffer` to those of `get_mel_filterbank(band_count, *edges_hz)`.
    """
    if band_count == BAND_COUNT and not edges_hz:
        return np.eye(BAND_COUNT, dtype=np.float32)
    source = get_mel_filterbank(BAND_COUNT)
    return (source / source.sum(axis=0)).T @ get_mel_filterbank(band_count, *edges_hz)


@cache
def _get_energy_envelope(rt60_s: float, direct_db: float) -> FloatArray:
    response = generate_impulse_response(np.random.default_rng(0), rt60_s, direct_db)
    return np.add.reduceat(np.square(response), np.arange(0, len(response), HOP_SAMPLES))


def reverberate_powers(powers: FloatArray, rt60_s: float, direct_db: float) -> FloatArray:
    """Convolve (frames, bands) `powers` with a room's energy envelope, the same in every band.

    `rt60_s` is the reverberation time, and `direct_db` the direct-to-reverberant ratio.
    """
    reverberant = np.zeros_like(powers)
    for lag, weight in enumerate(_get_energy_envelope(rt60_s, direct_db)[: len(powers)]):
        reverberant[lag:] += weight * powers[: len(powers) - lag]
    return reverberant
