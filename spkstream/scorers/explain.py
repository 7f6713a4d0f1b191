"""The subband reliabilities and the speech and noise spectrograms of one turn, for display."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spkstream.audio.frame_buffer import BAND_COUNT, FrameBuffer
from spkstream.audio.framing import (
    BLOCK_FRAMES,
    FRAMES_PER_S,
    BoolArray,
    FloatArray,
    FrameSpan,
    split_frames,
)
from spkstream.audio.labelled import LabelledAudio
from spkstream.errors import SpkstreamError
from spkstream.scorers.bands import compute_band_centres_hz
from spkstream.scorers.codebook import select_evenly
from spkstream.scorers.nmd import atoms
from spkstream.scorers.nmd.deconvolution import synthesise_spectrogram
from spkstream.scorers.nmd.settings import DEFAULT_NMD_SETTINGS
from spkstream.scorers.nmd.sliding import build_dictionary, factorise_spectrogram
from spkstream.scorers.similarity import features
from spkstream.scorers.similarity.models import build_speaker_model, load_background_model
from spkstream.scorers.similarity.settings import DEFAULT_SETTINGS
from spkstream.scorers.similarity.subbands import OptimalSubbands

MAX_SPEECH_FRAMES = 10 * FRAMES_PER_S
MAX_SUBBAND_FRAMES = 100  # the frames on which subband selection runs
RANGE_DB = 60


@dataclass(frozen=True)
class Explanation:
    """Only numbers and lists, so the result of `dataclasses.asdict` is serialisable as JSON."""

    subband_edges_hz: list[int]
    """The 8 edges of the 7 subbands."""
    trust: list[float]
    """For each subband, from 0 to 1: the rate at which equation 7 selects it, times NMD's speech
    fraction in it. The equation alone selects a noisy subband almost as often as a clean one."""
    step_s: float
    """The time between rows of the spectrograms."""
    band_centres_hz: list[int]
    speech_db: list[list[int]]
    """[step][band], from -`RANGE_DB` to 0, relative to the maximum of the observed spectrogram."""
    noise_db: list[list[int]]


def explain_speech(
    audio: FloatArray, start_s: float, recordings: Sequence[LabelledAudio]
) -> Explanation:
    """Analyse the speech in `audio` from `start_s`, or its last 10 s if it is longer.

    Args:
        audio: Samples at 16 kHz. The part before `start_s` is taken as noise.
        start_s: The start of the speech.
        recordings: The enrolment of the most probable speaker. If it is empty, only the
            background models are used.
    """
    step_frames, min_frames = DEFAULT_NMD_SETTINGS.step_frames, DEFAULT_NMD_SETTINGS.atom_frames
    frames, start = split_frames(audio), max(0, round(start_s * FRAMES_PER_S))
    noise_frames = frames[:start][-atoms.NOISE_FRAMES :]
    speech_frames = frames[start:][-MAX_SPEECH_FRAMES:]
    if len(speech_frames) < min_frames:
        raise SpkstreamError(
            f"There is too little speech to explain: {len(speech_frames)} frames, where "
            f"{min_frames} are needed. Wait for a longer turn."
        )
    buffer = FrameBuffer()
    if len(noise_frames):
        buffer.mark_noise(buffer.append(noise_frames.ravel()))
    span = buffer.append(speech_frames.ravel())

    mask = _estimate_ratio_mask(buffer, span, recordings)
    powers = buffer.get_band_powers(span)[: len(mask) * step_frames]
    powers = powers.reshape(len(mask), -1, BAND_COUNT).mean(axis=1)
    speech, noise = (powers * np.square(part) / powers.max() for part in (mask, 1 - mask))
    energies = speech.sum(axis=1)
    is_loud = energies >= np.median(energies)
    edges_hz = features.compute_subband_edges_hz(DEFAULT_SETTINGS.edges_hz)
    centres_hz = compute_band_centres_hz(BAND_COUNT)
    membership = np.digitize(centres_hz, edges_hz)[:, None] == np.arange(1, len(edges_hz))
    speech_fractions = (speech @ membership / ((speech + noise) @ membership))[is_loud].mean(axis=0)
    frame_mask = np.repeat(is_loud, step_frames)
    selection_rates = _estimate_selection_rates(buffer, span.start, frame_mask, recordings)
    return Explanation(
        subband_edges_hz=edges_hz.astype(int).tolist(),
        trust=[round(float(value), 3) for value in speech_fractions * selection_rates],
        step_s=step_frames / FRAMES_PER_S,
        band_centres_hz=centres_hz.astype(int).tolist(),
        speech_db=_convert_to_db(speech),
        noise_db=_convert_to_db(noise),
    )


def _convert_to_db(powers: FloatArray) -> list[list[int]]:
    return (10 * np.log10(np.maximum(powers, 10 ** (-RANGE_DB / 10)))).round().astype(int).tolist()


def _estimate_ratio_mask(
    buffer: FrameBuffer, span: FrameSpan, recordings: Sequence[LabelledAudio]
) -> FloatArray:
    """Return (steps, BAND_COUNT): the fraction of each magnitude that speech atoms contribute."""
    settings = DEFAULT_NMD_SETTINGS
    speaker_atoms = [atoms.build_speaker_atoms(recordings, settings)] if recordings else []
    speech_atoms = np.concatenate([*speaker_atoms, *atoms.load_background_atoms(settings)])
    noise_atoms = atoms.extract_noise_atoms(buffer, settings)
    dictionary, count = build_dictionary(speech_atoms, noise_atoms, settings), len(speech_atoms)
    observed = atoms.compute_spectrogram(buffer.get_band_powers(span), settings)
    activations = factorise_spectrogram(observed, dictionary, settings)
    speech = synthesise_spectrogram(activations[:, :count], speech_atoms, settings.atom_steps)
    noise = synthesise_spectrogram(activations[:, count:], noise_atoms, settings.atom_steps)
    return speech / (speech + noise)


def _estimate_selection_rates(
    buffer: FrameBuffer, start: int, frame_mask: BoolArray, recordings: Sequence[LabelledAudio]
) -> FloatArray:
    """Return (SUBBAND_COUNT,) rates for the static streams; deltas of noise match by chance."""
    models = [build_speaker_model(recordings, "clean", DEFAULT_SETTINGS)] if recordings else []
    selector = OptimalSubbands([*models, load_background_model("clean")], DEFAULT_SETTINGS)
    indices = np.flatnonzero(frame_mask)
    indices = indices[select_evenly(len(indices), MAX_SUBBAND_FRAMES)]
    start -= features.DELTA_CONTEXT_FRAMES  # the last frames have no right context
    span = FrameSpan(start, start + len(frame_mask))
    log_mel = features.read_log_mel(buffer, span, DEFAULT_SETTINGS.edges_hz)
    streams = features.compute_streams(log_mel[indices])
    batches = np.array_split(streams, -(-len(streams) // BLOCK_FRAMES))
    rates = np.concatenate([selector.estimate_selection_rates(batch) for batch in batches])
    return rates[:, : features.SUBBAND_COUNT].mean(axis=0)
