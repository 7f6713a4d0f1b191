"""Scores a room's speech against enrolled embeddings, and decides when to run the network."""

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import FloatArray
from spkstream.audio.labelled import LabelledAudio
from spkstream.nn.batching import Task
from spkstream.scorers.cohort import CohortGallery, compute_top_means
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.protocol import NetworkScorer, ScoringRequest, SegmentScores

VIEW_COUNT = 4
WIDEBAND, NARROWBAND, CLEAN, SHIFTED = range(VIEW_COUNT)
# Stored calibrations were fitted on scores with these three constants.
TEST_COHORT_WEIGHT, ENROLMENT_COHORT_WEIGHT, HALF_RELIABLE_FRAMES = 0.6, 0.35, 60
UNCALIBRATED_CEILING = 0.35  # half a good match: an untested network cannot name anyone alone
# Each call has a fixed cost, so an open segment is embedded only as its length doubles.
FIRST_FRAMES, GROWTH_FACTOR, MIN_NEW_FRAMES, MIN_FRAMES = 35, 2.0, 25, 15
PAUSE_FRAMES = 4


def _compute_duration_gain(frame_count: int) -> float:
    """A short segment's cosines are smaller; this puts all lengths on one scale."""
    return (1 + HALF_RELIABLE_FRAMES / frame_count) ** 0.5


class CalibratedGallery(CohortGallery):
    def __init__(
        self, extractor: EmbeddingExtractor, views: FloatArray, channel_axes: FloatArray | None
    ) -> None:
        cohort = extractor.calibration["cohort"].reshape(-1, views.shape[-1])
        super().__init__(views, cohort, channel_axes=channel_axes)
        self.extractor = extractor

    def create_scorer(self) -> "EmbeddingScorer":
        return EmbeddingScorer(self)

    def score_embedding(
        self, embedding: FloatArray, narrowband: bool, frame_count: int
    ) -> SegmentScores:
        view = NARROWBAND if narrowband else WIDEBAND
        scores = self.views[view] @ embedding - ENROLMENT_COHORT_WEIGHT * self.nearest_means[view]
        scores -= TEST_COHORT_WEIGHT * compute_top_means(self.cohort @ embedding)[0]
        return SegmentScores(scores * _compute_duration_gain(frame_count), frame_count, embedding)


class UncalibratedGallery:
    """Without a cohort, each speaker is scored against speed-shifted copies of themselves.

    Scores are scaled by the distance to those copies, so they mean about the same for any network.
    """

    def __init__(self, extractor: EmbeddingExtractor, views: FloatArray, ceiling: float) -> None:
        self.extractor, self._ceiling = extractor, ceiling
        contrasts = views[WIDEBAND] - views[SHIFTED]
        self._contrasts = contrasts / ((contrasts * views[WIDEBAND]).sum(-1, keepdims=True) + 1e-6)

    def create_scorer(self) -> "EmbeddingScorer":
        return EmbeddingScorer(self)

    def score_embedding(
        self, embedding: FloatArray, narrowband: bool, frame_count: int
    ) -> SegmentScores:
        scores = self._contrasts @ embedding * _compute_duration_gain(frame_count)
        return SegmentScores(np.minimum(scores, self._ceiling), frame_count)


class EmbeddingScorer(NetworkScorer):
    def __init__(self, gallery: CalibratedGallery | UncalibratedGallery) -> None:
        self._gallery = gallery
        self._start: int | None = None
        self._embedded_frames = 0

    def create_score_task(
        self, buffer: FrameBuffer, request: ScoringRequest
    ) -> Task[SegmentScores | None]:
        span, extractor = request.span, self._gallery.extractor
        if span.start != self._start:
            self._start, self._embedded_frames = span.start, 0
        speech_mask = buffer.get_speech_mask(span)
        frame_count = int(np.count_nonzero(speech_mask))
        if not self._is_due(request, frame_count, is_pausing=not speech_mask[-PAUSE_FRAMES:].any()):
            return None
        self._embedded_frames = frame_count
        narrowband = buffer.is_narrowband()
        audio = LabelledAudio(buffer.get_audio(span), speech_mask).remove_pauses()
        embedding = extractor.whiten_tests(
            (yield from extractor.create_embed_task(audio, narrowband))
        )
        return self._gallery.score_embedding(embedding, narrowband, frame_count)

    def _is_due(self, request: ScoringRequest, frame_count: int, *, is_pausing: bool) -> bool:
        new_frames = frame_count - self._embedded_frames
        if request.closed:
            min_change = frame_count // 2 if request.subsample else max(15, frame_count // 4)
            return frame_count >= MIN_FRAMES and abs(new_frames) >= min_change
        if request.subsample or request.defer_scoring or new_frames < MIN_NEW_FRAMES:
            return False
        return is_pausing or frame_count >= max(FIRST_FRAMES, self._embedded_frames * GROWTH_FACTOR)
