"""The probabilistic back end: LLRs for enrolled speakers, and between voiceprints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.protocol import Arrays, Backend, DiarizingBackend, EmbeddingGallery, Gallery
from spkstream.tracking import fusion
from spkstream.tracking.fusion import ScoreFusion, compute_contributions, compute_quality_measures
from spkstream.tracking.statistics import FRAME_COUNT, LOG_SNR, QUALITY_SIZE, StatisticsLayout

# The enrolled share a prior that levels off, so that fifty name no more guests than five.
MAX_MEMBER_PRIOR, HALF_PRIOR_SPEAKERS = 0.8, 1.5
VOICEPRINT_TERM_COUNT = 8
ADAPTED_PRIOR = 0.25
STEP_KINDS = "block", "speaker"
"""Each step of a room scores its latest block, and its segment so far, as rows in this order."""
SEGMENT = STEP_KINDS.index("speaker")


@dataclass(frozen=True, kw_only=True, eq=False)
class EnrolledSpeaker:
    id: str
    name: str
    speaker_models: Mapping[str, Arrays]
    """By the name of the backend."""
    speech_s: float
    ignored: bool = False


class VoiceprintTable(NamedTuple):
    """Voiceprints, prepared for comparison with any number of others."""

    voiceprints: FloatArray
    """(voiceprints, size), with each scorer's embedding scaled to unit length."""
    terms: FloatArray
    """(scorers, VOICEPRINT_TERM_COUNT, voiceprints). The first half is to be scaled by cosines."""


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def mix_adapted_llrs(enrolled_llrs: np.ndarray, adapted_llrs: np.ndarray) -> np.ndarray:
    """A member sounds either as enrolled, or as the room has learnt."""
    return np.logaddexp(
        enrolled_llrs + math.log(1 - ADAPTED_PRIOR), adapted_llrs + math.log(ADAPTED_PRIOR)
    )


def list_fusion_names(backends: Sequence[Backend]) -> list[str]:
    """Return the name that each backend's fusion weights and thresholds are filed under."""
    return [getattr(backend, "fusion_name", backend.name) for backend in backends]


def list_scorer_versions(backends: Sequence[Backend]) -> list[str]:
    """Return the name that what each backend has learnt is stored under."""
    return [f"{backend.name}.{backend.version}" for backend in backends]


def compute_log_prior(speaker_count: int) -> np.ndarray:
    member_prior = MAX_MEMBER_PRIOR / (speaker_count + HALF_PRIOR_SPEAKERS)
    return np.log([*[member_prior] * speaker_count, 1 - member_prior * speaker_count])


class ScoringModel:
    """Immutable, and shared by every room. In a posterior, the guest follows the last speaker."""

    def __init__(
        self,
        backends: Sequence[Backend],
        speakers: Sequence[EnrolledSpeaker],
        score_fusion: ScoreFusion,
        strictness: float = 0.0,
    ) -> None:
        self.speakers, self.strictness, count = speakers, strictness, len(speakers)
        built = {backend.name: _build_gallery(backend, speakers) for backend in backends}
        backends = [backend for backend in backends if built[backend.name] is not None]
        self.galleries = [gallery for gallery in built.values() if gallery is not None]
        self.scorer_names = [backend.name for backend in backends]
        self.embedding_galleries = {
            index: gallery
            for index, gallery in enumerate(self.galleries)
            if isinstance(gallery, EmbeddingGallery)
        }
        self.scorer_versions = list_scorer_versions(backends)
        self.fusion_names = list_fusion_names(backends)
        self.layout = StatisticsLayout(
            [getattr(gallery, "embedding_size", 0) for gallery in self.galleries], count
        )
        self.log_prior = compute_log_prior(count)
        feature_counts = [gallery.feature_count for gallery in self.embedding_galleries.values()]
        self.feature_count = max(feature_counts, default=0)
        term_count = fusion.BASE_TERM_COUNT + self.feature_count
        self.step_weights = np.array(
            [score_fusion.get_weights(kind, self.fusion_names, term_count) for kind in STEP_KINDS]
        )
        self._voiceprint_weights = score_fusion.get_weights(
            "voiceprint", self.fusion_names, VOICEPRINT_TERM_COUNT
        )
        self._short_enrolments = np.array([5 / (5 + s.speech_s) - 0.2 for s in speakers])
        self._other_speakers = (1 - np.eye(count, dtype=np.float32)) / max(1, count - 1)

    def create_features(self) -> FloatArray:
        """Return (scorers, `feature_count`, speakers) zeros, for `write_features` to fill."""
        shape = self.layout.scorer_count, self.feature_count, len(self.speakers)
        return np.zeros(shape, np.float32)

    def write_features(
        self, features: FloatArray, embeddings: Sequence[Mapping[int, FloatArray]]
    ) -> None:
        """Update each row of `features` from its unit `embeddings`, by the index of the scorer."""
        for scorer, gallery in self.embedding_galleries.items():
            if rows := [row for row, each in enumerate(embeddings) if scorer in each]:
                vectors = np.array([embeddings[row][scorer] for row in rows])
                features[rows, scorer, : gallery.feature_count] = gallery.compute_features(vectors)

    def compute_terms(
        self, statistics: FloatArray, features: FloatArray | None = None
    ) -> FloatArray:
        """Return (..., scorers, terms, speakers). Only with `features` may there be many rows."""
        layout, count = self.layout, len(self.speakers)
        if features is None:
            features = self.create_features()
            embeddings = {
                scorer: normalise_vectors(statistics[layout.embeddings[scorer]])
                for scorer in self.embedding_galleries
            }
            self.write_features(features[None], [embeddings])
        frame_counts = statistics[..., layout.frame_counts]
        shape = frame_counts.shape
        totals = statistics[..., layout.voiceprint_size :].reshape(*shape, count)
        scores = totals / (frame_counts[..., None] + 1e-9)
        terms = np.zeros((*shape, fusion.BASE_TERM_COUNT + self.feature_count, count), np.float32)
        terms[..., fusion.SCORE, :], terms[..., fusion.CONSTANT, :] = scores, 1
        terms[..., fusion.SHORT_ENROLMENT, :] = self._short_enrolments
        terms[..., fusion.BASE_TERM_COUNT :, :] = features
        if count > 1:
            ordered = np.sort(scores)
            second, best = ordered[..., -2:-1], ordered[..., -1:]
            terms[..., fusion.MAX_OTHER_SCORE, :] = np.where(scores == best, second, best)
            terms[..., fusion.MEAN_OTHER_SCORE, :] = scores @ self._other_speakers
        return terms

    def compute_contributions(self, statistics: FloatArray) -> FloatArray:
        """Return each scorer's part of each speaker's LLR against a guest, (scorers, speakers)."""
        measures = compute_quality_measures(self.layout, statistics)
        return compute_contributions(
            self.step_weights[SEGMENT], measures, self.compute_terms(statistics)
        )

    def compute_llrs(self, statistics: FloatArray) -> FloatArray:
        return self.compute_contributions(statistics).sum(axis=0)

    def compute_posterior(self, llrs: np.ndarray, strictness: float = 0.0) -> np.ndarray:
        """Return (..., speakers + 1) from (..., speakers). `strictness` favours the guest."""
        logits = np.empty((*llrs.shape[:-1], len(self.log_prior)))
        logits[..., :-1], logits[..., -1] = llrs, strictness
        return compute_softmax(logits + self.log_prior)

    def build_voiceprint_table(
        self, voiceprints: Sequence[FloatArray], row_count: int = 0
    ) -> VoiceprintTable:
        """It is padded to `row_count` with rows whose LLR is always 0."""
        layout, size = self.layout, self.layout.voiceprint_size
        sums = np.zeros((max(row_count, len(voiceprints)), size), np.float32)
        for row, voiceprint in enumerate(voiceprints):
            sums[row] = voiceprint[:size]
        snrs = np.tanh(sums[:, LOG_SNR] / (sums[:, FRAME_COUNT] + 1e-9) * 0.45)
        terms = np.zeros((layout.scorer_count, VOICEPRINT_TERM_COUNT, len(sums)), np.float32)
        for scorer, gallery in self.embedding_galleries.items():
            frame_counts = sums[:, QUALITY_SIZE + scorer]
            amounts = frame_counts / (frame_counts + fusion.HALF_SATURATION_FRAMES)
            factors = [np.ones(len(sums)), amounts, snrs]
            similarities = np.full(len(sums), gallery.household_similarity)
            terms[scorer] = np.array([*factors, amounts**2, *factors, similarities]) * (amounts > 0)
            part = layout.embeddings[scorer]
            sums[:, part] = normalise_vectors(sums[:, part])
        return VoiceprintTable(sums, terms)

    def compute_voiceprint_terms(
        self, statistics: FloatArray, table: VoiceprintTable
    ) -> FloatArray:
        """Return (..., scorers, VOICEPRINT_TERM_COUNT, voiceprints).

        Tables may be stacked on a first axis. `statistics` is then (tables, count, size).
        """
        terms = np.empty((*statistics.shape[:-1], *table.terms.shape[-3:]), np.float32)
        terms[:] = table.terms[:, None] if table.terms.ndim > 3 else table.terms
        for scorer in self.embedding_galleries:
            part = self.layout.embeddings[scorer]
            cosines = normalise_vectors(statistics[..., part]) @ table.voiceprints[..., part].mT
            terms[..., scorer, : VOICEPRINT_TERM_COUNT // 2, :] *= cosines[..., None, :]
        return terms

    def compare_voiceprints(
        self, statistics: FloatArray, table: VoiceprintTable, measures: FloatArray | None = None
    ) -> FloatArray:
        """Return the LLR that each voiceprint in `table` is the voice of `statistics`."""
        if measures is None:
            measures = compute_quality_measures(self.layout, statistics)
        terms = self.compute_voiceprint_terms(statistics, table)
        return compute_contributions(self._voiceprint_weights, measures, terms).sum(axis=-2)


def _build_gallery(backend: Backend, speakers: Sequence[EnrolledSpeaker]) -> Gallery | None:
    if speakers:
        return backend.build_gallery([speaker.speaker_models[backend.name] for speaker in speakers])
    return backend.build_empty_gallery() if isinstance(backend, DiarizingBackend) else None
