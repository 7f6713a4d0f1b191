"""What the scorers and the clusters say about each speaker, for any number of rooms at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.batching import BatchCall, Task, split_fields, stack_fields
from spkstream.tracking.clustering import MAX_LLR, NEW_VOICE, ClusterMemory, assign_segment
from spkstream.tracking.fusion import compute_contributions, compute_quality_measures
from spkstream.tracking.model import SEGMENT, ScoringModel, VoiceprintTable, mix_adapted_llrs

SPEAKER_FEATURE_COUNT = 15
_PROBABILITY_FLOOR = 1e-4


class SpeakerDescription(NamedTuple):
    features: FloatArray
    """(speakers + 1, SPEAKER_FEATURE_COUNT)"""
    posterior: np.ndarray
    """Of the segment, as the clusters give it."""
    assignment: np.ndarray
    """Of the segment: see `assign_segment`."""
    measures: FloatArray
    """Of the segment: see `compute_quality_measures`."""


class SpeakerDescriber:
    def __init__(self, model: ScoringModel, memory: ClusterMemory) -> None:
        self._model, self._memory = model, memory
        # Of each scorer's latest embedding. One from an earlier segment is weighted by zero.
        self._gallery_features = model.create_features()

    def describe_step(
        self,
        statistics: Sequence[FloatArray],
        new_embeddings: Mapping[int, FloatArray],
        change_probability: float,
    ) -> Task[SpeakerDescription]:
        """`statistics` are in the order of `STEP_KINDS`."""
        model, memory = self._model, self._memory
        previous = memory.previous.posterior if memory.previous else 0 * memory.speech_shares
        arrays = (
            np.array(statistics),
            self._gallery_features,
            np.array([memory.priors, memory.compute_priors(change_probability)]),
            np.array([memory.familiarities, previous, memory.speech_shares]),
            memory.memberships,
            *memory.table,
        )
        inputs, shape = _Inputs(model, new_embeddings, arrays), (model, len(memory.priors))
        self._gallery_features, *fields = yield BatchCall(_describe_batch, inputs, shape)
        return SpeakerDescription(*fields)


class _Inputs(NamedTuple):
    model: ScoringModel
    new_embeddings: Mapping[int, FloatArray]
    arrays: Sequence[np.ndarray]


def _describe_batch(inputs: Sequence[_Inputs]) -> list[tuple[np.ndarray, ...]]:
    """Arrays start with the axis of the rooms, and most continue with that of `STEP_KINDS`."""
    model, fields = inputs[0].model, stack_fields([each.arrays for each in inputs])
    statistics, gallery_features, priors, history, memberships, *table = fields
    gallery_features = gallery_features.copy()
    model.write_features(gallery_features, [each.new_embeddings for each in inputs])
    identities, masses, prototypes, adapted = (memberships[:, index] for index in range(4))
    measures = compute_quality_measures(model.layout, statistics)
    terms = model.compute_terms(statistics, gallery_features[:, None])
    llrs = compute_contributions(model.step_weights, measures, terms).sum(axis=-2)
    row_llrs = model.compare_voiceprints(statistics, VoiceprintTable(*table), measures).astype(
        float
    )
    adapted_llrs = mix_adapted_llrs(llrs, row_llrs @ adapted[..., :-1])
    llrs = np.where(adapted[:, None, :, :-1].any(axis=2), adapted_llrs, llrs)
    enrolled, assignments = model.compute_posterior(llrs), assign_segment(priors, row_llrs)
    clustered = assignments @ identities + assignments[..., NEW_VOICE, None] * enrolled

    probabilities = np.concatenate([enrolled, clustered, history], axis=1)
    odds = (probabilities + _PROBABILITY_FLOOR) / (1 + _PROBABILITY_FLOOR - probabilities)
    matched_masses = np.exp(np.minimum(row_llrs, MAX_LLR)) @ masses
    features = np.zeros((len(inputs), SPEAKER_FEATURE_COUNT, enrolled.shape[-1]), np.float32)
    features[:, :7] = np.log(odds)
    features[:, 7:9, :-1] = llrs
    features[:, 9:11] = np.log((matched_masses + 0.2) / (masses.sum(axis=1, keepdims=True) + 0.2))
    features[:, 11:13] = row_llrs @ prototypes
    features[:, 13], features[:, 14, -1] = 4 * history[:, 0], 4
    segment_fields = clustered[:, SEGMENT], assignments[:, SEGMENT], measures[:, SEGMENT]
    return split_fields(gallery_features, np.arcsinh(features.mT * 0.4), *segment_fields)
