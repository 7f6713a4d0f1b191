"""What devices do to audio, and how one voice varies."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import fft, signal

from spkstream.audio.augmentation import apply_telephone_band, change_speed
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.audio.spectra import FFT_BIN_COUNT, FFT_SAMPLES
from spkstream.calibration.noise import Generator, draw_log_uniform, normalise_rms

Effect = Callable[[FloatArray], FloatArray]
LIFTER_SAMPLES = 40  # shorter than the pitch period of a voice below 400 Hz
STFT_HOP = FFT_SAMPLES // 2
STFT_WINDOW = np.sin(np.pi * (np.arange(FFT_SAMPLES) + 0.5) / FFT_SAMPLES).astype(np.float32)


def _filter_spectra(audio: FloatArray, transform: Callable[[np.ndarray], np.ndarray]) -> FloatArray:
    """Apply `transform` to the (frames, FFT_BIN_COUNT) complex spectra, and resynthesise."""
    padded = np.pad(audio, (STFT_HOP, FFT_SAMPLES))
    frames = np.lib.stride_tricks.sliding_window_view(padded, FFT_SAMPLES)[::STFT_HOP] * STFT_WINDOW
    frames = fft.irfft(transform(fft.rfft(frames))) * STFT_WINDOW
    return (frames[:-1, STFT_HOP:] + frames[1:, :STFT_HOP]).ravel()[: len(audio)].astype(np.float32)


@cache
def get_envelope_matrix() -> FloatArray:
    """(bins, bins): maps a log spectrum to its envelope, by cepstral smoothing."""
    cepstra = fft.irfft(np.eye(FFT_BIN_COUNT))
    quefrencies = np.minimum(np.arange(FFT_SAMPLES), FFT_SAMPLES - np.arange(FFT_SAMPLES))
    lifter = np.clip(2.5 * (1 - quefrencies / LIFTER_SAMPLES), 0, 1)
    return fft.rfft(cepstra * lifter).real.astype(np.float32)


def _compute_envelopes(spectra: np.ndarray) -> FloatArray:
    magnitudes = np.abs(spectra)
    floor = 3e-3 * magnitudes.max(axis=1, keepdims=True) + 1e-9
    return np.log(magnitudes + floor) @ get_envelope_matrix()


def shift_voice(audio: FloatArray, pitch: float, formant: float) -> FloatArray:
    """Multiply the pitch and the formant frequencies by these factors. Tempo follows the pitch."""

    def warp_envelopes(spectra: np.ndarray) -> np.ndarray:
        envelopes = _compute_envelopes(spectra)
        sources = np.rint(np.arange(FFT_BIN_COUNT) * pitch / formant).astype(int)
        change = envelopes[:, sources.clip(max=FFT_BIN_COUNT - 1)] - envelopes
        return spectra * np.exp(change.clip(-3, 3))

    return _filter_spectra(change_speed(audio, pitch), warp_envelopes)


def simulate_whisper(rng: Generator, audio: FloatArray) -> FloatArray:
    """Replace the glottal source with noise, which is weak at low frequencies. Unit RMS."""
    frequencies_hz = fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE)
    tilt = 1 / (1 + (rng.uniform(150, 1200) / (frequencies_hz + 1)) ** rng.uniform(1, 3))

    def excite_with_noise(spectra: np.ndarray) -> np.ndarray:
        noise = rng.standard_normal((*spectra.shape, 2), np.float32).view(np.complex64)[..., 0]
        return noise * np.exp(_compute_envelopes(spectra)) * tilt.astype(np.float32)

    return normalise_rms(_filter_spectra(audio, excite_with_noise))


def apply_codec(audio: FloatArray, low_hz: float, high_hz: float, bits: int) -> FloatArray:
    """A band-pass filter, then logarithmic quantisation to `bits`, at 8 kHz."""
    sections = signal.butter(4, (low_hz, high_hz), "bandpass", fs=SAMPLE_RATE, output="sos")
    filtered = signal.sosfilt(sections, audio).astype(np.float32)
    step = 5.5 / 2 ** (bits - 1)
    return apply_telephone_band(np.sinh(np.rint(np.arcsinh(filtered * 500) / step) * step) / 500)


def suppress_noise(audio: FloatArray, over_subtraction: float, floor_db: float) -> FloatArray:
    """Spectral subtraction of the mean of the quietest fifth of the frames."""

    def subtract_noise(spectra: np.ndarray) -> np.ndarray:
        powers = np.square(np.abs(spectra)) + 1e-20
        quietest = np.argsort(powers.sum(axis=1))[: 1 + len(powers) // 5]
        gains = 1 - over_subtraction * powers[quietest].mean(axis=0) / powers
        return spectra * np.sqrt(gains.clip(10 ** (floor_db / 10)))

    return _filter_spectra(audio, subtract_noise)


def apply_noise_gate(audio: FloatArray, threshold_db: float, floor_db: float) -> FloatArray:
    """Attenuate by `floor_db` all that stays `threshold_db` below the loudest frames."""
    powers = np.add.reduceat(np.square(audio), np.arange(0, len(audio), HOP_SAMPLES))
    is_loud = powers > np.percentile(powers, 97) * 10 ** (threshold_db / 10)
    is_open = np.convolve(is_loud, np.ones(6))[: len(powers)] > 0
    gains = np.where(is_open, 1, 10 ** (floor_db / 20))
    ramped = np.interp(np.arange(len(audio)) / HOP_SAMPLES, np.arange(len(gains)), gains)
    return audio * ramped.astype(np.float32)


def clip_peaks(audio: FloatArray, crest_factor: float) -> FloatArray:
    limit = crest_factor * audio.std()
    return audio.clip(-limit, limit)


def draw_device(rng: Generator) -> Effect:
    """A microphone's processing. More than half have none."""
    kind = rng.random()
    if kind < 0.22:
        low_hz, high_hz = rng.uniform(80, 400), rng.uniform(3200, 3950)
        return partial(apply_codec, low_hz=low_hz, high_hz=high_hz, bits=int(rng.integers(6, 10)))
    if kind < 0.34:
        factor, floor_db = draw_log_uniform(rng, 1.5, 12), rng.uniform(-35, -12)
        return partial(suppress_noise, over_subtraction=factor, floor_db=floor_db)
    if kind < 0.39:
        threshold_db, floor_db = rng.uniform(-30, -14), rng.uniform(-90, -20)
        return partial(apply_noise_gate, threshold_db=threshold_db, floor_db=floor_db)
    return partial(clip_peaks, crest_factor=rng.uniform(2, 6)) if kind < 0.42 else np.asarray
