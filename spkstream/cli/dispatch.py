"""Sends an action to the running daemon, the only writer, or runs it here if there is none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from spkstream.cli.display import show_progress
from spkstream.cli.prompts import is_interactive
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.protocol.control_client import NoDaemonError, send_request
from spkstream.protocol.control_wire import check_frame_size
from spkstream.voices.data_directory import DataDirectory

if TYPE_CHECKING:
    from spkstream.voices.actions import VoiceActions
    from spkstream.voices.pending import PendingChanges


def request_daemon(action: str, **arguments: Any) -> Any:
    """Return the daemon's result for `action`. Raises `NoDaemonError` if none is running."""
    from spkstream.config.loading import load_config

    with show_progress() as report:
        socket_path = DataDirectory(load_config().home).control_socket
        return send_request(socket_path, action, arguments, report)


def run_action(action: str, **arguments: Any) -> Any:
    """Return the result of one of `VOICE_ACTIONS`, from the daemon if one is running."""
    try:
        return request_daemon(action, **arguments)
    except NoDaemonError:
        pass
    from spkstream.voices.actions import VOICE_ACTIONS

    with open_local_actions() as actions:
        return VOICE_ACTIONS[action].method(actions, **arguments)


@contextmanager
def open_local_actions() -> Iterator["VoiceActions"]:
    """Yield actions that run in this process, on every core, and show their progress."""
    from spkstream.config.loading import load_config
    from spkstream.voices.actions import VoiceActions
    from spkstream.voices.loading import RecogniserLoader

    with show_progress() as report:
        loader = RecogniserLoader(load_config())
        yield VoiceActions(loader, report, _get_pending_changes(), reserved_cores=0)


def run_confirmable(call: Callable[[], Any], assume_yes: bool) -> Any:
    """Return the result of `call`, an enrolment that may be refused until the user confirms it.

    With `assume_yes` a refusal is overridden, on a terminal the user is asked, and in a script it
    is an error.
    """
    try:
        return call()
    except ConfirmationRequiredError as error:
        refusal = error
    try:
        if not assume_yes:
            if not is_interactive():
                raise SpkstreamError(f"{refusal} Nothing was stored. Add --yes to store it anyway.")
            typer.confirm(f"{refusal} Store it anyway?", abort=True, err=True)
    except (SpkstreamError, typer.Abort):
        run_action("discard_enrolment", confirmation_id=refusal.confirmation_id)
        raise
    return run_action("confirm_enrolment", confirmation_id=refusal.confirmation_id)


def check_total_size(paths: Sequence[Path]) -> int:
    """Return the total size in bytes, or raise `SpkstreamError` if it exceeds one request."""
    with _translate_read_error():
        return check_frame_size(sum(path.stat().st_size for path in paths))


def read_file(path: Path) -> bytes:
    """Read `path` in this process, since a daemon under another user may lack permission."""
    check_total_size([path])
    with _translate_read_error():
        return path.read_bytes()


def read_blocks(path: Path, block_bytes: int) -> Iterator[bytes]:
    """Yield the content of `path` in blocks of `block_bytes`."""
    with _translate_read_error(), path.open("rb") as file:
        while block := file.read(block_bytes):
            yield block


@contextmanager
def _translate_read_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpkstreamError(f"Cannot read {error.filename}: {error.strerror}.") from None


@cache
def _get_pending_changes() -> "PendingChanges":
    from spkstream.voices.pending import PendingChanges

    return PendingChanges()
