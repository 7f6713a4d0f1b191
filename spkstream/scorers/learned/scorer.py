"""Equation 1 of the similarity method, accumulated over learned frame embeddings."""

from collections.abc import Sequence
from itertools import accumulate, compress, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FloatArray, FrameSpan
from spkstream.nn.batching import BatchCall, Task
from spkstream.nn.layers import multiply_matrices, normalise_vectors
from spkstream.nn.weights import load_weights
from spkstream.scorers.accumulator import ScoreAccumulator
from spkstream.scorers.learned.encoder import (
    EMBEDDING_SIZE,
    WINDOW_FRAMES,
    WINDOW_HOP_FRAMES,
    encode_windows,
)
from spkstream.scorers.protocol import NetworkScorer, ScoringRequest, SegmentScores

BLOCK_WINDOWS = BLOCK_FRAMES // WINDOW_HOP_FRAMES
LOOKAHEAD_FRAMES = 5
"""A window counts if the frame this far before its last frame is speech."""


class FrameMatcher(Protocol):
    speaker_count: int

    def match_frames(self, frame_embeddings: FloatArray) -> FloatArray: ...


def _project_embeddings(embeddings: FloatArray) -> FloatArray:
    """It is affine, so it commutes with pooling."""
    cohort = load_weights("encoder_cohort")
    return multiply_matrices(embeddings - cohort["centre"], cohort["whitening"])


def whiten_embeddings(embeddings: FloatArray) -> FloatArray:
    """(..., EMBEDDING_SIZE) pooled encoder outputs to unit vectors."""
    return normalise_vectors(_project_embeddings(embeddings))


class _Windows(NamedTuple):
    gallery: FrameMatcher
    powers: list[FloatArray]
    """Each is (WINDOW_FRAMES, BAND_COUNT)."""
    noise_powers: FloatArray


def _score_batch(inputs: Sequence[_Windows]) -> list[tuple[FloatArray, FloatArray]]:
    """Return a row and a weight for each window. A row is its embedding, then its scores."""
    windows = np.array([window for each in inputs for window in each.powers])
    noise = np.array([each.noise_powers for each in inputs for _ in each.powers])
    encoded = encode_windows(load_weights("encoder"), windows, noise)
    scores = inputs[0].gallery.match_frames(encoded.frame_embeddings)
    scores -= encoded.score_offsets[:, None]
    rows = np.concatenate([_project_embeddings(encoded.speaker_embeddings), scores], axis=1)
    weights = encoded.frame_weights + np.float32(1e-4)
    edges = accumulate([len(each.powers) for each in inputs], initial=0)
    # A view would keep the other rooms' embeddings in memory after they are muted.
    return [(rows[start:end].copy(), weights[start:end]) for start, end in pairwise(edges)]


class FrameScorer(NetworkScorer):
    def __init__(self, gallery: FrameMatcher) -> None:
        self._gallery = gallery
        self._start: int | None = None

    def create_score_task(
        self, buffer: FrameBuffer, request: ScoringRequest
    ) -> Task[SegmentScores | None]:
        span, gallery, block = request.span, self._gallery, None
        if span.start != self._start:
            self._accumulator = ScoreAccumulator(EMBEDDING_SIZE + gallery.speaker_count)
            # Windows lie on a fixed grid, so that the last of a block ends with the block.
            self._start = span.start
            self._next_frame = span.start + (-1 - span.start) % WINDOW_HOP_FRAMES
        if frames := self._take_frames(buffer, span):
            windows = _Windows(gallery, _read_windows(buffer, frames), buffer.noise_powers)
            rows, weights = yield BatchCall(_score_batch, windows, id(gallery))
            self._accumulator.add(frames, rows, weights)
            if not request.final_only:
                rows, weights = rows[-BLOCK_WINDOWS:], weights[-BLOCK_WINDOWS:]
                block = _split_mean(weights.dot(rows) / sum(weights.tolist()), BLOCK_FRAMES)
        self._accumulator.truncate(span.end)
        mean = self._accumulator.mean()
        if mean is None:
            return None
        return _split_mean(mean, int(np.count_nonzero(buffer.get_speech_mask(span))), block)

    def _take_frames(self, buffer: FrameBuffer, span: FrameSpan) -> list[int]:
        """Return the speech frames in `span` whose windows have become complete."""
        pending = FrameSpan(self._next_frame, min(span.end, buffer.frame_count - LOOKAHEAD_FRAMES))
        frames = range(*pending, WINDOW_HOP_FRAMES)
        self._next_frame += len(frames) * WINDOW_HOP_FRAMES
        is_speech = buffer.get_speech_mask(pending)[::WINDOW_HOP_FRAMES]
        return list(compress(frames, is_speech.tolist()))


def _read_windows(buffer: FrameBuffer, frames: Sequence[int]) -> list[FloatArray]:
    ends = [frame + LOOKAHEAD_FRAMES + 1 for frame in frames]
    return [buffer.get_band_powers(FrameSpan(end - WINDOW_FRAMES, end)) for end in ends]


def _split_mean(
    mean: FloatArray, frame_count: float, latest_block: SegmentScores | None = None
) -> SegmentScores:
    embedding = normalise_vectors(mean[:EMBEDDING_SIZE])
    return SegmentScores(mean[EMBEDDING_SIZE:], frame_count, embedding, latest_block)
