"""Simulates a language, an age or a device that some speakers share, as an offset to embeddings.

The cohort covers every domain of the training data. Fitted on that alone, the fusion would rely on
the cohort to discount what a guest shares with a member, and be overconfident in any other domain.
"""

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.calibration.households import Scene
from spkstream.calibration.noise import Generator
from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.cohort import NEIGHBOUR_COUNT, CohortGallery, compute_top_means
from spkstream.scorers.embedding.scorer import CalibratedGallery
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import NARROWBAND

SPEAKER_SHARE_RANGE, OFFSET_NORM_RANGE, SCORER_GAIN_RANGE = (0.3, 1.0), (0.2, 0.8), (0.7, 1.4)
COHORT_DOMAIN_SHARE = 0.5
CANDIDATE_CENTRE_COUNT, MIXED_VOICE_COUNT = 12, 20
HALF_OFFSET_FRAMES = 40  # the embedding of a short segment is mostly noise


def _draw_cohort_direction(rng: Generator, cohort: FloatArray) -> FloatArray:
    """Towards a dense part of the cohort, such as its children: few held-back voices lie there."""
    cosines = rng.choice(cohort, CANDIDATE_CENTRE_COUNT) @ cohort.T
    densest = cosines[compute_top_means(cosines)[:, 1].argmax()]
    return normalise_vectors(cohort[np.argsort(densest)[-NEIGHBOUR_COUNT:]].mean(axis=0))


def _draw_novel_direction(rng: Generator, cohort: FloatArray) -> FloatArray:
    """Half isotropic, and half along the axes on which voices differ."""
    mixture = rng.normal(size=MIXED_VOICE_COUNT) @ rng.choice(cohort, MIXED_VOICE_COUNT)
    parts = normalise_vectors(np.array([mixture, rng.normal(size=len(mixture))], np.float32))
    return normalise_vectors(parts.sum(axis=0))


class DomainShift:
    """Shifts a random subset of a scene's speakers. It modifies the galleries of `model`."""

    def __init__(self, rng: Generator, scene: Scene, model: ScoringModel) -> None:
        self.model, share = model, rng.uniform(*SPEAKER_SHARE_RANGE)
        is_member_shifted = rng.random(len(scene.members)) < share
        self.is_shifted = [
            bool(is_member_shifted[label] if label < len(scene.members) else rng.random() < share)
            for label in scene.labels
        ]
        """For each of `scene.speech`."""
        norm, is_in_cohort = rng.uniform(*OFFSET_NORM_RANGE), rng.random() < COHORT_DOMAIN_SHARE
        draw_direction = _draw_cohort_direction if is_in_cohort else _draw_novel_direction
        self._offsets: dict[int, FloatArray] = {}
        for scorer, gallery in enumerate(model.galleries):
            if isinstance(gallery, CohortGallery):
                gain = norm * rng.uniform(*SCORER_GAIN_RANGE)
                offset = self._offsets[scorer] = gain * draw_direction(rng, gallery.cohort)
                views = gallery.views + is_member_shifted[:, None] * offset
                gallery.set_views(normalise_vectors(views))

    def shift_statistics(self, statistics: FloatArray, speech_index: int) -> FloatArray:
        """Return one segment's `statistics` as `model` scores them."""
        layout, shifted = self.model.layout, statistics.copy()
        for scorer, offset in self._offsets.items():
            part, gallery = layout.embeddings[scorer], self.model.galleries[scorer]
            if not (frame_count := float(statistics[layout.frame_counts][scorer])):
                continue
            embedding = normalise_vectors(statistics[part])
            if self.is_shifted[speech_index]:
                gain = (frame_count / (frame_count + HALF_OFFSET_FRAMES)) ** 0.5
                embedding = normalise_vectors(embedding + gain * offset)
            shifted[part] = embedding * frame_count
            if isinstance(gallery, CalibratedGallery):
                is_narrowband = bool(statistics[NARROWBAND] > 0)
                result = gallery.score_embedding(embedding, is_narrowband, round(frame_count))
                layout.write_scores(shifted, scorer, result, frame_count)
        return shifted
