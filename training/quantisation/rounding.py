"""Error-compensating weight rounding (GPTQ: Frantar et al., 2023), safe for 16-bit pair sums."""

import numpy as np
from scipy.linalg import cholesky

from spkstream.audio.framing import FloatArray
from spkstream.scorers.network.int8_graph import MAX_WEIGHT

DAMPING = 0.01
"""Added to the covariance's diagonal, as a fraction of its mean."""


def measure_peaks(weight: FloatArray) -> FloatArray:
    """Return, for each output of `weight` (outputs, inputs, *kernel), what `MAX_WEIGHT` bounds."""
    pairs = weight.reshape(len(weight), weight.shape[1] // 2, 2, -1)
    return np.maximum(np.abs(pairs).max(axis=2), np.abs(pairs.sum(axis=2))).max(axis=(1, 2))


def round_weight(weight: FloatArray, covariance: np.ndarray) -> FloatArray:
    """Round `weight` to integers within `MAX_WEIGHT`, minimising the variance of the output error.

    Columns are rounded in order of falling input variance. Each one first absorbs the part of the
    earlier columns' errors that is correlated with its own input.

    Args:
        weight: (outputs, inputs, *kernel), in integer steps.
        covariance: Of the flattened input patches, (inputs * kernel size,) squared.
    """
    order = np.argsort(-np.diag(covariance), kind="stable")
    ranks = np.argsort(order)
    partner_ranks = ranks.reshape(weight.shape[1] // 2, 2, -1)[:, ::-1].ravel()[order]
    damped = covariance[np.ix_(order, order)]
    damped += DAMPING * np.diag(damped).mean() * np.eye(len(order))
    upper = cholesky(damped[::-1, ::-1], lower=True)[::-1, ::-1]  # damped = upper @ upper.T
    feedback = np.ascontiguousarray((upper / np.diag(upper)).T, np.float32)
    columns = weight.reshape(len(weight), -1).T[order]
    rounded, errors = np.zeros_like(columns), np.zeros_like(columns)
    for rank, column in enumerate(columns):
        partner = rounded[partner_ranks[rank]]  # 0 until it has been rounded
        target = np.rint(column + feedback[rank, :rank] @ errors[:rank])
        lowest, highest = -MAX_WEIGHT - np.minimum(partner, 0), MAX_WEIGHT - np.maximum(partner, 0)
        rounded[rank] = np.minimum(np.maximum(target, lowest), highest)
        errors[rank] = column - rounded[rank]
    return rounded[ranks].T.reshape(weight.shape)
