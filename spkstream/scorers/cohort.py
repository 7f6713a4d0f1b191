"""Compares an embedding with enrolled speakers, with background speakers, and with the household.

A device, room or language that a guest shares with an enrolment raises their cosine. It raises the
cosines with the cohort's nearest speakers and with the other enrolments too, so the fusion can
subtract it. What raises both, such as an age, is to be subtracted only once, so their products are
features too. The last features are the parts of the cosines that lie along `channel_axes`.
"""

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.nn.layers import multiply_matrices

NEAREST_COUNT, NEIGHBOUR_COUNT = 10, 60
_TOP_COUNTS = np.array([NEAREST_COUNT, NEIGHBOUR_COUNT])
_RANKS = np.arange(NEIGHBOUR_COUNT, 0, -1)[:, None]
_TOP_WEIGHTS = ((_RANKS <= _TOP_COUNTS) / _TOP_COUNTS).astype(np.float32)


def compute_top_means(cosines: FloatArray) -> FloatArray:
    """Return (..., 2): the means of the highest `NEAREST_COUNT` and `NEIGHBOUR_COUNT` cosines."""
    highest = np.sort(cosines, axis=-1)[..., -NEIGHBOUR_COUNT:]
    return highest.dot(_TOP_WEIGHTS[-highest.shape[-1] :])


class CohortGallery:
    """The features of an `EmbeddingGallery`.

    Args:
        views: (views, speakers, size) unit embeddings of each enrolment under several conditions.
            The first view is the main one.
        cohort: (background speakers, size) unit embeddings.
        constants: (count, speakers) further features that depend only on the enrolment.
        channel_axes: (count, axes, size) for the first `count` views: orthonormal axes along
            which a room or a device moves a voice away from that view.
    """

    def __init__(
        self,
        views: FloatArray,
        cohort: FloatArray,
        constants: FloatArray | None = None,
        channel_axes: FloatArray | None = None,
    ) -> None:
        no_axes = np.zeros((0, 0, views.shape[-1]), np.float32)
        self._channel_axes = no_axes if channel_axes is None else channel_axes
        self.cohort, self._further_constants = cohort, () if constants is None else constants
        self.set_views(views)

    def set_views(self, views: FloatArray) -> None:
        _, self.speaker_count, self.embedding_size = views.shape
        self.views, cohort, main = views, self.cohort, views[0]
        cohort_cosines = views @ cohort.T
        self.nearest_means, neighbour_means = np.moveaxis(compute_top_means(cohort_cosines), -1, 0)
        neighbours = cohort[np.argsort(cohort_cosines[0])[:, -NEIGHBOUR_COUNT:]].mean(axis=1)
        others = (main.sum(axis=0) - main) / max(1, self.speaker_count - 1)
        similarities = (main * others).sum(axis=1)
        self.household_similarity = float(similarities.sum()) / max(1, self.speaker_count)
        axes = self._channel_axes
        channel_parts = views[: len(axes)] @ axes.mT @ axes
        self._references = np.concatenate(
            [views, [neighbours, others], channel_parts], dtype=np.float32
        )
        self._constants = np.vstack(
            [
                self.nearest_means,
                neighbour_means[0],
                similarities,
                (views[1:] * main).sum(axis=-1),
                *self._further_constants,
                neighbour_means[0] * similarities,
            ]
        )
        self.feature_count = len(self._references) + 3 + len(self._constants)

    def compute_features(self, embeddings: FloatArray) -> FloatArray:
        """Stored calibrations have a weight for each index, so a new feature goes last."""
        features = np.empty((len(embeddings), self.feature_count, self.speaker_count), np.float32)
        count = len(self.views) + 2
        end = self.feature_count - len(self._channel_axes)
        products = np.matvec(self._references, embeddings[:, None])
        features[:, :count], features[:, end:] = products[:, :count], products[:, count:]
        cosines = multiply_matrices(embeddings, self.cohort.T)
        features[:, count : count + 2] = compute_top_means(cosines)[..., None]
        features[:, count + 2 : end - 1] = self._constants
        features[:, end - 1] = features[:, count - 2] * features[:, count - 1]
        return features
