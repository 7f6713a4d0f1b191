"""Short-time power spectra and mel filterbanks."""

from functools import cache

import numpy as np

from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE, FloatArray

FFT_SAMPLES = 512
WINDOW_SAMPLES = 400
LEAD_SAMPLES = WINDOW_SAMPLES - HOP_SAMPLES  # the part of a frame's window that precedes its hop
FFT_BIN_COUNT = FFT_SAMPLES // 2 + 1
LOW_HZ, HIGH_HZ = 60.0, 7600.0
_FFT_VECTOR_ROWS = 4


@cache
def _get_window(sample_count: int) -> FloatArray:
    """A Hann window, scaled so that an orthonormal FFT's powers sum to the frame's mean square."""
    window = np.hanning(sample_count + 2)[1:-1]
    return (window / np.sqrt((window**2).sum() / 2)).astype(np.float32)


def compute_power_spectra(audio: FloatArray, *, window_samples: int = WINDOW_SAMPLES) -> FloatArray:
    """Return (..., frames, FFT_BIN_COUNT) powers, relative to full scale.

    Args:
        audio: (..., LEAD_SAMPLES + frames * HOP_SAMPLES) at `SAMPLE_RATE`.
        window_samples: At most `WINDOW_SAMPLES`. A shorter window ends at the same sample.
    """
    frames = view_frames(audio[..., WINDOW_SAMPLES - window_samples :], window_samples, HOP_SAMPLES)
    return transform_frames(frames, _get_window(window_samples), FFT_SAMPLES)


def view_frames(audio: FloatArray, window_samples: int, hop_samples: int) -> FloatArray:
    """Return the (..., frames, window_samples) complete frames of (..., samples) `audio`."""
    audio = np.ascontiguousarray(audio, np.float32)
    shape = *audio.shape[:-1], max(0, (audio.shape[-1] - window_samples) // hop_samples + 1)
    strides = *audio.strides[:-1], audio.itemsize * hop_samples, audio.itemsize
    return np.ndarray((*shape, window_samples), np.float32, audio, strides=strides)


def transform_frames(frames: FloatArray, window: FloatArray, size: int) -> FloatArray:
    """Return the powers of an orthonormal FFT of `size` samples, for (..., samples) `frames`."""
    # numpy's FFT is fastest in float32, which it uses only with a `norm`, and on rows that need no
    # padding, which it transforms `_FFT_VECTOR_ROWS` at a time.
    shape, count = frames.shape[:-1], frames.size // len(window)
    padded = np.zeros((count + -count % _FFT_VECTOR_ROWS, size), np.float32)
    np.multiply(frames, window, out=padded[:count].reshape(*shape, size)[..., : len(window)])
    magnitudes = np.abs(np.fft.rfft(padded, norm="ortho")[:count])
    return np.square(magnitudes, out=magnitudes).reshape(*shape, size // 2 + 1)


def prepend_lead(audio: FloatArray) -> FloatArray:
    """Prepend the `LEAD_SAMPLES` zeros that `compute_power_spectra` needs for a whole recording."""
    return np.concatenate([np.zeros(LEAD_SAMPLES, np.float32), audio])


def compute_mel_edges(
    band_count: int, low_hz: float = LOW_HZ, high_hz: float = HIGH_HZ
) -> np.ndarray:
    """Return (band_count + 2,) triangle corners, in units of `log(1 + hertz / 700)`."""
    return np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), band_count + 2)


@cache
def get_mel_filterbank(
    band_count: int, low_hz: float = LOW_HZ, high_hz: float = HIGH_HZ
) -> FloatArray:
    """Return (FFT_BIN_COUNT, band_count) triangular filters of height 1, evenly spaced in mel."""
    mel = np.log1p(np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE) / 700)[:, None]
    edges = compute_mel_edges(band_count, low_hz, high_hz)
    slopes = 1 - np.abs(mel - edges[1:-1]) / (edges[1] - edges[0])
    return np.maximum(slopes, 0).astype(np.float32)
