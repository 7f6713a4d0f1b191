"""How many people speak in each frame, and which frames of a window share a speaker."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import HOP_SAMPLES, FloatArray
from spkstream.errors import SpkstreamError
from spkstream.scorers.network.sessions import create_session
from spkstream.segmentation.segmenter import Segment

WINDOW_FRAMES, STEP_FRAMES = 1000, 500  # the model was trained on 10 s
WINDOW_SAMPLES, STEP_SAMPLES = WINDOW_FRAMES * HOP_SAMPLES, STEP_FRAMES * HOP_SAMPLES
RECEPTIVE_SAMPLES, STRIDE_SAMPLES = 991, 270  # of each output of the model
OUTPUT_COUNT = (WINDOW_SAMPLES - RECEPTIVE_SAMPLES) // STRIDE_SAMPLES + 1
CLASS_SPEAKERS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32
)
"""Which of a window's three speakers are active in each class of the model."""
CLASS_COUNTS = np.eye(3, dtype=np.float32)[np.count_nonzero(CLASS_SPEAKERS, axis=1)]
OVERLAP_SHARE = 0.55


class SegmentationModel:
    """An ONNX export of pyannote's segmentation 3.0. Thread-safe.

    Raises:
        SpkstreamError: if `path` cannot be read or is not such a model.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self._session = create_session(Path(path))
            (tensor,) = self._session.get_inputs()
            self._input_name = tensor.name
            self.classify_frames(np.zeros(WINDOW_SAMPLES, np.float32))
        except Exception as error:  # onnxruntime's errors have no common base class
            raise SpkstreamError(
                f"{path} is not a readable ONNX export of pyannote's segmentation 3.0."
            ) from error

    def classify_frames(self, audio: FloatArray) -> np.ndarray:
        """From (WINDOW_SAMPLES,) to the probabilities (WINDOW_FRAMES, classes), as float16."""
        outputs = self._session.run(None, {self._input_name: audio[None, None]})[0]
        centres = (np.arange(WINDOW_FRAMES) + 0.5) * HOP_SAMPLES - RECEPTIVE_SAMPLES / 2
        indices = np.rint(centres / STRIDE_SAMPLES).astype(int).clip(0, OUTPUT_COUNT - 1)
        log_probabilities = outputs.reshape(OUTPUT_COUNT, len(CLASS_SPEAKERS))[indices]
        return np.exp(log_probabilities).astype(np.float16)


class WindowSegmenter:
    """Classifies a stream in windows that start every `STEP_FRAMES`."""

    def __init__(self, model: SegmentationModel) -> None:
        self._model, self._windows = model, list[np.ndarray]()
        self._blocks, self._pending = BlockBuffer(), np.zeros(0, np.float32)

    @property
    def frame_count(self) -> int:
        return len(self._windows) * STEP_FRAMES + len(self._pending) // HOP_SAMPLES

    def feed(self, samples: FloatArray) -> None:
        self._pending = np.concatenate([self._pending, self._blocks.feed(samples).ravel()])
        while len(self._pending) >= WINDOW_SAMPLES:
            self._windows.append(self._model.classify_frames(self._pending[:WINDOW_SAMPLES]))
            self._pending = self._pending[STEP_SAMPLES:]

    def finish(self) -> list[np.ndarray]:
        """Return each window's result of `classify_frames`."""
        self._pending = np.concatenate([self._pending, *self._blocks.flush()])
        padded = np.pad(self._pending, (0, WINDOW_SAMPLES - len(self._pending)))
        return [*self._windows, self._model.classify_frames(padded)]


def merge_windows(windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Cross-fade (WINDOW_FRAMES, columns) arrays. Yield each `STEP_FRAMES` of the result."""
    fade, tail = np.linspace(0, 1, STEP_FRAMES, dtype=np.float32)[:, None], None
    for window in windows:
        head = window[:STEP_FRAMES]
        yield head if tail is None else tail + fade * (head - tail)
        tail = window[STEP_FRAMES:]
    if tail is not None:
        yield tail


def merge_speaker_counts(windows: Iterable[np.ndarray]) -> FloatArray:
    """Return (frames, 3): the probabilities of no speaker, of one, and of two."""
    return np.concatenate(list(merge_windows(window @ CLASS_COUNTS for window in windows)))


def estimate_speaker_counts(segments: Sequence[Segment]) -> FloatArray:
    """`merge_speaker_counts` from the voice activity network, up to the last of `segments`."""
    counts = np.zeros(segments[-1].span.end if segments else 0, np.int8)
    for segment in segments:
        if segment.is_confident:
            counts[slice(*segment.span)] = 1 + (segment.overlap_share >= OVERLAP_SHARE)
    return np.eye(3, dtype=np.float32)[counts]
