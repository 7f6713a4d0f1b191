"""`spkstream demo`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from spkstream.cli.options import JsonFlag
from spkstream.demo import CONVERSATION_PATH, SCRIPT, VOICES_DIRECTORY
from spkstream.errors import SpkstreamError

RECEIVE_TIMEOUT_S = 0.3


def register_commands(app: typer.Typer) -> None:
    app.command("demo")(run_demo)


def run_demo(
    fast: Annotated[bool, typer.Option("--fast", help="Play faster than real time.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """See it work, with no microphone or network."""
    import subprocess
    import tempfile

    def print_note(text: str) -> None:
        typer.echo(text, err=as_json)

    model = _find_local_model()
    with tempfile.TemporaryDirectory(prefix="spkstream-demo-") as directory:
        variables = {
            "SPKSTREAM_HOME": directory,
            "SPKSTREAM_MODEL": model,
            "SPKSTREAM_CONFIG": os.devnull,
        }
        os.environ.update(variables)
        print_note(
            "Enrolling Ada and Ben in a temporary data directory. All the voices are synthetic."
        )
        command = [sys.executable, "-P", "-m", "spkstream"]
        enrolment = subprocess.run(
            [*command, "enroll", "--from", VOICES_DIRECTORY], stdout=subprocess.DEVNULL, check=False
        )
        if enrolment.returncode:
            raise typer.Exit(1)
        print_note(f"The speakers, in order: {', '.join(line.speaker for line in SCRIPT)}.")
        print_note("This is what a ZeroMQ subscriber receives:\n")
        _play_conversation(
            [*command, "run", *(["--fast"] if fast else [])], Path(directory), as_json
        )
    print_note(
        "\nNext: `spkstream enroll NAME`, `spkstream run`, and `spkstream listen` beside it."
    )


def _find_local_model() -> str:
    from spkstream.config.loading import load_config
    from spkstream.voices.data_directory import DataDirectory
    from spkstream.voices.models import NO_MODEL, ModelSource

    config = load_config()
    model = ModelSource.from_setting(DataDirectory(config.home), config.recognition.model)
    return NO_MODEL if model.path is None or model.needs_download else str(model.path)


def _play_conversation(command: list[str], directory: Path, as_json: bool) -> None:
    import subprocess

    from spkstream.cli.board import show_messages
    from spkstream.protocol.client import Subscriber

    endpoint, log_path = f"ipc://{directory}/pub", directory / "log"
    flags = ["--input", str(CONVERSATION_PATH), "--publish", endpoint, "--wait-for-subscriber"]
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL, stderr=log_file) as daemon,
    ):
        try:
            with Subscriber(endpoint) as subscriber, show_messages(as_json) as show:
                while True:
                    has_exited = daemon.poll() is not None
                    try:
                        show(subscriber.receive(RECEIVE_TIMEOUT_S))
                    except TimeoutError:
                        if has_exited:
                            break
        finally:
            daemon.terminate()
    if daemon.returncode:
        raise SpkstreamError(f"The demo's daemon failed:\n{log_path.read_text(errors='replace')}")
