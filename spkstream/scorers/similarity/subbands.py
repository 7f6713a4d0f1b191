"""Optimal subbands (McLaughlin et al., equations 6 to 9), approximated for real time.

The exact form tries every model frame with all 16,383 subsets of streams. Here the most promising
frames of each model are tried with their best subset of each size. Every subset keeps its own
denominator, estimated by importance sampling of the model frames.
"""

from collections.abc import Sequence

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.similarity.features import (
    FEATURE_COUNT,
    STREAM_COUNT,
    STREAM_WIDTH,
    SUBBAND_COUNT,
    compute_streams,
)
from spkstream.scorers.similarity.models import stack_models
from spkstream.scorers.similarity.settings import SimilaritySettings

CHUNK_ROWS = 1024  # this many model frames fit the CPU cache
SUBBAND_SUBSETS = (np.arange(2**SUBBAND_COUNT)[:, None] >> np.arange(SUBBAND_COUNT) & 1).astype(
    np.float32
)
"""(2**SUBBAND_COUNT, SUBBAND_COUNT): the bits of each row index."""
_STREAM_BITS = 1 << np.arange(STREAM_COUNT)
_ALL_STREAMS = 2**STREAM_COUNT - 1
_STREAM_MASKS = np.repeat(np.eye(STREAM_COUNT, dtype=np.float32), STREAM_WIDTH, axis=0)
_CUMULATIVE_SUM = np.triu(np.ones((STREAM_COUNT, STREAM_COUNT), np.float32))


class OptimalSubbands:
    """A row is one frame of one model in one condition. A subset is a bit mask of streams."""

    def __init__(self, models: Sequence[FloatArray], settings: SimilaritySettings) -> None:
        padded, mask = stack_models(models)
        self._settings, self._shape = settings, padded.shape[:3]
        self._rows = compute_streams(padded).reshape(-1, FEATURE_COUNT)
        self._row_mask = np.tile(mask.ravel(), len(padded))
        centred = self._rows - self._row_mask @ self._rows / self._row_mask.sum()
        columns = centred.T.reshape(STREAM_COUNT, STREAM_WIDTH, -1)
        starts = range(0, len(self._rows), CHUNK_ROWS)
        self._chunks = [columns[..., start : start + CHUNK_ROWS].copy() for start in starts]

    def __call__(self, streams: FloatArray) -> FloatArray:
        """Map (frames, FEATURE_COUNT) `streams` to the (frames, models) terms of equation 9."""
        return np.log(self._search_subsets(streams)[0].sum(axis=-1).max(axis=-1))

    def estimate_selection_rates(self, streams: FloatArray) -> FloatArray:
        """Return (frames, STREAM_COUNT) probabilities of being in the first model's best subset."""
        posteriors, subsets = self._search_subsets(streams)
        weights = posteriors[:, 0] / posteriors[:, 0].sum(axis=(1, 2), keepdims=True)
        return (weights[..., None] * (subsets[:, 0, ..., None] & _STREAM_BITS > 0)).sum(axis=(1, 2))

    def _search_subsets(self, streams: FloatArray) -> tuple[FloatArray, np.ndarray]:
        """Return equation 8's maximum and subset, each (frames, models, candidates, conditions)."""
        streams = streams * np.float32(self._settings.log_base)
        importance = self._estimate_importance(streams)
        separated = streams[:, :, None] * _STREAM_MASKS
        denominators = self._estimate_log_denominators(importance, separated)
        rows = self._select_candidates(importance)
        exponents = self._rows[rows.reshape(len(streams), -1)] @ separated
        # A stream's cost is the mean of what it adds to the denominator alone and with all others.
        costs = denominators[:, _STREAM_BITS] - denominators[:, [0]]
        costs += denominators[:, [_ALL_STREAMS]] - denominators[:, _ALL_STREAMS - _STREAM_BITS]
        order = np.argsort(costs[:, None] / 2 - exponents)
        subsets = (_STREAM_BITS[order].astype(np.float32) @ _CUMULATIVE_SUM).astype(np.intp)
        logs = np.take_along_axis(exponents, order, -1) @ _CUMULATIVE_SUM
        logs -= denominators[np.arange(len(streams))[:, None, None], subsets]
        best = logs.argmax(axis=-1)[..., None]
        logs, subsets = (np.take_along_axis(array, best, -1) for array in (logs, subsets))
        return np.exp(np.minimum(logs, 0)).reshape(rows.shape), subsets.reshape(rows.shape)

    def _estimate_importance(self, streams: FloatArray) -> FloatArray:
        """Return (frames, rows): proportional to equation 8 if the streams were independent.

        The best subset is then the streams that match better than the mean model frame does.
        """
        probes = streams.reshape(-1, STREAM_COUNT, STREAM_WIDTH).swapaxes(0, 1).copy()
        gains = []
        for chunk in self._chunks:
            margins = probes @ chunk
            gains.append(np.maximum(margins, 0, out=margins).sum(axis=0))
        return np.exp(np.concatenate(gains, axis=1)) * self._row_mask

    def _estimate_log_denominators(
        self, importance: FloatArray, separated: FloatArray
    ) -> FloatArray:
        """Return (frames, 2**STREAM_COUNT), by systematic sampling of rows by `importance`."""
        count, cumulative = self._settings.denominator_sample_count, importance.cumsum(axis=1)
        quantiles = ((np.arange(count) + 0.5) / count).astype(np.float32)
        rows = np.array([sums.searchsorted(quantiles * sums[-1]) for sums in cumulative])
        weights = cumulative[:, -1:] / count / np.take_along_axis(importance, rows, 1)
        exponents = self._rows[rows] @ separated
        # A subset is a static subset and a delta subset, so one product gives every sum.
        static = np.exp(exponents[..., :SUBBAND_COUNT] @ SUBBAND_SUBSETS.T) * weights[..., None]
        delta = np.exp(exponents[..., SUBBAND_COUNT:] @ SUBBAND_SUBSETS.T)
        denominators = (delta.swapaxes(1, 2) @ static).reshape(len(importance), -1)
        return np.log(denominators + self._settings.epsilon)

    def _select_candidates(self, importance: FloatArray) -> np.ndarray:
        """Return (frames, models, candidates, conditions) row indices."""
        condition_count, model_count, frame_count = self._shape
        summed = importance.reshape(-1, *self._shape).sum(axis=1)
        rejected_count = max(0, frame_count - self._settings.candidate_count)
        best = np.argpartition(summed, rejected_count)[..., rejected_count:]
        best = best + frame_count * np.arange(model_count)[:, None]
        return best[..., None] + model_count * frame_count * np.arange(condition_count)
