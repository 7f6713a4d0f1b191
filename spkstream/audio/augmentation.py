"""Synthetic reverberation, noise and channels for augmentation. The package ships no recording."""

import numpy as np
import soxr

from spkstream.audio.framing import SAMPLE_RATE, FloatArray


def apply_impulse_response(audio: FloatArray, response: FloatArray) -> FloatArray:
    """Convolve two one-dimensional signals, and truncate the result to `len(audio)`."""
    min_size = len(audio) + len(response)
    step = 1 << max(0, min_size.bit_length() - 4)  # an FFT size with only small prime factors
    size = -(-min_size // step) * step
    product = np.fft.rfft(audio, size) * np.fft.rfft(response, size)
    return np.fft.irfft(product, size)[: len(audio)].astype(np.float32)


def generate_impulse_response(
    rng: np.random.Generator, rt60_s: float | None = None, direct_db: float | None = None
) -> FloatArray:
    """Return a room impulse response of unit energy, `rt60_s` long.

    Args:
        rng: The source of the reflections, and of any parameter that is None.
        rt60_s: The reverberation time. By default uniform from 0.15 to 0.8 s.
        direct_db: The direct-to-reverberant ratio. By default uniform from -10 to 6 dB.
    """
    rt60_s = rng.uniform(0.15, 0.8) if rt60_s is None else rt60_s
    direct_db = rng.uniform(-10, 6) if direct_db is None else direct_db
    times_s = np.arange(int(rt60_s * SAMPLE_RATE)) / SAMPLE_RATE
    frequencies_hz = np.fft.rfftfreq(len(times_s), 1 / SAMPLE_RATE)
    diffuse = rng.standard_normal(len(times_s))
    low = np.fft.irfft(np.fft.rfft(diffuse) / (1 + (frequencies_hz / 2500) ** 2), len(times_s))
    # High frequencies decay in 0.7 of the reverberation time.
    tail = low * 1e-3 ** (times_s / rt60_s) + (diffuse - low) * 1e-3 ** (times_s / rt60_s / 0.7)
    reflection_indices = rng.integers(SAMPLE_RATE // 1000, SAMPLE_RATE // 40, 6)
    tail[reflection_indices] += rng.normal(0, 4, len(reflection_indices))
    tail[: SAMPLE_RATE // 1000] = 0
    tail[0] = np.linalg.norm(tail) * 10 ** (direct_db / 20)
    return (tail / np.linalg.norm(tail)).astype(np.float32)


def generate_coloured_noise(rng: np.random.Generator, sample_count: int) -> FloatArray:
    """Return stationary noise of unit RMS, with a random spectral slope from white to brown."""
    spectrum = np.fft.rfft(rng.standard_normal(sample_count))
    slope = (1 + np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) / 200) ** -rng.uniform(0, 1.2)
    noise = np.fft.irfft(spectrum * slope, sample_count)
    return (noise / noise.std()).astype(np.float32)


def apply_telephone_band(audio: FloatArray) -> FloatArray:
    """Resample `audio` to 8 kHz and back, keeping its length."""
    narrowband = soxr.resample(audio, SAMPLE_RATE, SAMPLE_RATE // 2)
    return np.resize(soxr.resample(narrowband, SAMPLE_RATE // 2, SAMPLE_RATE), len(audio))


def change_speed(audio: FloatArray, speed: float) -> FloatArray:
    """Resample to `len(audio) / speed` samples, which scales pitch and formants by `speed`."""
    if speed == 1:
        return audio
    return soxr.resample(audio, round(SAMPLE_RATE * speed), SAMPLE_RATE, "MQ")
