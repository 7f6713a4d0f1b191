"""`spkstream reload`"""

import time
from contextlib import suppress
from pathlib import Path

import typer

from spkstream.cli.options import ConfigFile
from spkstream.errors import SpkstreamError
from spkstream.protocol.control_client import (
    DaemonDisconnectedError,
    NoDaemonError,
    send_request,
)

RESTART_TIMEOUT_S = 60.0
POLL_INTERVAL_S = 0.1


def register_commands(app: typer.Typer) -> None:
    app.command("reload")(reload_configuration)


def reload_configuration(config: ConfigFile = None) -> None:
    """Make the running daemon read its configuration again."""
    typer.echo(f"Reloaded. Rooms: {', '.join(reload_daemon())}.")


def reload_daemon() -> list[str]:
    """Reload the daemon, and return its rooms' names once the new configuration runs.

    Raises `NoDaemonError` if none is running, and `SpkstreamError` if it keeps the old one.
    """
    from spkstream.config.loading import load_config
    from spkstream.voices.data_directory import DataDirectory

    socket_path = DataDirectory(load_config().home).control_socket
    accepted = send_request(socket_path, "reload", {})
    if error := _wait_for_restart(socket_path, accepted["boot"]):
        raise SpkstreamError(error)
    return accepted["rooms"]


def _wait_for_restart(socket_path: Path, previous_boot: str) -> str | None:
    """Return why the daemon fell back to its old configuration, or None."""
    deadline = time.monotonic() + RESTART_TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(NoDaemonError, DaemonDisconnectedError):  # the socket is closed for the swap
            status = send_request(socket_path, "reload_status", {})
            if status["boot"] != previous_boot:
                return status["error"]
        time.sleep(POLL_INTERVAL_S)
    raise SpkstreamError(
        f"The daemon is not back at {socket_path} after {RESTART_TIMEOUT_S:.0f} s. See its log."
    )
