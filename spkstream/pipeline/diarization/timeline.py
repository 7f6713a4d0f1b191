"""From labelled segments to the speakers of each frame."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.pipeline.diarization.clustering import Clustering
from spkstream.pipeline.diarization.segmentation import (
    CLASS_COUNTS,
    CLASS_SPEAKERS,
    STEP_FRAMES,
    WINDOW_FRAMES,
    merge_windows,
)

MAX_LLR_GAP, LLR_WEIGHT, ACTIVITY_FLOOR = 6.0, 0.3, 0.05
RUNNER_UP_VOTES = 0.1  # for a frame's other likely clusters, where its label has 1
NEARBY_FRAMES, NEARBY_GAP_SHARE = np.array([-300, 300]), 0.7  # who just spoke may still speak
MAX_PAUSE_S, MIN_DURATION_S = 0.5, 0.3


class SpeakerSegment(NamedTuple):
    start: float
    end: float
    speaker: str
    """A member's name, or `guest-1` and so on, in order of appearance."""


def build_timeline(
    clustering: Clustering,
    names: Sequence[str],
    speaker_counts: np.ndarray,
    windows: Sequence[np.ndarray],
) -> list[SpeakerSegment]:
    """Give each frame its `speaker_counts` likeliest clusters, of those with any evidence.

    `names` has one for each cluster. `windows` are the segmentation model's, or empty.
    """
    starts, segments = range(0, len(speaker_counts), STEP_FRAMES), list[SpeakerSegment]()
    activities: Iterable[np.ndarray] = repeat(np.zeros(1))
    if windows:
        activities = merge_windows(_align_windows(clustering, windows))
    for start, activity in zip(starts, activities, strict=False):
        counts = speaker_counts[start : start + STEP_FRAMES]
        support = _spread_support(clustering, start, STEP_FRAMES)
        scores = np.log1p(activity / ACTIVITY_FLOOR) + LLR_WEIGHT * MAX_LLR_GAP * support
        scores = scores[: len(counts)]
        ranks = np.argsort(-scores, kind="stable").argsort()
        is_active = (ranks < counts[:, None]) & (scores > 0)
        labels, edges = np.diff(is_active.T, prepend=False, append=False).nonzero()
        times_s = ((start + edges) / FRAMES_PER_S).tolist()
        speakers = (names[label] for label in labels[::2])
        segments += map(SpeakerSegment, times_s[::2], times_s[1::2], speakers)
    return [s for s in _join_segments(sorted(segments)) if s.end - s.start >= MIN_DURATION_S]


def _spread_support(clustering: Clustering, start: int, frame_count: int) -> FloatArray:
    """Return (frame_count, clusters): 1 for a frame's label, and less as the LLR is lower."""
    spans, labels, llrs, _ = clustering
    support = np.zeros((frame_count, llrs.shape[1]), np.float32)
    first = np.searchsorted(spans[:, 1], start, "right")
    for index in range(first, np.searchsorted(spans[:, 0], start + frame_count)):
        gaps = (llrs[index, labels[index]] - llrs[index]).clip(0.1, MAX_LLR_GAP)
        nearby = slice(*np.searchsorted(spans[:, 0], spans[index, 0] + NEARBY_FRAMES))
        gaps[labels[nearby]] *= NEARBY_GAP_SHARE
        gaps[labels[index]] = 0
        support[slice(*(spans[index] - start).clip(0))] = 1 - gaps / MAX_LLR_GAP
    return support


def _align_windows(clustering: Clustering, windows: Iterable[np.ndarray]) -> Iterator[FloatArray]:
    """Match each window's speakers to distinct clusters. Yield (WINDOW_FRAMES, clusters)."""
    from scipy.optimize import linear_sum_assignment  # slow, and `evaluate` imports this module

    for index, probabilities in enumerate(windows):
        support = _spread_support(clustering, index * STEP_FRAMES, WINDOW_FRAMES)
        local = probabilities @ CLASS_SPEAKERS
        alone = probabilities @ (CLASS_SPEAKERS * CLASS_COUNTS[:, [1]])
        votes = alone.T @ (support == 1) + RUNNER_UP_VOTES * local.T @ support
        speakers, labels = linear_sum_assignment(votes, maximize=True)
        activity = np.zeros_like(support)
        activity[:, labels] = local[:, speakers] * (votes[speakers, labels] > 0)
        yield activity


def _join_segments(segments: Iterable[SpeakerSegment]) -> list[SpeakerSegment]:
    joined: list[SpeakerSegment] = []
    last_indices: dict[str, int] = {}
    for segment in segments:
        index = last_indices.get(segment.speaker)
        if index is not None and segment.start - joined[index].end < MAX_PAUSE_S:
            joined[index] = joined[index]._replace(end=max(segment.end, joined[index].end))
        else:
            last_indices[segment.speaker] = len(joined)
            joined.append(segment)
    return joined
