"""Groups a recording's scored segments by voice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import BoolArray, FloatArray
from spkstream.pipeline.batch import ScoredSegment
from spkstream.tracking.clustering import MIN_CHANGE_PRIOR
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import FRAME_COUNT

BATCH_SIZE, MAX_CLUSTERS = 48, 100  # merging takes cubic time, so its input is bounded
MERGE_LLR, ROUND_COUNT = 1.0, 3
MIN_SPEAKER_FRAMES, MIN_SPEAKER_SHARE = 300, 0.2  # below both, the share being of the largest


class Clustering(NamedTuple):
    spans: np.ndarray
    """(segments, 2) in frames. They are sorted, and do not overlap."""
    labels: np.ndarray
    """(segments,)"""
    llrs: np.ndarray
    """(segments, clusters)"""
    voices: list[FloatArray]
    """The pooled statistics of each cluster."""


def cluster_segments(
    model: ScoringModel, results: Sequence[ScoredSegment], *, is_clean: BoolArray
) -> Clustering:
    """Label all `results`. A cluster pools those that are `is_clean`, if it has any."""
    statistics = np.array([result.statistics for result in results])
    seeds, voices = statistics[is_clean] if is_clean.any() else statistics, list[FloatArray]()
    for start in range(0, len(seeds), BATCH_SIZE):
        voices = _merge_clusters(model, [*voices, *seeds[start : start + BATCH_SIZE]])
    for _ in range(ROUND_COUNT):
        table = model.build_voiceprint_table(_drop_small_clusters(_merge_clusters(model, voices)))
        llrs = model.compare_voiceprints(statistics, table)
        labels = _decode_labels(llrs, [result.segment.change_probability for result in results])
        used, labels = np.unique(labels, return_inverse=True)
        masks = (labels == label for label in range(len(used)))
        voices = [statistics[m & is_clean if is_clean[m].any() else m].sum(axis=0) for m in masks]
    spans = np.array([result.segment.span for result in results])
    return Clustering(spans, labels, llrs[:, used], voices)


def _merge_clusters(model: ScoringModel, clusters: Sequence[FloatArray]) -> list[FloatArray]:
    """Agglomerative clustering, down to `MERGE_LLR` and to at most `MAX_CLUSTERS`."""
    clusters = list(clusters)
    while len(clusters) > 1:
        table = model.build_voiceprint_table(clusters)
        llrs = model.compare_voiceprints(np.array(clusters), table)
        llrs = (llrs + llrs.T) / 2
        np.fill_diagonal(llrs, -np.inf)
        if llrs.max() < MERGE_LLR and len(clusters) <= MAX_CLUSTERS:
            break
        first, second = sorted(divmod(int(llrs.argmax()), len(clusters)))
        clusters[first] = clusters[first] + clusters.pop(second)
    return clusters


def _drop_small_clusters(clusters: Sequence[FloatArray]) -> list[FloatArray]:
    largest = max(cluster[FRAME_COUNT] for cluster in clusters)
    min_frames = min(MIN_SPEAKER_FRAMES, MIN_SPEAKER_SHARE * largest)
    return [cluster for cluster in clusters if cluster[FRAME_COUNT] >= min_frames]


def _decode_labels(llrs: np.ndarray, change_probabilities: Sequence[float]) -> np.ndarray:
    """The Viterbi path through (segments, clusters) LLRs."""
    size = llrs.shape[1]
    scores, origins = np.zeros(size), []
    for row, probability in zip(llrs, change_probabilities, strict=True):
        change = max(probability, MIN_CHANGE_PRIOR)
        stay, switch = scores + np.log(1 - change + change / size), np.log(change / size)
        origins.append(np.where(stay >= scores.max() + switch, np.arange(size), scores.argmax()))
        scores = np.maximum(stay, scores.max() + switch) + row
    labels = [int(scores.argmax())]
    for origin in origins[:0:-1]:
        labels.append(int(origin[labels[-1]]))
    return np.array(labels[::-1])
