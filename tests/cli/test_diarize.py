import os
import pty
import subprocess
from contextlib import suppress

import pytest

from harness.audio import join_with_pauses, make_white_noise, read_demo_voice, write_wav
from spkstream.evaluation.rttm import read_rttm
from spkstream.voices.models import DEFAULT_MODEL, SEGMENTATION_MODEL, get_download_path
from tests.support.hub import MockHub

TURN_S, PAUSE_S = 6, 1.5


def write_conversation(installation, *names):
    turns = [
        read_demo_voice(name, 2 * TURN_S)[len(read_demo_voice(name, TURN_S)) :] for name in names
    ]
    return write_wav(
        installation.directory / "my talk.wav", join_with_pauses(*turns, pause_s=PAUSE_S)
    )


def test_members_are_named_beside_a_running_daemon(synthetic_installation):
    path = write_conversation(synthetic_installation, "Ada", "Ben")
    synthetic_installation.start_daemon("--input", "-")
    (result,) = synthetic_installation.run_json("diarize", path, "--plot", "talk.png")
    assert result["duration_s"] == 2 * TURN_S + 3 * PAUSE_S
    for name in ("Ada", "Ben"):
        segments = [segment for segment in result["segments"] if segment["speaker"] == name]
        talk_time_s = sum(segment["end"] - segment["start"] for segment in segments)
        assert result["talk_time_s"][name] == pytest.approx(talk_time_s)
        assert TURN_S / 2 < talk_time_s < TURN_S + 1
        assert {segment["start"] < TURN_S + PAUSE_S for segment in segments} == {name == "Ada"}
    assert (synthetic_installation.directory / "talk.png").read_bytes().startswith(b"\x89PNG")


def test_with_nobody_enrolled_rttm_goes_to_stdout_and_talk_time_to_stderr(installation):
    path = write_conversation(installation, "Ada")
    status, output, errors = installation.run_unchecked("diarize", path, "--rttm")
    assert status == 0
    assert output.startswith("SPEAKER my_talk 1 ")
    (rttm := path.with_suffix(".rttm")).write_text(output)
    labels = {segment.speaker for segment in read_rttm(rttm, path.stem)}
    assert labels == {f"guest-{number + 1}" for number in range(len(labels))}
    assert {line.split()[-1] for line in errors.splitlines()[-len(labels) :]} == labels


def test_both_models_are_downloaded_once_and_a_damaged_one_again(
    installation, model, segmentation_path
):
    path, expected = write_conversation(installation, "Ada", "Ben"), segmentation_path.read_bytes()
    with MockHub() as hub:
        hub.files |= {DEFAULT_MODEL: model.read_bytes(), SEGMENTATION_MODEL: expected}
        installation.env["HF_ENDPOINT"] = hub.url
        installation.run("diarize", path)
        assert hub.requests == []  # the model is `none`
        del installation.env["SPKSTREAM_MODEL"]
        (result,) = installation.run_json("diarize", path)
        assert result["talk_time_s"].keys() == {"guest-1", "guest-2"}
        assert get_download_path(installation.home, DEFAULT_MODEL).exists()
        hub.requests.clear()
        assert installation.run_json("diarize", path) == [result]
        assert hub.requests == []
        stored_path = get_download_path(installation.home, SEGMENTATION_MODEL)
        stored_path.write_bytes(expected[:1000])
        assert installation.run_json("diarize", path) == [result]
        assert stored_path.read_bytes() == expected


def test_without_the_hub_it_says_where_the_model_goes_and_continues(installation, model):
    installation.env["SPKSTREAM_MODEL"] = str(model)
    path = write_conversation(installation, "Ada", "Ben")
    status, output, errors = installation.run_unchecked("diarize", path, "--rttm")
    assert status == 0
    assert {line.split()[7] for line in output.splitlines()} == {"guest-1", "guest-2"}
    assert f"copy the file to {get_download_path(installation.home, SEGMENTATION_MODEL)}" in errors


def test_a_terminal_shows_a_progress_bar(installation):
    path, (controller, terminal) = write_conversation(installation, "Ada", "Ben"), pty.openpty()
    installation.env["TERM"] = "xterm"
    with installation.popen("diarize", path, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        screen = b""
        with suppress(OSError):  # Linux reports the end of a terminal as EIO
            while data := os.read(controller, 4096):
                screen += data
        os.close(controller)
        assert process.stdout.readline().split() == [b"start", b"end", b"speaker"]
    assert "█" * 12 + "·" * 8 + " 00:00:10" in screen.decode()


def test_a_recording_without_speech_gives_an_empty_document(installation):
    path = write_wav(installation.directory / "quiet.wav", make_white_noise(2))
    status, output, errors = installation.run_unchecked("diarize", path, "--vtt", "--plot", "a.svg")
    assert (status, output) == (0, "WEBVTT\n\n")
    assert "No speech was detected" in errors


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--srt", "--json"], "only one of"),
        (["--plot", "missing/a.png"], "missing does not exist"),
        ([], "Cannot read talk.wav"),
    ],
)
def test_bad_arguments_are_rejected_with_the_cause(installation, options, expected):
    assert expected in installation.run_failing("diarize", "talk.wav", *options)
