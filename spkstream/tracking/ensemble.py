"""Runs one room's scorers on a segment, and keeps their latest results."""

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FloatArray, FrameSpan
from spkstream.nn.batching import Task, run_task
from spkstream.scorers.protocol import NetworkScorer, ScoringRequest
from spkstream.segmentation.segmenter import Segment
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import QUALITY_SIZE, measure_quality


class ScorerEnsemble:
    """A segment's statistics are updated in place until the segment closes."""

    def __init__(self, model: ScoringModel) -> None:
        self._layout = model.layout
        self._scorers = [gallery.create_scorer() for gallery in model.galleries]
        self._start: int | None = None
        self.new_embeddings: dict[int, FloatArray] = {}
        """Those that the last `score_segment` gave, by the index of the scorer."""

    def score_segment(
        self, buffer: FrameBuffer, segment: Segment, request: ScoringRequest
    ) -> Task[FloatArray]:
        """Return the statistics of the segment so far."""
        layout, span = self._layout, segment.span
        if span.start != self._start:
            self._start, self._narrowband = span.start, buffer.is_narrowband()
            self._statistics = layout.create_zeros()
        statistics = self._statistics
        quality = measure_quality(buffer, span, self._narrowband, segment.whisper_share)
        statistics[:QUALITY_SIZE] = quality
        self.new_embeddings = {}
        self._block_results = {}
        for index, scorer in enumerate(self._scorers):
            if isinstance(scorer, NetworkScorer):
                result = yield from scorer.create_score_task(buffer, request)
            else:
                result = scorer.score_segment(buffer, request)
            if result:
                layout.write_scores(statistics, index, result, result.frame_count)
                if result.embedding is not None:
                    self.new_embeddings[index] = result.embedding
                if result.latest_block:
                    self._block_results[index] = result.latest_block
        return statistics

    def score_latest_block(self, buffer: FrameBuffer) -> FloatArray:
        """Return the statistics of only the speech that the last `score_segment` added."""
        statistics = self._layout.create_zeros()
        span = FrameSpan(buffer.frame_count - 3 * BLOCK_FRAMES // 2, buffer.frame_count)
        quality = measure_quality(buffer, span, self._narrowband, 0)
        if quality[0]:
            statistics[:QUALITY_SIZE] = quality
            for index, result in self._block_results.items():
                self._layout.write_scores(statistics, index, result, quality[0])
        return statistics

    def score_closed_segment(self, buffer: FrameBuffer, segment: Segment) -> FloatArray:
        """Return the statistics of a segment whose running scores are not needed."""
        request = ScoringRequest(segment.span, closed=True, final_only=True)
        return run_task(self.score_segment(buffer, segment, request))
