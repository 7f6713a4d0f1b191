"""Error rates, the confusion matrix, the DET curve and calibration."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spkstream.evaluation.trials import Trial
from spkstream.events import GUEST

NO_ANSWER = "none"  # a reserved name, so no speaker has it
BIN_COUNT = 10


def _compute_percent(flags: Sequence[bool]) -> float | None:
    return 100 * sum(flags) / len(flags) if flags else None


def compute_error_rates(trials: Sequence[Trial]) -> dict[str, float | None]:
    """Return each rate in percent, or None if there is no trial of its kind."""
    members = [(t.reference, t.answer.speaker) for t in trials if t.reference != GUEST]
    guests = [t.answer.speaker for t in trials if t.reference == GUEST]
    flags = {
        "members_missed": [answer != reference for reference, answer in members],
        "members_misnamed": [
            answer not in (reference, GUEST, None) for reference, answer in members
        ],
        "guests_named": [answer not in (GUEST, None) for answer in guests],
        "guests_called_guest": [answer == GUEST for answer in guests],
    }
    return {name: _compute_percent(values) for name, values in flags.items()}


def count_confusions(trials: Sequence[Trial], names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return the number of trials by reference, then by answer. `names` are the enrolled ones."""
    counts = Counter((trial.reference, trial.answer.speaker or NO_ANSWER) for trial in trials)
    references = {trial.reference for trial in trials}
    return {
        reference: {answer: counts[reference, answer] for answer in (*names, GUEST, NO_ANSWER)}
        for reference in (*names, GUEST)
        if reference in references
    }


def compute_det_curve(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Return (thresholds,) false alarm and miss rates from 0 to 1, over every trial and name."""
    pairs = [
        (probability, name == trial.reference)
        for trial in trials
        for name, probability in trial.answer.posteriors.items()
        if name != GUEST
    ]
    scores, is_target = np.array(pairs).reshape(-1, 2).T
    targets, nontargets = np.sort(scores[is_target == 1]), np.sort(scores[is_target == 0])
    thresholds = np.append(np.unique(scores), np.inf)
    false_alarm_rates = 1 - np.searchsorted(nontargets, thresholds) / max(1, len(nontargets))
    return false_alarm_rates, np.searchsorted(targets, thresholds) / max(1, len(targets))


def compute_reliability(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bin the highest posteriors, and return each non-empty bin's mean, accuracy and count."""
    answered = [(t.reference, t.answer.posteriors) for t in trials if t.answer.posteriors]
    confidences = np.array([max(posteriors.values()) for _, posteriors in answered])
    correct = np.array([posteriors[reference] for reference, posteriors in answered]) == confidences
    bins = np.minimum((confidences * BIN_COUNT).astype(int), BIN_COUNT - 1)
    counts = np.bincount(bins)
    used = counts > 0
    means, accuracies = (np.bincount(bins, x)[used] / counts[used] for x in (confidences, correct))
    return means, accuracies, counts[used]


def compute_calibration_error(trials: Sequence[Trial]) -> float:
    """Return the expected calibration error of the highest posterior, from 0 to 1."""
    means, accuracies, counts = compute_reliability(trials)
    return float(np.abs(means - accuracies) @ counts / max(1, counts.sum()))
