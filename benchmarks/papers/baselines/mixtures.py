"""Gaussian mixtures: one for each speaker, or one for all that is adapted to each."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from spkstream.scorers.codebook import select_evenly

RELEVANCE = 16
TOP_COMPONENTS = 5
MAX_FRAMES = 50_000


def _train_mixture(frames: np.ndarray, component_count: int) -> GaussianMixture:
    mixture = GaussianMixture(
        component_count,
        covariance_type="diag",
        reg_covar=1e-3,
        max_iter=15,
        init_params="random_from_data",
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.fit(frames[select_evenly(len(frames), MAX_FRAMES)])


class SpeakerMixtures:
    def __init__(self, speakers: Sequence[np.ndarray], component_count: int = 32) -> None:
        self._mixtures = [_train_mixture(frames, component_count) for frames in speakers]

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return np.array([mixture.score(frames) for mixture in self._mixtures])


class AdaptedMixtures:
    """GMM-UBM: the speakers are pooled, then each one's means are a MAP estimate."""

    def __init__(self, speakers: Sequence[np.ndarray], component_count: int = 512) -> None:
        self.universal = _train_mixture(np.concatenate(speakers), component_count)
        self.means = np.stack([self._adapt_means(frames) for frames in speakers], axis=1)

    def _adapt_means(self, frames: np.ndarray) -> np.ndarray:
        responsibilities = self.universal.predict_proba(frames)
        sums = responsibilities.T @ frames + RELEVANCE * self.universal.means_
        return sums / (responsibilities.sum(axis=0)[:, None] + RELEVANCE)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Mean log likelihoods but for a constant, over each frame's likeliest components."""
        universal, precisions = self.universal, self.universal.precisions_
        top = np.argpartition(-universal.predict_proba(frames), TOP_COMPONENTS - 1)
        top = top[:, :TOP_COMPONENTS]
        distances = np.square(frames[:, None, None] - self.means[top]) @ precisions[top][..., None]
        log_constants = np.log(universal.weights_) + np.log(precisions).sum(axis=1) / 2
        return logsumexp(log_constants[top][..., None] - distances[..., 0] / 2, axis=1).mean(axis=0)
