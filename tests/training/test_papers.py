import numpy as np

from harness.audio import read_demo_voice
from spkstream.calibration.corpus import CleanSpeech, Speaker
from spkstream.nn.weights import load_weights
from training.papers import fit_backgrounds


def test_fitting_makes_the_arrays_that_ship():
    sessions = [read_demo_voice(name, seconds) for name in ("Ada", "Ben") for seconds in (4, 5)]
    files = fit_backgrounds(
        [Speaker("", "", [CleanSpeech.from_audio(audio)]) for audio in sessions]
    )
    for file, arrays in files.items():
        assert arrays.keys() == load_weights(file).keys()
        for name, array in arrays.items():
            assert array.shape[2:] == load_weights(file)[name].shape[2:]
            assert np.isfinite(array).all()
    assert files["nmd"]["atoms"].shape[1] == load_weights("nmd")["atoms"].shape[1]
