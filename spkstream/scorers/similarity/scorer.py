"""The per-frame accumulator (McLaughlin et al., equations 1, 7 and 9)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FloatArray, FrameSpan
from spkstream.scorers.accumulator import ScoreAccumulator, should_defer, subtract_background
from spkstream.scorers.protocol import ScoringRequest, SegmentScores
from spkstream.scorers.similarity.features import (
    DELTA_CONTEXT_FRAMES,
    compute_streams,
    read_log_mel,
)
from spkstream.scorers.similarity.settings import SimilaritySettings


class Matcher(Protocol):
    def match_frames(
        self, buffer: FrameBuffer, segment: FrameSpan, log_mel: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return (frames, models) scores and (frames,) weights for some frames of `segment`."""


@dataclass(frozen=True)
class UnweightedMatcher:
    """The paper's matchers, which use no noise estimate."""

    score_streams: Callable[[FloatArray], FloatArray]

    def match_frames(
        self, buffer: FrameBuffer, segment: FrameSpan, log_mel: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        return self.score_streams(compute_streams(log_mel)), np.ones(len(log_mel), np.float32)


@dataclass(frozen=True)
class SimilarityGallery:
    create_matcher: Callable[[], Matcher]
    speaker_count: int
    """A model after this many is the background."""
    settings: SimilaritySettings

    def create_scorer(self) -> "SimilarityScorer":
        return SimilarityScorer(self.create_matcher(), self.speaker_count, self.settings)


class SimilarityScorer:
    """The weighted mean of the frame scores of one segment."""

    def __init__(self, matcher: Matcher, speaker_count: int, settings: SimilaritySettings) -> None:
        self._matcher, self._speaker_count, self._settings = matcher, speaker_count, settings
        self._segment_start: int | None = None

    def score_segment(self, buffer: FrameBuffer, request: ScoringRequest) -> SegmentScores | None:
        span, end = request.span, request.span.end - DELTA_CONTEXT_FRAMES
        if span.start != self._segment_start:
            self._segment_start = self._next_frame = span.start
            self._accumulator = ScoreAccumulator(self._speaker_count)
        pending_frames, latest_block = end - self._next_frame, None
        if should_defer(request, pending_frames):
            return None
        if pending_frames > 0:
            count = min(pending_frames, BLOCK_FRAMES) if request.subsample else pending_frames
            new_span = FrameSpan(end - count, end)
            latest_block = self._accumulate_frames(buffer, span, new_span, pending_frames / count)
            self._next_frame = end
        self._accumulator.truncate(end)
        scores = self._accumulator.mean()
        if scores is None or (request.final_only and not request.closed):
            return None
        return SegmentScores(
            scores,
            float(np.count_nonzero(buffer.get_speech_mask(span))),
            latest_block=None if request.final_only else latest_block,
        )

    def _accumulate_frames(
        self, buffer: FrameBuffer, segment: FrameSpan, span: FrameSpan, weight: float
    ) -> SegmentScores | None:
        """Add the speech frames of `span`, and return the scores of the last `BLOCK_FRAMES`."""
        stride = self._settings.frame_stride
        indices = np.flatnonzero(buffer.get_speech_mask(span) & (np.arange(*span) % stride == 0))
        if not len(indices):
            return None
        log_mel = read_log_mel(buffer, span, self._settings.edges_hz)
        # Batches bound the memory of a long span. The first is the partial one.
        for end in range(len(indices), 0, -BLOCK_FRAMES)[::-1]:
            batch = indices[max(0, end - BLOCK_FRAMES) : end]
            scores, weights = self._matcher.match_frames(buffer, segment, log_mel[batch])
            scores = subtract_background(scores, self._speaker_count)
            self._accumulator.add((span.start + batch).tolist(), scores, weights * weight)
        return SegmentScores(weights @ scores / weights.sum(), float(len(batch) * stride))
