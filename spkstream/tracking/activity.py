"""The activity network: target-speaker voice activity detection on calibrated scores.

One small recurrent network is shared by all speakers and the guest, so it serves any number of
them. It reads only LLRs and audio measures, so it serves any mix of scorers.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.batching import BatchCall, Task, split_fields, stack_fields
from spkstream.nn.layers import Array, Weights, apply_dense, apply_relu, get_gru_shapes, step_gru
from spkstream.nn.weights import load_weights
from spkstream.segmentation.segmenter import compute_sigmoid
from spkstream.tracking.model import compute_softmax
from spkstream.tracking.observation import SHARED_FEATURE_COUNT, Observation
from spkstream.tracking.speaker_features import SPEAKER_FEATURE_COUNT

HIDDEN_SIZE = 48
OVERLAP_WEIGHT = 0.1
SHAPES = {
    "speaker": (SPEAKER_FEATURE_COUNT, HIDDEN_SIZE),
    "shared": (SHARED_FEATURE_COUNT, HIDDEN_SIZE),
    **dict.fromkeys(("input", "input_pool", "state", "state_pool"), (HIDDEN_SIZE, HIDDEN_SIZE)),
    **get_gru_shapes(HIDDEN_SIZE, HIDDEN_SIZE),
    "output": (HIDDEN_SIZE, 2),
}


class SpeakerProbabilities(NamedTuple):
    """Each is (speakers + 1,), with the guest last."""

    posterior: np.ndarray
    """Of the main speaker."""
    activity: np.ndarray


def _mix_speakers(weights: Weights, layer: str, inputs: Array, xp: Any) -> Array:
    """Each speaker's row also sees the maximum over all speakers."""
    pooled = xp.amax(inputs, -2)[..., None, :] @ weights[layer + "_pool"]
    return apply_relu(apply_dense(weights, layer, inputs) + pooled)


def encode_features(weights: Weights, speakers: Array, shared: Array, xp: Any = np) -> Array:
    """(..., speakers + 1, features) and (..., features) to (..., speakers + 1, HIDDEN_SIZE)."""
    hidden = apply_dense(weights, "speaker", speakers) + (shared @ weights["shared"])[..., None, :]
    return _mix_speakers(weights, "input", apply_relu(hidden), xp)


def compute_logits(weights: Weights, states: Array, encoded: Array, xp: Any = np) -> Array:
    """Return (..., speakers + 1, 2): of being the main speaker, and of speaking."""
    return apply_dense(weights, "output", _mix_speakers(weights, "state", states + encoded, xp))


def convert_logits(logits: np.ndarray, strictness: Array = 0.0) -> SpeakerProbabilities:
    logits = logits.astype(np.float64)
    logits[..., :-1, :] -= strictness
    return SpeakerProbabilities(
        compute_softmax(logits[..., 0]), 0.5 + 0.5 * np.tanh(logits[..., 1] / 2)
    )


def _compute_uncertainty(logits: FloatArray) -> float:
    """Return the probability of another main speaker, plus a share of that of a second one."""
    *others, (highest, _) = sorted(logits.tolist())
    odds = sum([math.exp(main - highest) for main, _ in others])
    second = max([active for _, active in others], default=-math.inf)
    return odds / (1 + odds) + OVERLAP_WEIGHT * compute_sigmoid(second)


def _step_network(inputs: Sequence[Sequence[FloatArray]]) -> list[tuple[np.ndarray, ...]]:
    """From each room's features, state and strictness, to its state, logits and probabilities."""
    weights = load_weights("activity")
    speakers, shared, states, strictness = stack_fields(inputs)
    encoded = encode_features(weights, speakers, shared)
    rows = states.reshape(-1, HIDDEN_SIZE), encoded.reshape(-1, HIDDEN_SIZE)
    states = step_gru(weights, *rows).reshape(encoded.shape)
    logits = compute_logits(weights, states, encoded)
    return split_fields(states, logits, *convert_logits(logits, strictness))


class ActivityFilter:
    def __init__(self, speaker_count: int, strictness: float) -> None:
        self._strictness = np.full((1, 1), strictness)
        self._state = np.zeros((speaker_count + 1, HIDDEN_SIZE), np.float32)
        self.uncertainty = 1.0
        """Of the last step. It does not depend on `strictness`, so neither do the scores."""

    def update(self, observation: Observation) -> Task[SpeakerProbabilities]:
        features = observation.speaker_features, observation.shared_features
        inputs = *features, self._state, self._strictness
        call = BatchCall(_step_network, inputs, len(self._state))
        self._state, logits, posterior, activity = yield call
        self.uncertainty = _compute_uncertainty(logits)
        # A user's mark of a guest overrides the network.
        if share := observation.marked_probability:
            highest = activity.max()
            posterior, activity = (1 - share) * posterior, (1 - share) * activity
            posterior[-1] += share
            activity[-1] += share * highest
        return SpeakerProbabilities(posterior, activity)
