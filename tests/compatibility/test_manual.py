"""Programs written from the 0.2 manual keep working. Only network addresses are substituted."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import pytest
import typer

from harness.audio import join_with_pauses, read_demo_voice, write_encoded, write_wav
from harness.waiting import TIMEOUT_S, reserve_port, wait_until
from spkstream.cli import create_app
from spkstream.config.loading import load_config
from spkstream.config.settings import Config
from spkstream.protocol.messages import TYPES

MANUAL = tomllib.loads((Path(__file__).with_name("v0.2") / "manual.toml").read_text())
DOCUMENTED_ENDPOINT = "tcp://127.0.0.1:5599"
KITCHEN = 'instance = "upstairs"\n[rooms.kitchen]\ninput = "-"\n'


@contextmanager
def start_example(installation, *command):
    """Run `command` with `spkstream` on the PATH, and yield a function that reads its output."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output_path = installation.directory / "example-output"
    with (
        output_path.open("w") as output,
        subprocess.Popen(
            command,
            cwd=installation.directory,
            env=installation.env | {"PATH": search_path},
            stdout=output,
            start_new_session=True,
        ) as process,
    ):

        def read_output():
            assert process.poll() is None, output_path.read_text()
            return output_path.read_text()

        try:
            yield read_output
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def speak_until(daemon, condition):
    """Repeat a turn until `condition()`, since a subscriber misses what precedes its connection."""

    def speak():
        daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 3)))
        daemon.wait_for("turn")
        return condition()

    wait_until(speak, "the example's output")


def run_python(installation, code):
    write_wav(installation.directory / "talk.wav", join_with_pauses(read_demo_voice("Ada")))
    return subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=installation.directory,
        env=installation.env,
        text=True,
        timeout=TIMEOUT_S,
    )


def test_library_example_names_an_enrolled_speaker(synthetic_installation):
    assert run_python(synthetic_installation, MANUAL["library"]["enrolled"]).endswith(": Ada\n")


def test_library_example_runs_without_a_data_directory(installation, model):
    (installation.directory / "model.onnx").symlink_to(model)
    write_wav(installation.directory / "ada.wav", read_demo_voice("Ada", 12))
    assert run_python(installation, MANUAL["library"]["standalone"]) == "Ada\n"


def test_subscriber_examples_print_turns(installation):
    assert Config().zeromq.publish == DOCUMENTED_ENDPOINT
    installation.write_config(KITCHEN + "[web]\nlisten = false")
    daemon = installation.start_daemon()
    expected_lines = {"readme": "kitchen guest", "pyzmq": "kitchen guest {", "filtered": "guest"}
    for name, expected in expected_lines.items():
        code = MANUAL["subscribers"][name].replace(DOCUMENTED_ENDPOINT, daemon.endpoint)
        code = code.replace("Subscriber(", f"Subscriber({daemon.endpoint!r}, ")
        with start_example(installation, sys.executable, "-uc", code) as read_output:
            speak_until(daemon, lambda: "\n" in read_output())
            assert read_output().startswith(expected)


def test_encrypted_subscriber_example_prints_topics(installation):
    installation.run("keys", installation.directory)
    endpoint = f"tcp://127.0.0.1:{reserve_port()}"
    installation.write_config(
        f'{KITCHEN}[web]\nlisten = false\n[zeromq]\npublish = "{endpoint}"\n'
        f'key_file = "{installation.directory}/daemon.key"'
    )
    code = MANUAL["subscribers"]["encrypted"].replace("tcp://upstairs:5599", endpoint)
    code = code.replace("tcp://downstairs:5599", f"tcp://127.0.0.1:{reserve_port()}")
    with (
        installation.popen("run", stdin=subprocess.PIPE),  # it exits when stdin closes
        start_example(installation, sys.executable, "-uc", code) as read_output,
    ):
        wait_until(lambda: "upstairs status/kitchen/\n" in read_output(), "a status topic")


@pytest.mark.skipif(not all(map(shutil.which, ("curl", "jq"))), reason="needs curl and jq")
def test_http_example_enrols_mutes_and_streams(installation):
    address = f"127.0.0.1:{reserve_port()}"
    installation.write_config(f'{KITCHEN}[web]\nlisten = "{address}"')
    write_encoded(installation.directory / "ada.m4a", read_demo_voice("Ada"), "aac", 44_100)
    daemon = installation.start_daemon()
    script = MANUAL["shell"]["http"].replace("localhost:8599", address)
    with start_example(installation, "bash", "-ec", script) as read_output:
        daemon.wait_for("status", state="muted", enrolled=1)
        installation.send_request("mute", room="kitchen", muted=False)
        speak_until(daemon, lambda: '"turn_id"' in read_output())


def test_transfer_example_copies_the_voices(synthetic_installation):
    export_arguments, import_arguments = (
        line.partition("#")[0].split()[1:] for line in MANUAL["shell"]["transfer"].splitlines()
    )
    synthetic_installation.run(*export_arguments)
    shutil.rmtree(synthetic_installation.home.path)
    synthetic_installation.run(*import_arguments)
    people = synthetic_installation.create_actions().list_people()
    assert [person["name"] for person in people] == ["Ada", "Ben"]


@pytest.mark.parametrize("name", MANUAL["configuration"])
def test_configuration_example_loads(installation, name):
    text = MANUAL["configuration"][name]
    config = load_config(installation.write_config(text))
    for section, table in tomllib.loads(text).items():
        loaded = getattr(config, section)
        assert set(table) <= (set(loaded) if section == "rooms" else loaded.model_fields_set)


def test_commands_keep_their_options():

    root = typer.main.get_command(create_app())
    for name, documented in MANUAL["commands"].items():
        command = root
        for word in name.split():
            command = command.commands[word]
        options = {x for option in command.params for x in (*option.opts, *option.secondary_opts)}
        assert set(documented) <= options, name


@pytest.mark.parametrize(("message_type", "documented"), MANUAL["message_fields"].items())
def test_messages_keep_their_fields(message_type, documented):
    assert set(documented) <= {field.name for field in fields(TYPES[message_type])}
