"""The inputs of the activity network: what the scorers and the clusters say about each speaker.

That network only decides how often the scorers run, so it is trained on recorded observations.
"""

import math
from typing import NamedTuple

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import BLOCK_FRAMES, FloatArray
from spkstream.nn.batching import Task
from spkstream.segmentation import network
from spkstream.segmentation.segmenter import Segment
from spkstream.segmentation.stream import SegmentUpdate
from spkstream.tracking.clustering import NEW_VOICE, ClusterMemory, SpeakerCluster
from spkstream.tracking.fusion import LAG_MEASURE, MEASURE_COUNT, SNR_MEASURE
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.scoring import SegmentScoring
from spkstream.tracking.statistics import FRAME_COUNT, NARROWBAND, POWER

SHARED_FEATURE_COUNT = 26
MAX_CLEAN_OVERLAP_SHARE = 0.7


class Observation(NamedTuple):
    statistics: FloatArray
    """Of the segment so far."""
    cluster: SpeakerCluster | None
    """The segment's, if it has a likely one."""
    change_probability: float
    """That the segment is another voice than the one before it."""
    marked_probability: float
    """That it is a voice which a user marked as a guest."""
    speaker_features: FloatArray
    """(speakers + 1, SPEAKER_FEATURE_COUNT)"""
    shared_features: FloatArray
    """(SHARED_FEATURE_COUNT,)"""
    posterior: np.ndarray
    """Of the segment, as the clusters give it."""


def compute_step_frames(degradation_level: int) -> int:
    """Return the interval at which an open segment is observed."""
    return BLOCK_FRAMES * (1 + degradation_level)


class SpeakerObserver:
    def __init__(self, model: ScoringModel, memory: ClusterMemory) -> None:
        self._model, self._memory, self._scoring = model, memory, SegmentScoring(model, memory)
        self._previous_start = -1
        self._previous_end, self._previous_lag, self._mean_log_power = -1000, 1.0, 0.0

    def is_due(self, segment: Segment, degradation_level: int) -> bool:
        if segment.closed or segment.span.start != self._previous_start:
            return True
        return segment.span.end - self._previous_end >= compute_step_frames(degradation_level)

    def observe_segment(
        self,
        buffer: FrameBuffer,
        segment: Segment,
        update: SegmentUpdate,
        now_s: float,
        degradation_level: int = 0,
        uncertainty: float = 1.0,
    ) -> Task[Observation]:
        """Score `segment`, and add it to the clusters if it is closed.

        `segment` is in `update`, and `uncertainty` is `ActivityFilter.uncertainty`.
        """
        memory = self._memory
        whole, block, description = yield from self._scoring.score_step(
            buffer, segment, update, degradation_level, uncertainty
        )
        features, posterior, assignment, measures = description
        cluster, probability = memory.find_cluster(assignment)
        change_probability = segment.change_probability
        if memory.previous:
            is_previous = probability if cluster is memory.previous else 0.0
            change_probability = 1 - is_previous
        marked_probability = float(assignment.dot(memory.guest_marks))
        pause_frames = (
            buffer.frame_count - self._previous_end - compute_step_frames(degradation_level)
        )
        shared = self._describe_audio(buffer, segment, update, block, whole, measures, pause_frames)
        shared += change_probability, assignment[NEW_VOICE]
        shared += math.log1p(memory.heard_frames / 1000), math.log(memory.speech_shares[-1]) / 2
        if segment.closed:
            is_clean = (
                segment.is_confident
                and segment.overlap_share < MAX_CLEAN_OVERLAP_SHARE
                and not segment.is_whispered
            )
            cluster = memory.add_segment(whole, assignment, now_s, is_clean=is_clean)
        elif probability <= 0.5:
            cluster = None
        return Observation(
            whole,
            cluster,
            change_probability,
            marked_probability,
            features,
            np.array(shared, np.float32),
            posterior,
        )

    def _describe_audio(
        self,
        buffer: FrameBuffer,
        segment: Segment,
        update: SegmentUpdate,
        block: FloatArray,
        whole: FloatArray,
        measures: FloatArray,
        pause_frames: int,
    ) -> list[float]:
        vad = [0.0] * 9
        if (logits := update.logits) is not None:
            rows, ages = logits[network.SPEECH].tolist(), update.change_ages
            speech = (sum(rows[:5]) / 5, sum(rows[5:10]) / 5, sum(rows[10:]) / 5, rows[-1])
            overlap = float(logits[network.OVERLAP])
            vad = [math.tanh(logit / 4) for logit in (*speech, overlap)]
            vad += 2 * ages[0], 2 * ages[1], 2 * sum(ages[2:4]), 2 * sum(ages[4:])
        block_frames, block_power = block[: POWER + 1].tolist()
        frame_count = float(whole[FRAME_COUNT])
        level_change = 0.0
        if block_frames:
            difference = math.log(block_power / block_frames + 1e-12) - self._mean_log_power
            level_change = math.tanh(difference / 3) if self._mean_log_power else 0.0
            self._mean_log_power += difference * (0.1 if self._mean_log_power else 1)
        # Scorers that have a result share these two measures, and sort above those that have none.
        active = max(measures.tolist(), default=[0.0] * MEASURE_COUNT)
        snr, lag = active[SNR_MEASURE], active[LAG_MEASURE]
        features = [
            *vad,
            block_frames / BLOCK_FRAMES,
            math.log1p(frame_count / 30),
            segment.span.start != self._previous_start,
            segment.closed,
            segment.change_probability,
            segment.overlap_share,
            math.log1p(min(max(pause_frames, 0), 500) / 30),
            level_change,
            snr,
            lag,
            max(0.0, self._previous_lag - lag),
            whole[NARROWBAND] > 0,
            math.log1p(min(len(self._model.speakers), 12)) - 1.5,
        ]
        self._previous_start, self._previous_end = segment.span.start, buffer.frame_count
        self._previous_lag = lag
        return features
