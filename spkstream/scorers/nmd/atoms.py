"""Spectrograms, and the atoms of speakers, of noise and of the background speakers."""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT, FrameBuffer, compute_band_powers
from spkstream.audio.framing import FRAMES_PER_S, BoolArray, FloatArray
from spkstream.audio.labelled import LabelledAudio
from spkstream.audio.spectra import prepend_lead
from spkstream.nn.weights import load_weights
from spkstream.scorers.bands import get_band_mapping, reverberate_powers
from spkstream.scorers.codebook import cluster_kmeans, select_evenly
from spkstream.scorers.nmd.deconvolution import extract_windows, normalise_rows
from spkstream.scorers.nmd.settings import NmdSettings

MAX_WINDOWS = 6000  # five minutes at the default step; a longer enrolment is sampled evenly
NOISE_FRAMES = 5 * FRAMES_PER_S
ENROLMENT_RT60_S, ENROLMENT_DIRECT_DB = 0.4, 0.0


def compute_enrolment_powers(
    recordings: Sequence[LabelledAudio], settings: NmdSettings
) -> tuple[FloatArray, BoolArray]:
    """Return the (frames, BAND_COUNT) powers and (frames,) speech mask of all `recordings`."""
    powers = np.concatenate([compute_band_powers(prepend_lead(audio)) for audio, _ in recordings])
    if settings.reverberate:
        powers = reverberate_powers(powers, ENROLMENT_RT60_S, ENROLMENT_DIRECT_DB)
    return powers, np.concatenate([recording.speech_mask for recording in recordings])


def compute_spectrogram(
    powers: FloatArray, settings: NmdSettings, mean_powers: FloatArray | None = None
) -> FloatArray:
    """Return (steps, bands) magnitudes, weighted so that the mean speech spectrum is flat.

    Args:
        powers: (frames, BAND_COUNT). Frames after the last whole step are ignored.
        settings: Gives the step length and the number of bands.
        mean_powers: The (BAND_COUNT,) mean speech spectrum. By default the shipped one.
    """
    mean = load_weights("nmd")["speech_bands"] if mean_powers is None else mean_powers
    step_count = len(powers) // settings.step_frames
    frames = powers[: step_count * settings.step_frames]
    pooled = frames.reshape(step_count, settings.step_frames, BAND_COUNT).sum(axis=1)
    if settings.band_count != BAND_COUNT:
        mapping = get_band_mapping(settings.band_count)
        pooled, mean = pooled @ mapping, mean @ mapping
    return np.sqrt(pooled / mean)


def extract_speech_windows(
    powers: FloatArray,
    speech_mask: BoolArray,
    settings: NmdSettings,
    mean_powers: FloatArray | None = None,
) -> FloatArray:
    """Return the (windows, atom_steps * bands) exemplars whose centre frame is speech."""
    spectrogram = compute_spectrogram(powers, settings, mean_powers)
    windows = extract_windows(spectrogram, settings.atom_steps)
    centres = np.arange(len(windows)) * settings.step_frames + settings.atom_frames // 2
    return windows[speech_mask[centres]]


def compute_median_atoms(exemplars: FloatArray, groups: Sequence[np.ndarray]) -> FloatArray:
    """Return the bin-wise median of each group of rows of `exemplars` (the paper's figure 4)."""
    normalised = normalise_rows(exemplars)
    medians = [np.median(normalised[group], axis=0) for group in groups]
    return normalise_rows(np.array(medians, np.float32).reshape(len(groups), exemplars.shape[1]))


def build_speech_atoms(exemplars: FloatArray, max_count: int) -> FloatArray:
    """Return up to `max_count` cluster medians of (windows, atom_steps * bands) `exemplars`."""
    exemplars = exemplars[select_evenly(len(exemplars), MAX_WINDOWS)]
    # The square root keeps the strongest bands from dominating the distance.
    groups = cluster_kmeans(normalise_rows(np.sqrt(exemplars)), max_count)
    return compute_median_atoms(exemplars, groups)


def build_speaker_atoms(recordings: Sequence[LabelledAudio], settings: NmdSettings) -> FloatArray:
    """Return one speaker's (atoms, atom_steps * bands) dictionary."""
    exemplars = extract_speech_windows(*compute_enrolment_powers(recordings, settings), settings)
    return build_speech_atoms(exemplars, settings.speaker_atom_count)


def load_background_atoms(settings: NmdSettings) -> list[FloatArray]:
    """Return one (atoms, atom_steps * bands) array, or none without `settings.use_background`."""
    return [normalise_rows(load_weights("nmd")["atoms"])] if settings.use_background else []


def load_impostor_spectrograms(settings: NmdSettings) -> list[FloatArray]:
    """Return (steps, bands) concatenated cluster centres of speakers who contribute no atoms."""
    weights = load_weights("nmd")
    speakers = np.split(weights["strangers"], weights["stranger_ends"][:-1])
    return [centres.reshape(-1, settings.band_count) for centres in speakers]


def extract_noise_atoms(buffer: FrameBuffer, settings: NmdSettings) -> FloatArray:
    """Return up to `settings.noise_atom_count` atoms: the mean noise, then windows of noise."""
    mean = compute_spectrogram(np.tile(buffer.noise_powers, (settings.atom_frames, 1)), settings)
    min_frames = settings.noise_atom_count * settings.step_frames + settings.atom_frames
    spectrograms = (
        compute_spectrogram(buffer.get_band_powers(span), settings)
        for span in buffer.find_noise_spans(max(NOISE_FRAMES, min_frames))
    )
    windows = [extract_windows(spectrogram, settings.atom_steps) for spectrogram in spectrograms]
    atoms = np.concatenate([mean.reshape(1, -1), *windows])
    indices = 1 + select_evenly(len(atoms) - 1, settings.noise_atom_count - 1)
    return normalise_rows(atoms[np.append(0, indices)])
