import numpy as np
import pytest

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import FrameSpan
from spkstream.nn.batching import run_task
from spkstream.segmentation import network
from spkstream.segmentation.segmenter import Segment
from spkstream.segmentation.stream import SegmentUpdate
from spkstream.tracking.clustering import ClusterMemory
from spkstream.tracking.scoring import SegmentScoring


class Steps:
    """Scores a segment that grows by one block at each step."""

    def __init__(self, model):
        self.memory, self.buffer, self.scores = ClusterMemory(model), FrameBuffer(), None
        self.scoring, self.rng = SegmentScoring(model, self.memory), np.random.default_rng(0)
        self.is_scored(1.0)

    def is_scored(self, uncertainty, change_probability=0.0, start=0, closed=False):
        buffer, logits = self.buffer, np.zeros(network.WHISPER + 1, np.float32)
        buffer.mark_speech(buffer.append(self.rng.normal(0, 0.05, 1600).astype(np.float32)))
        segment, previous = Segment(FrameSpan(start, buffer.frame_count), closed), self.scores
        update = SegmentUpdate([segment], logits, True, [change_probability])
        self.scores = run_task(self.scoring.score_step(buffer, segment, update, 0, uncertainty))
        return self.scores is not previous


@pytest.mark.parametrize(("uncertainty", "interval"), [(0, 4), (0.025, 3), (0.05, 2), (0.1, 1)])
def test_the_scoring_interval_follows_the_uncertainty(recogniser, uncertainty, interval):
    steps = Steps(recogniser.model)
    scored = [index for index in range(1, 13) if steps.is_scored(uncertainty)]
    assert scored == list(range(interval, 13, interval))


@pytest.mark.parametrize("step", [{"change_probability": 1.0}, {"start": 5}, {"closed": True}])
def test_a_speaker_change_or_a_segment_boundary_is_scored_at_once(recogniser, step):
    assert Steps(recogniser.model).is_scored(0, **step)


def test_scores_are_not_reused_after_the_clusters_change(recogniser):
    steps = Steps(recogniser.model)
    steps.memory.rebuild_tables()
    assert steps.is_scored(0)
