"""The 8-bit form of the default model: its cache file, and the inputs that its graph needs."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.weights import WEIGHTS_DIRECTORY
from spkstream.runtime.files import write_atomically
from spkstream.scorers.network.sessions import create_session, map_file

log = logging.getLogger(__name__)

PARAMETERS_PATH = WEIGHTS_DIRECTORY / "campplus_int8.npz"
TUNING_PATH = WEIGHTS_DIRECTORY / "campplus_tuning.npz"
GRAPH_REVISION = 4
"""Part of the cache key: increment it when `int8_graph` builds a different graph."""
SEGMENT_STEPS = 100
"""Length of CAM++'s segment pooling, in steps of two frames."""
MAX_CACHED_FRAMES = 200
"""Inputs for one utterance of up to this, a live room's longest, stay in memory: 1 MB."""
_CACHE_PREFIX = "network."


def open_int8_session(path: Path, cache_directory: Path | None) -> Any:
    """Return a session for the 8-bit form of the model in `path`, or None for any other model.

    The form is read from `cache_directory` if an intact copy is there, and is otherwise built and
    stored. A cache file is named `network.KEY.CHECKSUM.onnx`: the key covers everything that it is
    built from, and the checksum its own content.
    """
    with map_file(path) as content:
        if content.find(b"AveragePool") < 0:  # not CAM++, so it need not be parsed
            return None
    checksums = "-".join(map(_compute_checksum, (path, PARAMETERS_PATH, TUNING_PATH)))
    stem = f"{_CACHE_PREFIX}{GRAPH_REVISION}-{checksums}"
    if cache_directory and (cache_path := _find_intact_file(cache_directory, stem)):
        return create_session(cache_path, rewrite_graph=False)
    from spkstream.scorers.network.int8_graph import build_int8_model

    with np.load(PARAMETERS_PATH) as parameters, np.load(TUNING_PATH) as updates:
        model = build_int8_model(path, parameters, updates)
    if model is None:
        return None
    if cache_directory:
        _replace_cache_file(cache_directory / f"{stem}.{zlib.crc32(model):08x}.onnx", model)
    return create_session(model, rewrite_graph=False)


def _compute_checksum(path: Path) -> str:
    with map_file(path) as content:
        return f"{zlib.crc32(content):08x}"


def _find_intact_file(cache_directory: Path, stem: str) -> Path | None:
    try:
        for path in cache_directory.glob(f"{stem}.*.onnx"):
            if path.name == f"{stem}.{_compute_checksum(path)}.onnx":
                return path
    except (OSError, ValueError) as error:  # mmap raises ValueError for an empty file
        log.debug("Cannot read the cache in %s: %s", cache_directory, error)
    return None


def _replace_cache_file(cache_path: Path, model: bytes) -> None:
    try:
        for outdated_path in cache_path.parent.glob(f"{_CACHE_PREFIX}*.onnx"):
            outdated_path.unlink(missing_ok=True)
        write_atomically(cache_path, model, durable=False)
    except OSError as error:
        log.debug("Cannot write %s: %s", cache_path, error)


def run_int8_session(session: Any, utterances: Sequence[FloatArray]) -> FloatArray:
    """Return the (utterances, dimension) embeddings of normalised features, each (frames, 80)."""
    gap = np.zeros_like(utterances[0][:1])
    features = np.concatenate([part for each in utterances for part in (gap, each)][1:])
    is_cached = len(utterances) == 1 and len(features) <= MAX_CACHED_FRAMES
    inputs = (_get_length_inputs if is_cached else build_length_inputs)(*map(len, utterances))
    return session.run(None, {"features": features, **inputs})[0]


def build_length_inputs(*frame_counts: int) -> Mapping[str, np.ndarray]:
    """Return the graph inputs that depend only on each utterance's length. A step is two frames.

    Returns:
        `gaps` (utterances - 1, 2): 0, and the frame between two utterances.
        `strided_taps` (steps, 5), `taps_1` and `taps_2` (steps, 3): the rows that each step of a
        convolution reads. `context_weights` (segments, steps): the mean over the utterance plus the
        mean over the segment. `mean_weights` and `variance_weights` (utterances, steps).
        `segment_indices` and `utterance_indices` (steps,).
    """
    frames = np.array(frame_counts)
    steps = (frames + 1) // 2
    first_frames, first_steps = np.cumsum(frames + 1) - frames - 1, np.cumsum(steps) - steps
    utterances = np.repeat(np.arange(len(frames)), steps)
    positions = np.arange(len(utterances)) - first_steps[utterances]
    is_segment_start = positions % SEGMENT_STEPS == 0
    segments = np.cumsum(is_segment_start) - 1
    in_utterance = utterances == np.arange(len(frames))[:, None]
    in_segment = segments == np.arange(segments[-1] + 1)[:, None]
    mean_weights = in_utterance / steps[:, None]
    context_weights = in_segment / in_segment.sum(axis=1, keepdims=True)
    context_weights += mean_weights[utterances[is_segment_start]]

    def compute_taps(taps: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Outside its utterance, a tap reads row -1, which is an appended row of zeros."""
        is_inside = (taps >= 0) & (taps < counts[utterances, None])
        return np.where(is_inside, taps + starts[utterances, None], -1)

    return {
        "gaps": (first_frames[1:, None] - 1) * (0, 1),
        "strided_taps": compute_taps(2 * positions[:, None] + range(-2, 3), first_frames, frames),
        "taps_1": compute_taps(positions[:, None] + (-1, 0, 1), first_steps, steps),
        "taps_2": compute_taps(positions[:, None] + (-2, 0, 2), first_steps, steps),
        "context_weights": context_weights.astype(np.float32),
        "mean_weights": mean_weights.astype(np.float32),
        "variance_weights": (in_utterance / np.maximum(steps - 1, 1)[:, None]).astype(np.float32),
        "segment_indices": segments,
        "utterance_indices": utterances,
    }


_get_length_inputs = cache(build_length_inputs)
