"""Fits the whitening and the cohort of an embedding, on speech through many channels."""

from collections.abc import Callable, Sequence

import numpy as np

from spkstream.audio.augmentation import apply_impulse_response, change_speed
from spkstream.audio.frame_buffer import is_narrowband_audio
from spkstream.audio.framing import HOP_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.calibration.effects import shift_voice
from spkstream.calibration.noise import db_to_gain, draw_excerpt, draw_log_uniform, normalise_rms
from spkstream.calibration.simulation import SPEECH_RMS, SceneSimulator
from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.protocol import Arrays

CHANNEL_COUNT, EXCERPT_COUNT = 3, 3
EXCERPT_RANGE_S = (0.8, 1.95)
SPEEDS = (0.9, 0.95, 1, 1, 1, 1, 1.05, 1.12, 1.25)
SHRINKAGE = 0.7  # a thousand voices cannot estimate every direction
SPECTRUM_EXCERPTS = 200
Embedder = Callable[[FloatArray, bool], FloatArray]
"""From audio, and whether it is narrowband, to an embedding."""


def record_excerpts(simulator: SceneSimulator, audio: FloatArray) -> list[FloatArray]:
    """Return `EXCERPT_COUNT` excerpts of fluent speech through one random channel."""
    rng, channel = simulator.rng, simulator.draw_channel()
    seconds = [draw_log_uniform(rng, *EXCERPT_RANGE_S) for _ in range(EXCERPT_COUNT)]
    ends = np.cumsum([0.5, *seconds]) * SAMPLE_RATE // HOP_SAMPLES * HOP_SAMPLES
    dry = draw_excerpt(rng, audio, int(ends[-1]))
    wet = normalise_rms(apply_impulse_response(dry, channel.impulse_responses[0]))
    wet[: int(ends[0])] *= db_to_gain(-80)  # a noise suppressor needs noise alone
    return np.split(simulator.record(wet * SPEECH_RMS, channel), ends[:-1].astype(int))[1:]


def embed_speaker(simulator: SceneSimulator, embed: Embedder) -> tuple[FloatArray, np.ndarray]:
    """Return (channels, excerpts, size) embeddings of a random voice, and the narrowband flags."""
    rng, speaker = simulator.rng, simulator.draw_speakers(1)[0]
    speed, embeddings, flags = simulator.choose(SPEEDS), [], []
    for _ in range(CHANNEL_COUNT):
        fluent = simulator.choose(speaker.sessions).limit_pauses(10).audio
        audio = change_speed(draw_excerpt(rng, fluent, 8 * SAMPLE_RATE), speed)
        if len(speaker.sessions) == 1 and rng.random() < 0.5:
            audio = shift_voice(audio, round(float(np.exp(rng.normal(0, 0.06))), 2), 1)
        excerpts = record_excerpts(simulator, audio)
        flags.append(is_narrowband_audio(excerpts[0]))
        embeddings.append([embed(excerpt, flags[-1]) for excerpt in excerpts])
    return np.array(embeddings), np.array(flags)


def fit_whitening(embeddings: FloatArray, max_cohort_size: int) -> dict[str, FloatArray]:
    """From (speakers, channels, excerpts, size), by within-class covariance normalisation."""
    size = embeddings.shape[-1]
    within = (embeddings - embeddings.mean(axis=(1, 2), keepdims=True)).reshape(-1, size)
    variances, axes = np.linalg.eigh(np.cov(within.T))
    whitening = (axes / np.sqrt(variances + SHRINKAGE * variances.mean())).astype(np.float32)
    centre = embeddings.mean(axis=(0, 1, 2))
    voices = embeddings.mean(axis=2).reshape(-1, size)
    voices = voices[select_evenly(len(voices), max_cohort_size)]
    cohort = normalise_vectors((voices - centre) @ whitening)
    return {"centre": centre, "whitening": whitening, "cohort": cohort}


def measure_spectrum(simulator: SceneSimulator, extractor: EmbeddingExtractor) -> Arrays:
    """Return the network's mean features for wideband speech, which `embed_audio` needs."""
    spectra = []
    for speaker in simulator.draw_speakers(SPECTRUM_EXCERPTS):
        audio = speaker.sessions[0].limit_pauses(0).audio[: 4 * SAMPLE_RATE]
        audio = apply_impulse_response(audio, simulator.draw_impulse_responses(1)[0])
        spectra.append(extractor.compute_features(audio).mean(axis=0))
    return {"spectrum": np.mean(spectra, axis=0)}


def fit_cohort(
    spectrum: Arrays, speakers: Sequence[tuple[FloatArray, np.ndarray]], max_cohort_size: int
) -> Arrays:
    """Return an `EmbeddingExtractor`'s calibration, from results of `embed_speaker`."""
    embeddings, is_narrowband = map(np.array, zip(*speakers, strict=True))
    shift = np.zeros(embeddings.shape[-1], np.float32)
    if is_narrowband.any() and not is_narrowband.all():
        shift = embeddings[is_narrowband].mean((0, 1)) - embeddings[~is_narrowband].mean((0, 1))
        embeddings[is_narrowband] -= shift
    fit = fit_whitening(embeddings, max_cohort_size)
    centres = dict.fromkeys(("heard_centre", "voice_centre"), fit.pop("centre"))
    return {**spectrum, **fit, **centres, "narrow_shift": shift}
