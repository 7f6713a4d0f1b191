"""Clustering for enrolment. Importing scikit-learn's would add 90 MB to a running daemon."""

import numpy as np

from spkstream.audio.framing import FloatArray

KMEANS_ITERATIONS = 6


def select_evenly(count: int, max_count: int) -> np.ndarray:
    """Return `min(count, max_count)` evenly spaced indices in `range(count)`."""
    selected_count = min(count, max_count)
    return (2 * np.arange(selected_count) + 1) * count // (2 * max(1, selected_count))


def cluster_kmeans(points: FloatArray, max_clusters: int) -> list[np.ndarray]:
    """Return the row indices of each non-empty cluster of (count, dimensions) `points`.

    The result is deterministic. With at most `max_clusters` points, each is its own cluster.
    """
    labels = np.arange(len(points))
    if len(points) > max_clusters:
        centres = points[select_evenly(len(points), max_clusters)]
        for _ in range(KMEANS_ITERATIONS):
            labels = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
            membership = (np.unique(labels)[:, None] == labels).astype(np.float32)
            centres = membership @ points / membership.sum(axis=1, keepdims=True)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
