"""Calibrations and adaptation as versions 0.1 to 0.3 stored them."""

from pathlib import Path

import numpy as np
import pytest

from harness.audio import read_demo_voice
from spkstream import Recogniser, Room, Voice
from spkstream.nn.layers import normalise_vectors
from spkstream.runtime.files import write_atomically
from spkstream.scorers.catalogue import choose
from spkstream.voices import adaptation, arrays
from spkstream.voices.stored_calibration import read_score_fusion

STORED_ADAPTATION = Path(__file__).with_name("stored") / "adaptation"


@pytest.mark.parametrize("term_count", [6, 9])
def test_a_calibration_keeps_the_weights_of_its_score_constant_and_enrolment(term_count):
    stored = np.random.default_rng(0).normal(size=(1, 6, term_count)).astype(np.float32)
    weights = read_score_fusion({"embedding": stored}).get_weights("speaker", ["embedding"], 5)
    np.testing.assert_array_equal(weights[:, :6, [0, 3, 4]], stored[..., [0, -3, -2]])
    assert np.count_nonzero(weights) == 18


@pytest.mark.parametrize("release", ["v0.2", "v0.3"])
def test_adaptation_of_the_shipped_scorers_still_matches_its_own_voice(network, release):
    """Each file is what that release's `Room.adaptation()` gave for the demo's voices."""
    backends = choose(None, network)
    voices = [Voice.learn(name, [read_demo_voice(name, 8)], backends) for name in ("Ada", "Ben")]
    recogniser = Recogniser(backends, voices)
    room, model = Room(recogniser), recogniser.model
    paths = {name: STORED_ADAPTATION / release / f"{name}.npz" for name in recogniser.names}
    states = {name: arrays.load_arrays(path) for name, path in paths.items()}
    room.restore(states)
    for index, name in enumerate(recogniser.names):
        migrated = room.adaptation()[name]
        assert migrated["known_s"] == pytest.approx(states[name]["known_s"])
        for scorer, gallery in model.embedding_galleries.items():
            embedding = normalise_vectors(migrated[model.scorer_versions[scorer]][1:])
            cosines = gallery.views[0] @ embedding
            assert cosines[index] > max(0.6, np.delete(cosines, index).max() + 0.2)


def test_a_file_named_with_a_version_is_read_and_then_replaced(synthetic_installation):
    home = synthetic_installation.home
    voice_id = synthetic_installation.run_json("speakers")[0]["id"]
    path = home.adaptation / voice_id / "hall.0123456789abcdef.npz"
    write_atomically(path, arrays.pack_arrays({"known_s": np.array(3.0)}))
    states = adaptation.load_adaptation(home, "hall")
    assert states[voice_id]["known_s"] == 3
    adaptation.save_adaptation(home, "hall", states)
    assert [each.name for each in path.parent.iterdir()] == ["hall.npz"]
