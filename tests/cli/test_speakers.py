"""`enroll`, `speakers`, `backup` and `restore`, with and without a daemon."""

import os
import pty
import subprocess
import zipfile

import numpy as np
import pytest

from harness.audio import read_demo_voice, write_wav
from harness.installation import Installation
from harness.waiting import TIMEOUT_S, wait_until
from spkstream.cli import enroll
from spkstream.codec.decoding import read_audio
from spkstream.errors import SpkstreamError
from tests.cli.runner import CommandRunner
from tests.voices.builders import count_recordings


@pytest.fixture
def runner(synthetic_installation, monkeypatch):
    return CommandRunner(synthetic_installation, monkeypatch)


def answer_on_terminal(installation, answer, *arguments):
    """Run a command on a pseudo-terminal. Returns its exit status and its prompt."""
    controller, terminal = pty.openpty()
    with os.fdopen(controller, "r+b", buffering=0) as user, os.fdopen(terminal, "rb"):
        user.write(answer)
        streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.DEVNULL}
        with installation.popen(*arguments, **streams) as process:
            process.wait(TIMEOUT_S)
        os.set_blocking(controller, False)
        return process.returncode, user.readall().decode()


@pytest.mark.parametrize("with_daemon", [False, True])
def test_a_mistaken_enrolment_is_refused_confirmed_and_repaired(runner, with_daemon):
    installation = runner.installation
    if with_daemon:
        daemon = installation.start_daemon("--input", "-")
    path = write_wav(installation.directory / "ben.wav", read_demo_voice("Ben"))
    assert "already enrolled as Ben" in (error := runner.run_failing("enroll", "Ada", path))
    assert "--yes" in error and count_recordings(installation.home) == {"Ada": 1, "Ben": 1}
    runner.run("enroll", "Ada", path, "--yes")
    _, recording = runner.run_json("speakers", "recordings", "Ada")
    assert "ben.wav" in runner.run("speakers", "recordings", "Ada").splitlines()[2]
    runner.run("speakers", "play", "Ada", recording["id"], "--output", "copy.flac")
    assert len(read_audio("copy.flac")) == len(read_demo_voice("Ben"))
    assert "Cy has" in runner.run("speakers", "move-recording", "Ada", recording["id"][:4], "Cy")
    runner.run("speakers", "merge", "Cy", "Ada")
    runner.run("speakers", "remove-recording", "Ada", recording["id"])
    assert count_recordings(installation.home) == {"Ada": 1, "Ben": 1}
    runner.run("speakers", "ignore", "ben")
    if with_daemon:
        daemon.wait_for("status", enrolled=1)
        assert "Stop it" in (
            runner.run("backup", "b.zip") + runner.run_failing("restore", "b.zip", "-y")
        )
    assert "ignored" in runner.run("speakers")
    runner.run("speakers", "unignore", "Ben")
    assert "ignored" not in runner.run("speakers")


def test_enrolling_a_directory_never_refuses_a_resemblance(runner):
    write_wav(runner.installation.directory / "people/Zoë [bold]/a.wav", read_demo_voice("Ada"))
    assert "Enrolled Zoë [bold]: " in runner.run("enroll", "--from", "people")
    assert "Zoë [bold]" in runner.run("speakers")


def test_large_files_reach_the_daemon_in_blocks_unchanged(installation, tmp_path, monkeypatch):
    for name, duration_s in (("Ada", 3), ("Ada", 4), ("Ben", 3)):
        write_wav(tmp_path / f"people/{name}/{duration_s}.wav", read_demo_voice(name, duration_s))
    monkeypatch.setattr(enroll, "UPLOAD_BLOCK_BYTES", 50_000)
    installation.start_daemon("--input", "-")
    results = [
        CommandRunner(target, monkeypatch).run_json("enroll", "--from", tmp_path / "people")
        for target in (installation, Installation(tmp_path / "people"))
    ]
    uploaded, local = ([item["added_recording_ids"] for item in result] for result in results)
    assert uploaded == local and list(map(len, uploaded)) == [2, 1]
    upload_id = installation.send_request("upload_block", block=b"12345")
    for cause in ("incomplete", "expired"):
        with pytest.raises(SpkstreamError, match=cause):
            installation.send_request("enrol_upload", upload_id=upload_id, files=[("Cy", "it", 4)])


def test_an_unpacked_export_is_imported_after_a_rename(runner):
    runner.run("speakers", "export", "all.zip")
    assert "exists" in runner.run_failing("speakers", "export", "all.zip", "Ben")
    runner.run("speakers", "remove", "ben")
    runner.run("speakers", "rename", "ada", "Mum")
    with zipfile.ZipFile("all.zip") as archive:
        archive.extractall("unpacked/all")
    for path in ("unpacked", "unpacked/all", "unpacked/all/voices.json"):
        assert "Imported Mum" in runner.run("speakers", "import", path)
        assert count_recordings(runner.installation.home) == {"Mum": 1, "Ben": 1}
    assert "Nobody named 'Eve'" in runner.run_failing("speakers", "remove", "Eve")


def test_a_terminal_is_asked_before_a_removal(synthetic_installation):
    status, prompt = answer_on_terminal(synthetic_installation, b"n\n", "speakers", "remove", "Ben")
    assert (status, "Erase Ben" in prompt) == (1, True)
    assert count_recordings(synthetic_installation.home) == {"Ada": 1, "Ben": 1}


def test_a_terminal_can_confirm_a_refused_enrolment(synthetic_installation):
    path = write_wav(synthetic_installation.directory / "ben.wav", read_demo_voice("Ben"))
    status, prompt = answer_on_terminal(synthetic_installation, b"y\n", "enroll", "Cy", path)
    assert (status, "Store it anyway?" in prompt) == (0, True)
    assert count_recordings(synthetic_installation.home) == {"Ada": 1, "Ben": 1, "Cy": 1}


def test_a_recording_is_played_on_the_default_output(runner, microphone):
    installation, (recording,) = (
        runner.installation,
        runner.run_json("speakers", "recordings", "Ada"),
    )
    installation.env |= microphone.env
    command = "parec", "--device=room.monitor", "--format=float32le", "--rate=16000", "--channels=1"
    with subprocess.Popen(command, env=installation.env, stdout=subprocess.PIPE) as capture:
        try:
            with installation.popen("speakers", "play", "Ada", recording["id"]) as player:
                try:
                    wait_until(lambda: np.frombuffer(capture.stdout.read(6400), "<f4").std() > 0.01)
                    assert player.poll() in (None, 0)
                finally:
                    player.kill()
        finally:
            capture.kill()


def test_an_installation_moves_to_another_machine(runner, tmp_path, monkeypatch):
    config = runner.installation.write_config('# mine\n[rooms.hall]\ninput = "mic"\n').read_text()
    backup_path = tmp_path / "backup.zip"
    assert "2 voices" in runner.run("backup", backup_path)
    assert backup_path.stat().st_mode & 0o077 == 0
    assert "--yes" in runner.run_failing("restore", backup_path)
    (tmp_path / "other").mkdir()
    other = CommandRunner(Installation(tmp_path / "other"), monkeypatch)
    assert "nothing to back up" in other.run_failing("backup", "empty.zip")
    other.run("restore", backup_path, "--config", "etc/config.toml")
    assert other.run_json("speakers") == runner.run_json("speakers")
    assert (tmp_path / "other/etc/config.toml").read_text() == config
