"""The simulator's labels and the scoring must be right, or the benchmarks' figures are not."""

import pkgutil
from importlib import import_module

import numpy as np
import pytest

import benchmarks
from benchmarks.accuracy.corrections import find_turn
from benchmarks.accuracy.scoring import build_activity, count_block_errors
from benchmarks.corpus import Speaker, scale_level
from benchmarks.simulator import HOME_STYLE, OVERLAP_STYLE, HomeSimulator, Scene
from harness.audio import make_white_noise, write_wav
from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE
from spkstream.events import Posterior
from spkstream.pipeline.diarization import SpeakerSegment


def test_every_benchmark_imports():
    names = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
    assert "benchmarks.diarization.peer" in [import_module(name).__name__ for name in names]


@pytest.mark.parametrize(("style", "has_overlap"), [(HOME_STYLE, False), (OVERLAP_STYLE, True)])
def test_simulated_audio_matches_its_labels(tmp_path, style, has_overlap):
    write_wav(tmp_path / "rooms/anechoic/impulse.wav", np.eye(1, 100, dtype=np.float32)[0] / 2)
    for kind in ("household", "music"):
        write_wav(tmp_path / "noise" / kind / "noise.wav", make_white_noise(1, 0.1))
    frequencies_hz = {"Ada": 500, "Ben": 1000, "Cy": 2000}
    phases = 2 * np.pi * np.arange(SAMPLE_RATE) / SAMPLE_RATE
    tones = {name: scale_level(np.sin(hertz * phases)) for name, hertz in frequencies_hz.items()}
    speakers = [Speaker(name, tone, tone) for name, tone in tones.items()]

    scene = HomeSimulator(tmp_path).simulate_conversation(speakers, 60, style)

    spectra = np.abs(np.fft.rfft(scene.audio.reshape(-1, BLOCK_SAMPLES))) / BLOCK_SAMPLES
    activity = build_activity(scene)
    for name, hertz in frequencies_hz.items():
        is_audible = spectra[:, hertz * BLOCK_SAMPLES // SAMPLE_RATE] > 0.008
        turn_count = sum(segment.speaker == name for segment in scene.segments)
        assert (is_audible != activity[name][:-1]).sum() <= turn_count < is_audible.sum() / 4
    assert (np.sum(list(activity.values()), axis=0).max() > 1) == has_overlap


def test_block_errors_equal_hand_computed_counts():
    segments = [SpeakerSegment(0, 1, "Ada"), SpeakerSegment(0.5, 2, "Ben")]
    fields = {"speaker": None, "posteriors": {}, "overlap": False, "level_db": 0, "snr_db": 0}
    posteriors = [
        Posterior(t=block / 10, turn_id=0, speakers=("Ada",), **fields) for block in range(3, 16)
    ]
    counts = count_block_errors(
        Scene(np.zeros(2 * SAMPLE_RATE), segments), posteriors, ["Ada", "Ben"]
    )
    assert counts == {"member": 25, "missed": 17, "overlap": 10, "overlap_missed": 5, "wrong": 2}


def test_a_correction_never_targets_a_turn_that_is_mostly_other_speech():
    turns = [SpeakerSegment(0, 6.5, "Ben"), SpeakerSegment(6.5, 7, "guest")]
    assert find_turn(turns, SpeakerSegment(5, 7, "Ada")) == turns[1]
    assert find_turn(turns, SpeakerSegment(1, 2, "Ada")) is None
