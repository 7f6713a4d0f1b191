"""Speaker models: (conditions, frames, 2, MEL_BAND_COUNT) log-mel features, aligned by frame."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.audio.labelled import ENROLMENT_RMS, LabelledAudio
from spkstream.audio.spectra import prepend_lead
from spkstream.nn.weights import load_weights
from spkstream.scorers.bands import reverberate_powers
from spkstream.scorers.codebook import cluster_kmeans, select_evenly
from spkstream.scorers.similarity.features import (
    DELTA_CONTEXT_FRAMES,
    compute_log_mel,
    compute_mel_powers,
    compute_streams,
)
from spkstream.scorers.similarity.settings import SimilaritySettings

Conditions = Literal["clean", "noises", "rooms"]
NOISE_SNRS_DB = (20, 15, 10)
NOISE_CUTOFF_HZ = 2000
ROOMS = ((0.3, 3.0), (0.6, -5.0))  # RT60 in seconds, direct-to-reverberant ratio in dB
MAX_CLUSTERED_FRAMES = 12_000  # two minutes; a longer enrolment is sampled evenly


def _generate_low_pass_noise(sample_count: int) -> FloatArray:
    """White noise with a second-order Butterworth magnitude response, at `ENROLMENT_RMS`."""
    period = 4 * SAMPLE_RATE
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(period))
    spectrum /= np.hypot(1, (np.fft.rfftfreq(period, 1 / SAMPLE_RATE) / NOISE_CUTOFF_HZ) ** 2)
    noise = np.fft.irfft(spectrum)
    return np.resize((noise * ENROLMENT_RMS / noise.std()).astype(np.float32), sample_count)


def _compute_condition_features(
    recording: LabelledAudio, conditions: Conditions, settings: SimilaritySettings
) -> FloatArray:
    audio = prepend_lead(recording.audio)
    powers = [compute_mel_powers(audio, settings.edges_hz)]
    if conditions == "noises":
        noise = _generate_low_pass_noise(len(audio))
        mixtures = (audio + noise * 10 ** (-snr_db / 20) for snr_db in NOISE_SNRS_DB)
        powers += [compute_mel_powers(mixture, settings.edges_hz) for mixture in mixtures]
    elif conditions == "rooms":
        powers += [reverberate_powers(powers[0], *room) for room in ROOMS]
    speech_mask = recording.speech_mask[DELTA_CONTEXT_FRAMES:-DELTA_CONTEXT_FRAMES]
    return np.stack([compute_log_mel(condition)[speech_mask] for condition in powers])


def build_speaker_model(
    recordings: Sequence[LabelledAudio], conditions: Conditions, settings: SimilaritySettings
) -> FloatArray:
    """Return the model of the speech frames, clustered to at most `settings.model_frames`."""
    parts = [_compute_condition_features(item, conditions, settings) for item in recordings]
    features = np.concatenate(parts, axis=1)
    if settings.model_frames is None:
        return features
    features = features[:, select_evenly(features.shape[1], MAX_CLUSTERED_FRAMES)]
    groups = cluster_kmeans(compute_streams(features).mean(axis=0), settings.model_frames)
    return np.stack([features[:, group].mean(axis=1) for group in groups], axis=1)


def stack_models(models: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Pad `models` to one length with their own frames, which changes no maximum.

    Returns:
        (conditions, models, frames, 2, MEL_BAND_COUNT) features, and a (models, frames) mask that
        is 0 at padding and 1 elsewhere.
    """
    frame_counts = np.array([[model.shape[1]] for model in models])
    indices = np.arange(frame_counts.max())
    padded = np.stack([model[:, indices % model.shape[1]] for model in models], axis=1)
    return padded, (indices < frame_counts).astype(np.float32)


def load_background_model(conditions: Conditions) -> FloatArray:
    """Return the shipped codebook of many speakers, in the shape of a speaker model."""
    codebooks = load_weights("similarity")
    return codebooks["noises"][:1] if conditions == "clean" else codebooks[conditions]
