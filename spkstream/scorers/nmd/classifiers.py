"""From s-vectors to scores: the paper's four systems (Saeidi et al., section 3.5).

Each `train_*` function takes one (vectors, atoms) array of unit s-vectors for each class.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.scorers.nmd.deconvolution import normalise_rows

Classifier = Callable[[FloatArray], FloatArray]
"""Maps an (atoms,) s-vector of any scale to (classes,) scores: speakers, then any background."""

SUM_FLOOR = 0.05  # relative to the mean activation; bounds the score of an inactive speaker
VARIANCE_SHRINKAGE = 1.0  # most atoms are rarely active, so their own variance is unreliable
RIDGE = 0.01  # the paper's lambda 2, which it adds to a covariance
LASSO = 0.03  # relative to the smallest L1 weight that zeroes a direction
OPTIMAL_SCORING_ITERATIONS = 2


def build_sum_classifier(atom_counts: Sequence[int]) -> Classifier:
    """Score each class by the log of its atoms' mean activation, relative to that of all atoms."""
    offsets = np.cumsum([0, *atom_counts[:-1]])
    scales = (sum(atom_counts) / np.array(atom_counts)).astype(np.float32)

    def score_vector(vector: FloatArray) -> FloatArray:
        sums = np.add.reduceat(vector, offsets)
        return np.log(sums * scales / sum(sums.tolist()) + SUM_FLOOR, dtype=np.float32)

    return score_vector


def _compute_class_means(classes: Sequence[FloatArray]) -> FloatArray:
    return np.stack([vectors.mean(axis=0) for vectors in classes])


def train_dot_classifier(classes: Sequence[FloatArray]) -> Classifier:
    """Score by the cosine with each class mean."""
    means = normalise_rows(_compute_class_means(classes))
    return lambda vector: means @ normalise_rows(vector)


def train_plda_classifier(classes: Sequence[FloatArray]) -> Classifier:
    """PLDA with `len(classes) - 1` eigenvoices, one eigenchannel and a diagonal residual."""
    means = _compute_class_means(classes)
    centre = means.mean(axis=0)
    within = np.concatenate([vectors - mean for vectors, mean in zip(classes, means, strict=True)])
    variances = within.var(axis=0)
    scale = (variances + VARIANCE_SHRINKAGE * variances.mean() + 1e-12) ** -0.5
    within *= scale / len(within) ** 0.5
    eigenvalues, eigenvectors = np.linalg.eigh(within @ within.T)
    channel = normalise_rows(eigenvectors[:, -1] @ within)
    attenuation = 1 - (1 + eigenvalues[-1]) ** -0.5

    def whiten_vectors(vectors: FloatArray) -> FloatArray:
        scaled = (vectors - centre) * scale
        return scaled - attenuation * (scaled @ channel)[..., None] * channel

    whitened = whiten_vectors(means)
    _, singular_values, axes = np.linalg.svd(whitened / len(means) ** 0.5, full_matrices=False)
    between, axes = np.square(singular_values[:-1]), axes[:-1]
    counts = np.array([[len(vectors)] for vectors in classes], np.float32)
    posterior_variances = between / (1 + counts * between)
    expected, variance = whitened @ axes.T * counts * posterior_variances, 1 + posterior_variances
    # Log likelihoods grow with the number of atoms, so they are normalised.
    separation = np.square(expected).sum(axis=1).mean() + 1e-12

    def score_vector(vector: FloatArray) -> FloatArray:
        offsets = axes @ whiten_vectors(normalise_rows(vector)) - expected
        log_likelihoods = -(np.square(offsets) / variance + np.log(variance)).sum(axis=1) / 2
        return log_likelihoods / separation

    return score_vector


def fit_sparse_directions(classes: Sequence[FloatArray]) -> FloatArray:
    """Return (classes - 1, atoms), by optimal scoring with an elastic net (Clemmensen, 2011)."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import ElasticNet

    vectors = np.concatenate(classes)
    vectors = np.asfortranarray(vectors - vectors.mean(axis=0))
    counts = np.array([len(members) for members in classes])
    labels = np.repeat(np.eye(len(classes)) / np.sqrt(counts), counts, axis=0)
    # Orthonormal class scores, orthogonal to the trivial constant score.
    basis = np.linalg.qr(np.column_stack([np.sqrt(counts), np.eye(len(classes))[:, :-1]]))[0][:, 1:]
    contrasts = targets = (labels @ basis).astype(np.float32)
    lasso = LASSO * np.abs(vectors.T @ contrasts).max(axis=0).mean() / len(vectors)
    regression = ElasticNet(
        lasso + RIDGE,
        l1_ratio=lasso / (lasso + RIDGE),
        fit_intercept=False,
        warm_start=True,
        max_iter=100,
        tol=1e-2,
    )
    for _ in range(OPTIMAL_SCORING_ITERATIONS):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            directions = np.atleast_2d(regression.fit(vectors, targets).coef_)
        left, _, right = np.linalg.svd(contrasts.T @ vectors @ directions.T)
        targets = contrasts @ left @ right
    return directions


def train_sda_classifier(classes: Sequence[FloatArray]) -> Classifier:
    """Sparse discriminant analysis, then dot scoring against the projected class means."""
    directions, means = fit_sparse_directions(classes), _compute_class_means(classes)
    centre = means.mean(axis=0)
    weights = normalise_rows((means - centre) @ directions.T) @ directions
    weights /= ((means - centre) * weights).sum(axis=1).mean() + 1e-12
    return lambda vector: weights @ (normalise_rows(vector) - centre)
