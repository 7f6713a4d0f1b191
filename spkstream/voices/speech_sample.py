"""A bounded, evenly spaced sample of a person's speech, for the scorers and the checks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES, BoolArray, FloatArray
from spkstream.audio.labelled import LabelledAudio
from spkstream.codec.decoding import decode_recording
from spkstream.scorers.codebook import select_evenly
from spkstream.segmentation.speech import label_speech
from spkstream.voices.manifest import Recording

MAX_SAMPLE_FRAMES = 120 * FRAMES_PER_S
MAX_WINDOW_FRAMES = 5 * FRAMES_PER_S


class LabelledRecording(NamedTuple):
    """A recording, its FLAC file, and its speech mask of shape (frames,)."""

    recording: Recording
    flac: Path | BinaryIO
    speech_mask: BoolArray


class Excerpt(NamedTuple):
    """The sampled part of one recording."""

    recording: Recording
    speech: LabelledAudio


def read_sample(recordings: Sequence[LabelledRecording]) -> list[Excerpt]:
    """Decode the sample of one person's `recordings`, omitting those that contribute nothing."""
    selections = select_frames([item.speech_mask for item in recordings])
    return [
        Excerpt(
            recording,
            _read_selected_frames(decode_recording(flac, recording.label), speech_mask, selection),
        )
        for (recording, flac, speech_mask), selection in zip(recordings, selections, strict=True)
        if selection.any()
    ]


def select_frames(speech_masks: Sequence[BoolArray]) -> list[BoolArray]:
    """Choose at most `MAX_SAMPLE_FRAMES` frames from one person's recordings.

    Recordings that fit the limit together are taken whole. Otherwise they take turns to receive a
    window, so that a short recording is not outweighed by a long one, and the windows of each are
    evenly spaced over its speech.

    Args:
        speech_masks: For each recording, shape (frames,), true where a frame is speech.

    Returns:
        For each recording, shape (frames,), true where a frame is selected.
    """
    if sum(map(len, speech_masks)) <= MAX_SAMPLE_FRAMES:
        return [np.full(len(mask), mask.any()) for mask in speech_masks]
    windows = [_list_speech_windows(mask) for mask in speech_masks]
    selections = [np.zeros(len(mask), bool) for mask in speech_masks]
    for selection, candidates, count in zip(
        selections, windows, _allocate_windows(windows), strict=True
    ):
        for index in select_evenly(len(candidates), count) if count else ():
            selection[candidates[index]] = True
    return selections


def _read_selected_frames(
    chunks: Iterable[FloatArray], speech_mask: BoolArray, selection: BoolArray
) -> LabelledAudio:
    """Concatenate the selected frames of a stream, and normalise their level.

    Args:
        chunks: The recording as 16 kHz audio, in chunks of any size.
        speech_mask: Shape (frames,), true where a frame is speech.
        selection: Shape (frames,), true where a frame is to be kept.
    """
    parts, offset = [], 0
    for chunk in chunks:
        frame_indices = np.arange(offset, offset + len(chunk)) // HOP_SAMPLES
        frame_indices = frame_indices[frame_indices < len(selection)]
        parts.append(chunk[: len(frame_indices)][selection[frame_indices]])
        offset += len(chunk)
    return label_speech(np.concatenate(parts), speech_mask[selection])


def _list_speech_windows(speech_mask: BoolArray) -> list[slice]:
    """Split a recording into equal windows, and keep those that are not mostly a pause."""
    if not speech_mask.any():
        return []
    window_count = -(-len(speech_mask) // MAX_WINDOW_FRAMES)
    length = len(speech_mask) // window_count
    speech_counts = speech_mask[: window_count * length].reshape(window_count, length).sum(axis=1)
    threshold = speech_counts.sum() / max(1, np.count_nonzero(speech_counts)) / 2
    indices = np.flatnonzero(speech_counts > threshold)
    return [slice(index * length, (index + 1) * length) for index in indices.tolist()]


def _allocate_windows(windows: Sequence[Sequence[slice]]) -> list[int]:
    """Return how many windows each recording receives, by round robin."""
    available = np.array([len(candidates) for candidates in windows])
    lengths = np.array([item[0].stop - item[0].start if item else 0 for item in windows])
    counts, budget = np.zeros_like(available), MAX_SAMPLE_FRAMES
    while len(eligible := np.flatnonzero((counts < available) & (lengths <= budget))):
        if lengths[eligible].sum() > budget:
            eligible = eligible[select_evenly(len(eligible), budget // lengths[eligible].max())]
        counts[eligible] += 1
        budget -= lengths[eligible].sum()
    return counts.tolist()
