"""Synthetic sounds that are not speech, since a few recorded noises are too few to train on."""

import numpy as np

from spkstream.audio.augmentation import generate_coloured_noise
from spkstream.audio.framing import SAMPLE_RATE, FloatArray

Generator = np.random.Generator


def normalise_rms(audio: np.ndarray) -> FloatArray:
    return (audio / (audio.std() + 1e-9)).astype(np.float32)


def db_to_gain(db: float) -> float:
    return float(10 ** (db / 20))


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_excerpt(rng: Generator, audio: FloatArray, sample_count: int) -> FloatArray:
    """From a random offset, wrapping at the end of `audio`."""
    head = audio[rng.integers(len(audio)) :][:sample_count]
    missing = sample_count - len(head)
    return np.concatenate([head, np.resize(audio[:missing], missing)])


def draw_curve(rng: Generator, point_count: int, knot_count: int) -> np.ndarray:
    """A piecewise linear random curve with a standard deviation of about 1."""
    heights = rng.standard_normal(knot_count + 1)
    return np.interp(np.linspace(0, knot_count, point_count), np.arange(knot_count + 1), heights)


def draw_equaliser(rng: Generator, deviation_db: float) -> FloatArray:
    """The impulse response of a smooth random filter: another microphone, or another object."""
    octaves = np.log1p(np.fft.rfftfreq(256, 1 / SAMPLE_RATE) / 300)
    knots_db = rng.normal(0, deviation_db, rng.integers(3, 12))
    gains_db = np.interp(octaves, np.linspace(0, octaves[-1], len(knots_db)), knots_db)
    return np.roll(np.fft.irfft(10 ** (gains_db / 20)), 32)[:64].astype(np.float32)


def apply_random_equaliser(rng: Generator, audio: FloatArray, deviation_db: float) -> FloatArray:
    return np.convolve(audio, draw_equaliser(rng, deviation_db), "same")


def _read_wavetable(wavetable: FloatArray, frequencies_hz: np.ndarray) -> FloatArray:
    phase = np.cumsum(frequencies_hz) / SAMPLE_RATE
    return wavetable[(phase * len(wavetable)).astype(int) % len(wavetable)]


def _generate_note(
    rng: Generator, pitch_hz: float, sample_count: int, wavetable: FloatArray, decay_s: float
) -> np.ndarray:
    times_s = np.arange(sample_count) / SAMPLE_RATE
    vibrato = rng.choice([0, 0.002, 0.015]) * np.sin(2 * np.pi * rng.uniform(4, 7) * times_s)
    attack = np.minimum(1, times_s / draw_log_uniform(rng, 0.002, 0.08))
    release = np.minimum(1, times_s[::-1] / 0.02)
    envelope = attack * release * np.exp(-times_s / decay_s)
    return _read_wavetable(wavetable, pitch_hz * (1 + vibrato)) * envelope


def generate_music(rng: Generator, sample_count: int) -> FloatArray:
    """One to four instruments on a common beat. With one, it is also a beeper or a ringtone."""
    audio, beat_s = np.zeros(sample_count + 8 * SAMPLE_RATE), rng.uniform(0.1, 0.4)
    for _ in range(rng.integers(1, 5)):
        base_hz, decay_s = draw_log_uniform(rng, 60, 1200), draw_log_uniform(rng, 0.08, 5)
        partials = np.arange(1, max(2, min(40, int(3800 / base_hz))))
        amplitudes = rng.lognormal(0, 0.8, len(partials)) / partials ** rng.uniform(0.3, 2)
        wavetable = normalise_rms(np.fft.irfft(np.concatenate([[0], amplitudes]), 2048))
        offset, gain, rest_share = 0, db_to_gain(rng.uniform(-10, 0)), rng.uniform(0, 0.6)
        while offset < sample_count:
            length = int(beat_s * rng.choice([1, 1, 2, 2, 4, 8]) * SAMPLE_RATE)
            if rng.random() > rest_share:
                pitch_hz = base_hz * 2 ** (rng.integers(13) / 12)
                note = _generate_note(rng, pitch_hz, length, wavetable, decay_s)
                audio[offset : offset + length] += gain * note
            offset += length
    drums = generate_impacts(rng, sample_count, beat_s * 2) * db_to_gain(rng.uniform(-30, 0))
    return normalise_rms(normalise_rms(audio[:sample_count]) + drums)


def generate_impacts(rng: Generator, sample_count: int, beat_s: float | None = None) -> FloatArray:
    """Knocks, steps, crockery, and noise bursts that resemble coughs."""
    audio, offset = np.zeros(sample_count + SAMPLE_RATE, np.float32), 0
    times_s = np.arange(8192) / SAMPLE_RATE
    impacts = []
    for _ in range(3):
        modes = np.sin(2 * np.pi * np.outer(rng.uniform(150, 6000, 4), times_s)).sum(axis=0)
        burst = apply_random_equaliser(rng, generate_coloured_noise(rng, len(times_s)), 12)
        attack = np.minimum(1, times_s / draw_log_uniform(rng, 0.001, 0.05))
        decay = np.exp(-times_s / draw_log_uniform(rng, 0.005, 0.2))
        sound = normalise_rms(burst) + modes * db_to_gain(rng.uniform(-40, 5))
        impacts.append(sound * attack * decay)
    mean_gap_s = draw_log_uniform(rng, 0.15, 3)
    while offset < sample_count:
        gain = db_to_gain(rng.normal(0, 4))
        audio[offset : offset + len(times_s)] += impacts[rng.integers(3)] * gain
        offset += int((beat_s or rng.exponential(mean_gap_s)) * SAMPLE_RATE) + 1
    return normalise_rms(audio[:sample_count])


def generate_machine_noise(rng: Generator, sample_count: int) -> FloatArray:
    """Hum and broadband noise, steady or modulated."""
    speed = 1 + rng.choice([0, 0.01, 0.1]) * draw_curve(rng, sample_count, 8)
    wavetable = normalise_rms(np.fft.irfft(np.concatenate([[0], rng.lognormal(0, 1, 14)]), 1024))
    hum = _read_wavetable(wavetable, draw_log_uniform(rng, 45, 500) * speed)
    audio = generate_coloured_noise(rng, sample_count) + hum * db_to_gain(rng.uniform(-40, 10))
    envelope = draw_curve(rng, sample_count, int(draw_log_uniform(rng, 3, 80)))
    return normalise_rms(audio * 10 ** (rng.choice([0, 2, 6]) * envelope / 20))
