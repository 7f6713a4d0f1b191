"""The running weighted mean of per-frame values over a segment."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import BLOCK_FRAMES, FloatArray
from spkstream.scorers.protocol import ScoringRequest

SUBSAMPLE_STRIDE = 4  # with `ScoringRequest.subsample`, one block in this many is scored


def should_defer(request: ScoringRequest, pending_frames: int) -> bool:
    """Whether the last `pending_frames` of the segment are left for a later request."""
    is_due = request.closed or pending_frames >= SUBSAMPLE_STRIDE * BLOCK_FRAMES
    return request.subsample and not is_due


def subtract_background(scores: FloatArray, speaker_count: int) -> FloatArray:
    """Return (..., speaker_count) scores, minus the background score if one follows them."""
    if scores.shape[-1] == speaker_count:
        return scores
    return scores[..., :speaker_count] - scores[..., speaker_count:]


class ScoreAccumulator:
    """Averages (width,) rows. It keeps them, because a closed segment may end earlier."""

    def __init__(self, width: int) -> None:
        self._batches: list[tuple[Sequence[int], FloatArray, FloatArray]] = []
        self._total = np.zeros(width)
        self._weight = 0.0

    def add(self, frames: Sequence[int], values: FloatArray, weights: FloatArray) -> None:
        """Add (count, width) `values` with (count,) `weights`, at increasing `frames` indices."""
        if len(frames):
            self._batches.append((frames, values, weights))
            self._total += weights.dot(values)
            self._weight += sum(weights.tolist())

    def truncate(self, end: int) -> None:
        """Remove the rows whose frame index is `end` or more."""
        if not self._batches or self._batches[-1][0][-1] < end:
            return
        batches, self._batches = self._batches, []
        self._total[:], self._weight = 0, 0.0
        for frames, values, weights in batches:
            count = bisect_left(frames, end)
            self.add(frames[:count], values[:count], weights[:count])

    def mean(self, provisional: tuple[FloatArray, FloatArray] | None = None) -> FloatArray | None:
        """Return the (width,) mean, or None at zero weight.

        `provisional` is values and weights that count in this call only.
        """
        total, weight = self._total, self._weight
        if provisional:
            values, weights = provisional
            total, weight = total + weights.dot(values), weight + sum(weights.tolist())
        return (total / weight).astype(np.float32) if weight > 0 else None
