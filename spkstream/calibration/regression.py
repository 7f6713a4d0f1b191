"""Fits fusion weights by multiclass logistic regression, with "none of them" as a class."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg, special

from spkstream.audio.framing import FloatArray
from spkstream.calibration.trials import Trial, mask_measures
from spkstream.scorers.codebook import select_evenly
from spkstream.tracking.fusion import PRODUCT_MEASURES, get_fit_key

KINDS = ("speaker", "block", "voiceprint")
RIDGE = 8.0  # against the summed loss, so that fewer trials give smaller weights
MAX_TRIALS, BATCH_ROWS = 50_000, 8000
MAX_ITERATIONS, TOLERANCE = 25, 1e-4
PRIOR_RANGE = (0.1, 0.9)
LONG_FRAMES, LONG_WEIGHT = 200, 4
log = logging.getLogger(__name__)


class _Batch:
    """Trials with the same number of candidates."""

    def __init__(self, trials: Sequence[Trial], scorers: list[int]) -> None:
        self.measures = np.array([trial.measures[scorers] for trial in trials])
        self.terms = np.array([trial.terms[scorers] for trial in trials])
        self.labels = np.array([trial.label for trial in trials])
        priors = np.clip([trial.other_prior for trial in trials], *PRIOR_RANGE)
        self.log_odds = np.log((1 - priors) / priors / self.terms.shape[-1])[:, None]

    def build_design(self, columns: np.ndarray | slice = slice(None)) -> FloatArray:
        """(trials, candidates, weights)"""
        products = np.einsum("nsm,nstk->nksmt", self.measures, self.terms)
        return products.reshape(*products.shape[:2], -1)[..., columns]

    def compute_log_posteriors(self, weights: np.ndarray) -> np.ndarray:
        gains = np.einsum("nsm,smt->nst", self.measures, weights.astype(np.float32))
        logits = np.einsum("nst,nstk->nk", gains, self.terms) + self.log_odds
        return special.log_softmax(np.pad(logits, ((0, 0), (0, 1))), axis=1)


def _split_batches(trials: Sequence[Trial], scorers: list[int]) -> Iterator[_Batch]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.terms.shape[-1]].append(trial)
    for count, group in groups.items():
        size = max(1, BATCH_ROWS // count)
        yield from (_Batch(group[i : i + size], scorers) for i in range(0, len(group), size))


def fit_weights(trials: Sequence[Trial], scorers: list[int]) -> tuple[FloatArray, float]:
    """Return (scorers, measures, terms) weights by Newton's method, and their mean log loss."""
    trials = [trials[index] for index in select_evenly(len(trials), MAX_TRIALS)]
    batches = list(_split_batches(trials, scorers))
    shape = len(scorers), batches[0].measures.shape[-1], batches[0].terms.shape[2]
    # The penalty follows each column's mean square, so one `RIDGE` suits all terms.
    squares = sum(np.square(b.build_design()).mean(axis=1).sum(axis=0) for b in batches)
    columns = np.flatnonzero(squares)
    penalties = 2 * RIDGE * np.asarray(squares, float)[columns] / len(trials)

    def compute_loss(flat: np.ndarray) -> float:
        posteriors = (batch.compute_log_posteriors(flat.reshape(shape)) for batch in batches)
        pairs = zip(posteriors, batches, strict=True)
        loss = -sum(np.take_along_axis(p, batch.labels[:, None], 1).sum() for p, batch in pairs)
        return float(loss + penalties @ flat[columns] ** 2 / 2) / len(trials)

    flat = np.zeros(np.prod(shape))
    loss = compute_loss(flat)
    for _ in range(MAX_ITERATIONS if len(columns) else 0):
        gradient, hessian = penalties * flat[columns], np.diag(penalties)
        for batch in batches:
            design = batch.build_design(columns)
            posteriors = np.exp(batch.compute_log_posteriors(flat.reshape(shape)))
            errors = posteriors - np.eye(posteriors.shape[1])[batch.labels]
            gradient += np.tensordot(errors[:, :-1].astype(np.float32), design)
            roots = np.sqrt(posteriors, dtype=np.float32)[..., None]
            means = (roots[:, :-1] ** 2 * design).sum(axis=1, keepdims=True)
            centred = np.concatenate([design - means, -means], axis=1) * roots
            rows = centred.reshape(-1, len(columns))
            hessian += rows.T @ rows
        step = np.zeros_like(flat)
        scales = np.diag(hessian) ** -0.5
        step[columns] = scales * linalg.solve(hessian * scales * scales[:, None], scales * gradient)
        while (new_loss := compute_loss(flat - step)) > loss + TOLERANCE:
            step /= 2
        flat, loss, improvement = flat - step, new_loss, loss - new_loss
        if improvement < TOLERANCE:
            break
    return flat.reshape(shape).astype(np.float32), loss


def _emphasise_long_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Presence and clusters rest on long speech, of which there are few trials.

    Beyond those, `PRODUCT_MEASURES` would extrapolate to high LLRs for guests.
    """
    long_trials = [trial for trial in trials if trial.frame_count > LONG_FRAMES]
    return mask_measures([*trials, *long_trials * (LONG_WEIGHT - 1)], PRODUCT_MEASURES)


def fit_mix(
    trials: Sequence[Trial], collected_names: Sequence[str], names: Sequence[str]
) -> dict[str, FloatArray]:
    """Fit the scorers `names` on trials of `collected_names`, for each kind that they inform."""
    scorers, fits = list(map(collected_names.index, sorted(names))), {}
    for kind in KINDS:
        if selected := [trial for trial in trials if trial.kind == kind]:
            if kind == "speaker":
                selected = _emphasise_long_trials(selected)
            weights, loss = fit_weights(selected, scorers)
            if weights.any():
                fits[get_fit_key(kind, names)] = weights
                log.info("%s: log loss %.4f on %d", get_fit_key(kind, names), loss, len(selected))
    return fits
