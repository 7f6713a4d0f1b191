"""A data directory written by version 0.2 opens whole. Never edit `v0.2/home`.

It holds 8 s of each demo voice, their caches, adaptation to the room `kitchen`, a toy ONNX model
(the mean absolute filterbank), and the result of `model calibrate` for that model on resampled
copies of the demo voices.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.audio import join_with_pauses, read_demo_voice, write_wav
from spkstream import Room, load_recogniser
from spkstream.events import Posterior
from spkstream.voices.adaptation import load_adaptation
from tests.support.events import filter_events

STORED = Path(__file__).with_name("v0.2") / "home"


@pytest.fixture
def upgraded(installation):
    shutil.copytree(STORED, installation.home.path)
    del installation.env["SPKSTREAM_MODEL"]  # use the stored choice
    return installation


def test_voices_are_intact(upgraded):
    people = upgraded.run_json("speakers")
    assert [(x["name"], x["recordings"], x["damaged"]) for x in people] == [
        ("Ada", 1, False),
        ("Ben", 1, False),
    ]


def test_chosen_model_keeps_its_calibration(upgraded):
    (summary,) = upgraded.run_json("model")
    assert (summary["model"], summary["calibrated"]) == ("example/toy/model.onnx", True)


def test_both_voices_are_recognised(upgraded):
    paths = [
        write_wav(upgraded.directory / f"{name}.wav", read_demo_voice(name, 16)[-96_000:])
        for name in ("Ada", "Ben")
    ]
    ada, ben = upgraded.run_json("identify", *paths)  # the toy model adds almost no evidence
    assert ada["speaker"] == "Ada"
    assert ben["posteriors"]["Ben"] > 0.8


def test_adaptation_is_restored_and_used(upgraded):
    recogniser = load_recogniser(upgraded.home.path, model="example/toy/model.onnx")
    adapted, fresh = Room(recogniser), Room(recogniser)
    adapted.restore(load_adaptation(upgraded.home, "kitchen"))
    assert set(adapted.adaptation()) == {voice.id for voice in recogniser.voices}
    audio = join_with_pauses(read_demo_voice("Ada", 16)[-48_000:])
    adapted_log_posteriors, fresh_log_posteriors = (
        np.log([event.posteriors["Ada"] for event in filter_events(Posterior, room.feed(audio))])
        for room in (adapted, fresh)
    )
    assert adapted_log_posteriors.mean() > fresh_log_posteriors.mean()


def test_daemon_starts_and_leaves_the_recordings_unchanged(upgraded):
    upgraded.write_config('[rooms.kitchen]\ninput = "-"\n[web]\nlisten = false')
    daemon = upgraded.start_daemon()
    daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 16)[-96_000:]))
    daemon.wait_for("turn", speaker="Ada")
    daemon.finish()
    recordings = sorted(STORED.glob("voices/*/*.flac"))
    assert len(recordings) == 2
    for path in recordings:
        assert (upgraded.home.path / path.relative_to(STORED)).read_bytes() == path.read_bytes()
