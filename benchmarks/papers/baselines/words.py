"""Text-dependent recognition by whole-word HMMs (Saeidi et al., section 3.3)."""

import copy
from collections.abc import Sequence

import numpy as np
from hmmlearn.hmm import GaussianHMM

STATE_COUNT = 10  # two a phoneme
SELF_LOOP_PROBABILITY = 0.8
RELEVANCE = 5
Tokens = Sequence[np.ndarray]
"""The (frames, features) array of each token of one word."""


def _fit_model(model: GaussianHMM, tokens: Tokens) -> GaussianHMM:
    return model.fit(np.concatenate(tokens), [len(token) for token in tokens])


def _train_word_model(tokens: Tokens) -> GaussianHMM:
    """Left to right with no skips, started from an even split of every token."""
    model = GaussianHMM(STATE_COUNT, n_iter=6, init_params="", params="mc")
    parts = zip(*(np.array_split(token, STATE_COUNT) for token in tokens), strict=True)
    states = [np.concatenate(part) for part in parts]
    model.startprob_ = np.eye(STATE_COUNT)[0]
    model.transmat_ = SELF_LOOP_PROBABILITY * np.eye(STATE_COUNT) + (
        1 - SELF_LOOP_PROBABILITY
    ) * np.eye(STATE_COUNT, k=1)
    model.transmat_[-1, -1] = 1
    model.means_ = np.array([frames.mean(axis=0) for frames in states])
    model.covars_ = np.array([frames.var(axis=0) for frames in states])
    return _fit_model(model, tokens)


def _adapt_means(shared: GaussianHMM, tokens: Tokens) -> np.ndarray:
    """Four more rounds, as in the paper. A few takes are too little for more than the means."""
    model = copy.deepcopy(shared)
    model.set_params(params="m", means_prior=shared.means_, means_weight=RELEVANCE)
    model.n_iter = 4
    return _fit_model(model, tokens).means_


def score_best_path(log_likelihoods: np.ndarray) -> np.ndarray:
    """Viterbi through a loop of words, from (frames, speakers, words, STATES), for each speaker.

    hmmlearn would try every pair of states for each speaker in turn, which is far slower.
    """
    log_self_loop, log_advance, log_word_prior = np.log(
        [SELF_LOOP_PROBABILITY, 1 - SELF_LOOP_PROBABILITY, 1 / log_likelihoods.shape[2]]
    )
    best = np.full(log_likelihoods.shape[1:], -np.inf)
    best[..., 0] = log_word_prior + log_likelihoods[0, ..., 0]
    for frame in log_likelihoods[1:]:
        entering = np.roll(best, 1, axis=-1)
        entering[..., 0] = best[..., -1].max(axis=-1, keepdims=True) + log_word_prior
        best = np.maximum(best + log_self_loop, entering + log_advance) + frame
    return best.max(axis=(1, 2))


class WordModels:
    def __init__(self, speakers: Sequence[Sequence[Tokens]]) -> None:
        """From the tokens of each word by each speaker."""
        self._shared = [
            _train_word_model([token for tokens in word for token in tokens])
            for word in zip(*speakers, strict=True)
        ]
        means = np.array([list(map(_adapt_means, self._shared, words)) for words in speakers])
        variances = np.array([model.covars_.diagonal(axis1=1, axis2=2) for model in self._shared])
        self._precisions, self._scaled_means = 1 / variances, means / variances
        self._offsets = (means * self._scaled_means + np.log(variances)).sum(axis=-1)

    def align_states(self, word: int, token: np.ndarray) -> np.ndarray:
        """The state of each frame."""
        return self._shared[word].predict(token)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        squares = np.tensordot(np.square(frames), self._precisions, (1, 2))[:, None]
        products = np.tensordot(frames, self._scaled_means, (1, 3))
        return score_best_path(products - (squares + self._offsets) / 2)
