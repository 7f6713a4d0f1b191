import numpy as np
import pytest

from spkstream.nn.layers import normalise_vectors
from spkstream.scorers.cohort import CohortGallery


def draw_embeddings(rng, *shape, offset=0):
    return normalise_vectors(rng.normal(size=(*shape, 64)).astype(np.float32) + offset)


@pytest.mark.parametrize(("shared_scale", "expected"), [(0, 0), (1, 0.5)])
def test_household_similarity_measures_a_shared_channel(shared_scale, expected):
    rng = np.random.default_rng(0)
    channel = shared_scale * np.sign(rng.normal(size=64))
    gallery = CohortGallery(draw_embeddings(rng, 2, 20, offset=channel), draw_embeddings(rng, 100))
    assert gallery.household_similarity == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("speaker_count", [0, 1, 50])
def test_features_are_finite_for_any_number_of_speakers(speaker_count):
    rng = np.random.default_rng(0)
    views = draw_embeddings(rng, 2, speaker_count)
    gallery, embedding = CohortGallery(views, draw_embeddings(rng, 30)), draw_embeddings(rng)
    (features,) = gallery.compute_features(embedding[None])
    assert features.shape == (gallery.feature_count, speaker_count)
    assert np.isfinite(features).all()
    np.testing.assert_allclose(features[:2], views @ embedding, atol=1e-6)


def test_channel_features_are_the_cosines_along_each_views_axes_and_come_last():
    rng = np.random.default_rng(0)
    views, cohort = draw_embeddings(rng, 3, 4), draw_embeddings(rng, 100)
    embeddings, axes = draw_embeddings(rng, 5), np.eye(64, dtype=np.float32)[:4].reshape(2, 2, 64)
    features = CohortGallery(views, cohort, channel_axes=axes).compute_features(embeddings)
    np.testing.assert_allclose(
        features[:, :-2], CohortGallery(views, cohort).compute_features(embeddings), atol=1e-6
    )
    np.testing.assert_allclose(features[:, -2], embeddings[:, :2] @ views[0, :, :2].T, atol=1e-6)
    np.testing.assert_allclose(features[:, -1], embeddings[:, 2:4] @ views[1, :, 2:4].T, atol=1e-6)
