"""Searches for the decision thresholds, on held-back speakers.

Each is the most permissive one that keeps its errors within a budget.
"""

import logging
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spkstream.audio.framing import BLOCK_FRAMES
from spkstream.calibration.trials import Trial
from spkstream.nn.layers import Weights, step_gru
from spkstream.tracking import activity
from spkstream.tracking.activity import SpeakerProbabilities
from spkstream.tracking.decision import (
    MIN_POSTERIOR,
    STABLE_LEAD_BLOCKS,
    Thresholds,
    compute_confidence,
)
from spkstream.tracking.fusion import compute_contributions
from spkstream.tracking.model import compute_log_prior, compute_softmax
from spkstream.tracking.tracker import ADAPTATION_FRAMES, PRESENCE_FRAMES

if TYPE_CHECKING:  # it needs PyTorch
    from training.activity import Recording


class Budgets(NamedTuple):
    """Shares. The simulated households are harder than most real ones."""

    guest_clips_named: float
    guest_onsets_named: float
    """Of guests' turns, in their first `ONSET_BLOCKS`."""
    guest_turns_named: float
    """At their end."""
    wrong_names: float
    """Of published blocks, in `speakers`."""


MODEL_BUDGETS = Budgets(0.007, 0.03, 0.023, 0.018)
# The shipped frame encoder has heard some held-back speakers, which understates its live errors.
BUILT_IN_BUDGETS = Budgets(0.02, 0.018, 0.02, 0.01)
GUESTS_PRESENT, MEMBERS_PRESENT_AS_GUEST, GUESTS_ADAPTED = 0.0005, 0.005, 0.0003
MIN_MEASURED_SHARE = 0.02  # a smaller share of the trials is one or two pairs of voices
MIN_TURN_BLOCKS, ONSET_BLOCKS = 7, 4
POSTERIORS = (0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.88, 0.9, 0.92, 0.94, 0.96, 0.98)
RIVAL_WEIGHTS = (0.2, 0.4, 1)
log = logging.getLogger(__name__)


def _extrapolate_quantile(llrs: np.ndarray, share: float) -> float:
    """Return the LLR that `share` of guests exceed, from an exponential fit to their tail.

    The tail of calibrated LLRs falls at least as fast as exp(-LLR).
    """
    start = np.quantile(llrs, 1 - MIN_MEASURED_SHARE)
    scale = min(1, np.mean(llrs[llrs >= start] - start))
    return float(start + scale * np.log(MIN_MEASURED_SHARE / share))


def _search_trial_thresholds(
    trials: Sequence[Trial], weights: np.ndarray, budgets: Budgets
) -> dict[str, float]:
    """`weights` are the `speaker` weights for the scorers of `trials`."""
    rows = []
    for trial in (trial for trial in trials if trial.kind == "speaker"):
        llrs = compute_contributions(weights, trial.measures, trial.terms).sum(axis=0)
        posterior = compute_softmax(np.append(llrs, 0) + compute_log_prior(len(llrs)))
        flags = trial.label == len(llrs), trial.source == "clip"
        rows.append((llrs.max(), posterior[:-1].max(), trial.frame_count, *flags))
    llrs, posteriors, frame_counts, is_guest, is_clip = map(np.array, zip(*rows, strict=True))
    is_long, can_adapt = frame_counts >= PRESENCE_FRAMES, frame_counts >= ADAPTATION_FRAMES
    utterance = max(0.5, np.quantile(posteriors[is_guest & is_clip], 1 - budgets.guest_clips_named))
    presence = _extrapolate_quantile(llrs[is_guest & is_long], GUESTS_PRESENT)
    adaptation = _extrapolate_quantile(llrs[is_guest & can_adapt], GUESTS_ADAPTED)
    log.info(
        "members named in %.3f of clips, and present in %.3f of long turns",
        np.mean(posteriors[~is_guest & is_clip] >= utterance),
        np.mean(llrs[~is_guest & is_long] >= presence),
    )
    return {
        "utterance": utterance,
        "presence_llr": presence,
        "guest_presence_llr": np.quantile(llrs[~is_guest & is_long], MEMBERS_PRESENT_AS_GUEST),
        "adaptation_llr": max(presence, adaptation),
    }


def replay_recording(weights: Weights, recording: "Recording") -> SpeakerProbabilities:
    features = (part.astype(np.float32) for part in recording[:2])
    encoded = activity.encode_features(weights, *features)
    states = [np.zeros_like(encoded[0])]
    for inputs in encoded:
        states.append(step_gru(weights, states[-1], inputs))
    return activity.convert_logits(activity.compute_logits(weights, np.array(states[1:]), encoded))


def decide_names(
    posteriors: np.ndarray, is_onset: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """`DecisionPolicy.decide_live_speaker` for each row of (name, hold, rival_weight).

    `is_onset` marks the blocks after a pause. Returns (blocks, candidates) speaker indices, or -1.
    """
    names, holds, rival_weights = candidates.T
    highest, leaders = posteriors[:, :-1].max(axis=1), posteriors.argmax(axis=1)
    confidences = compute_confidence(highest[:, None], posteriors[:, -1:], rival_weights)
    is_new_lead = is_onset | (np.diff(leaders, prepend=-1) != 0)
    block_counts, decisions = np.zeros(len(candidates), int), []
    for block, confidence in enumerate(confidences):
        block_counts *= not is_new_lead[block]
        is_named = confidence >= np.where(block_counts >= STABLE_LEAD_BLOCKS, holds, names)
        block_counts = (block_counts + 1) * (highest[block] >= MIN_POSTERIOR)
        block_counts[is_named] = STABLE_LEAD_BLOCKS
        decisions.append(np.where(is_named, leaders[block], -1))
    return np.array(decisions, np.int8).reshape(-1, len(candidates))


def _search_live_thresholds(
    recordings: Sequence["Recording"], weights: Weights, budgets: Budgets
) -> dict[str, float]:
    grid = np.array(list(product(POSTERIORS, POSTERIORS, RIVAL_WEIGHTS)))
    candidates = grid[grid[:, 0] >= grid[:, 1]]
    correct, correct_endings, wrong, onsets, endings, replays = [], [], [], [], [], []
    for recording in recordings:
        posteriors, activities = replay_recording(weights, recording)
        published = recording.is_published
        is_onset = np.diff(recording.frames[published], prepend=-np.inf) > BLOCK_FRAMES
        names = decide_names(posteriors[published], is_onset, candidates)
        active, nearby = recording.activity_labels[published], recording.nearby_labels[published]
        correct.append((names >= 0) & np.take_along_axis(active, names, 1))
        wrong.append((names >= 0) & ~np.take_along_axis(nearby, names, 1))
        turns, labels = recording.turn_indices[published], recording.main_labels[published]
        for turn in set(turns.tolist()) - {-1}:
            turn_names, label = names[turns == turn], labels[turns == turn][-1]
            if len(turn_names) < MIN_TURN_BLOCKS:
                continue
            if label == active.shape[1] - 1:
                onsets.append((turn_names[:ONSET_BLOCKS] >= 0).any(axis=0))
                endings.append(turn_names[-1] >= 0)
            else:
                correct_endings.append(turn_names[-1] == label)
        replays.append((names, activities[published, :-1], nearby[:, :-1]))
    rates = np.array([np.vstack(rows).mean(axis=0) for rows in (onsets, endings, wrong)])
    limits = budgets.guest_onsets_named, budgets.guest_turns_named, budgets.wrong_names
    excess = (rates / np.array(limits)[:, None]).max(axis=0)
    gains = sum(np.vstack(rows).mean(axis=0) for rows in (correct, correct_endings))
    best = int(np.argmax(gains - 10 * np.maximum(excess, 1)))
    log.info("guests' onsets and turns named, and wrong main names: %s", rates[:, best].round(4))
    name, hold, rival_weight = candidates[best]
    # The highest threshold at which a member who is not speaking is listed; 1 for the main name.
    false_activities = []
    for names, activities, nearby in replays:
        is_main = names[:, best, None] == np.arange(nearby.shape[1])
        false_activities.append((np.maximum(activities, is_main) * ~nearby).max(axis=1))
    threshold = np.quantile(np.concatenate(false_activities), 1 - budgets.wrong_names)
    threshold = max(float(threshold), MIN_POSTERIOR)
    return {"name": name, "hold": hold, "rival_weight": rival_weight, "activity": threshold}


def search_thresholds(
    trials: Sequence[Trial],
    speaker_weights: np.ndarray,
    recordings: Sequence["Recording"],
    activity_weights: Weights,
    budgets: Budgets,
) -> Thresholds:
    thresholds = Thresholds(
        **_search_trial_thresholds(trials, speaker_weights, budgets),
        **_search_live_thresholds(recordings, activity_weights, budgets),
    )
    log.info("%s", {name: round(float(value), 3) for name, value in thresholds._asdict().items()})
    return thresholds
