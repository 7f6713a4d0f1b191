"""Runs the scorers on each step of a segment, and less often while its speaker is settled."""

from typing import NamedTuple

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FloatArray, FrameSpan
from spkstream.nn.batching import Task
from spkstream.scorers.protocol import ScoringRequest
from spkstream.segmentation.segmenter import Segment
from spkstream.segmentation.stream import SegmentUpdate
from spkstream.tracking.clustering import ClusterMemory
from spkstream.tracking.ensemble import ScorerEnsemble
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.speaker_features import SpeakerDescriber, SpeakerDescription

SETTLED_UNCERTAINTY, SETTLED_FRAMES = 0.06, 25
CHANGE_WEIGHT = 0.2  # of the VAD's probability of a speaker change in the last two blocks
MAX_REUSE_FRAMES = 3 * BLOCK_FRAMES


class StepScores(NamedTuple):
    whole: FloatArray
    """The statistics of the segment so far."""
    block: FloatArray
    """Those of its latest block."""
    description: SpeakerDescription


class SegmentScoring:
    """A settled speaker's scores are reused until the steps' uncertainties sum to the threshold."""

    def __init__(self, model: ScoringModel, memory: ClusterMemory) -> None:
        self._memory, self._ensemble = memory, ScorerEnsemble(model)
        self._describer = SpeakerDescriber(model, memory)
        self._scored_span, self._total_uncertainty = FrameSpan(-1, -1), 0.0

    def score_step(
        self,
        buffer: FrameBuffer,
        segment: Segment,
        update: SegmentUpdate,
        degradation_level: int,
        uncertainty: float,
    ) -> Task[StepScores]:
        """`segment` is in `update`, and `uncertainty` is that of the previous step's speaker."""
        span = segment.span
        is_settled = span.start == self._scored_span.start and uncertainty < SETTLED_UNCERTAINTY
        if is_settled and update.logits is not None and not segment.closed:
            change_probability = sum(update.change_ages[:2])
            self._total_uncertainty += uncertainty + CHANGE_WEIGHT * change_probability
            if self._can_reuse(span):
                return self._scores
        subsample = (is_settled and span.frame_count > SETTLED_FRAMES) or degradation_level > 1
        request = ScoringRequest(
            span, segment.closed, subsample, defer_scoring=degradation_level > 0
        )
        whole = yield from self._ensemble.score_segment(buffer, segment, request)
        block = self._ensemble.score_latest_block(buffer)
        description = yield from self._describer.describe_step(
            (block, whole), self._ensemble.new_embeddings, segment.change_probability
        )
        self._scores: StepScores = StepScores(whole, block, description)
        self._scored_span, self._total_uncertainty = span, 0.0
        self._scored_table = self._memory.table
        return self._scores

    def _can_reuse(self, span: FrameSpan) -> bool:
        """A description has a row for each cluster, so it is valid for one table of them only."""
        return (
            self._total_uncertainty < SETTLED_UNCERTAINTY
            and span.end - self._scored_span.end <= MAX_REUSE_FRAMES
            and self._scored_table is self._memory.table
        )
