"""Fuzzy vector quantisation: a fuzzy c-means codebook for each speaker."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import euclidean_distances

CODEWORD_COUNT = 32
FUZZINESS = 1.15  # in so many dimensions the usual 2 draws the codewords together
ITERATION_COUNT = 20


def _compute_memberships(frames: np.ndarray, codebook: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Memberships to the power of `FUZZINESS`, and squared distances."""
    distances = euclidean_distances(frames, codebook, squared=True) + 1e-9
    inverse_distances = distances ** (-1 / (FUZZINESS - 1))
    return (
        inverse_distances / inverse_distances.sum(axis=1, keepdims=True)
    ) ** FUZZINESS, distances


def _train_codebook(frames: np.ndarray) -> np.ndarray:
    codebook = kmeans_plusplus(frames, CODEWORD_COUNT, random_state=0)[0]
    for _ in range(ITERATION_COUNT):
        weights = _compute_memberships(frames, codebook)[0]
        codebook = weights.T @ frames / weights.sum(axis=0)[:, None]
    return codebook


class FuzzyCodebooks:
    def __init__(self, speakers: Sequence[np.ndarray]) -> None:
        self._codebooks = [_train_codebook(frames) for frames in speakers]

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Minus the cost that c-means minimises."""
        fits = (_compute_memberships(frames, codebook) for codebook in self._codebooks)
        return np.array([-(weights * distances).sum() for weights, distances in fits])
