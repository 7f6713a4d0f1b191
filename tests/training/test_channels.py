import numpy as np

from harness.audio import make_white_noise, read_demo_voice
from spkstream.calibration.corpus import CleanSpeech, Corpus, Speaker
from spkstream.calibration.simulation import SceneSimulator
from spkstream.nn.weights import load_weights
from spkstream.scorers.embedding.backend import EmbeddingBackend
from training.channels import find_main_axes, fit_channel_axes


def test_a_constant_offset_is_the_first_axis_and_the_largest_variation_the_second():
    differences = np.random.default_rng(0).normal(size=(500, 8)) * [1, 1, 3, 1, 1, 1, 1, 1]
    differences[:, 5] += 5
    np.testing.assert_allclose(np.abs(find_main_axes(differences)), np.eye(8)[[5, 2]], atol=0.1)


def test_fitting_makes_orthonormal_axes_of_the_shapes_that_ship(network):
    speakers = [
        Speaker(name, "", [CleanSpeech.from_audio(read_demo_voice(name, 10))])
        for name in ("Ada", "Ben")
    ]
    simulator = SceneSimulator(Corpus(speakers), 0, [make_white_noise(10)])
    fitted = fit_channel_axes(simulator, EmbeddingBackend(network), 1)
    shipped = load_weights("channels")
    assert fitted.keys() == shipped.keys()
    for name, axes in fitted.items():
        assert axes.shape == shipped[name].shape
        np.testing.assert_allclose(axes @ axes.mT, [np.eye(2)] * 2, atol=1e-5)
