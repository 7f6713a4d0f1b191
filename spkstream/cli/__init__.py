"""The command line. Each command module has a `register_commands` function.

A command imports what is slow to load inside its function, so that `--help` answers at once.
"""

import io
import logging
import os
import sys
import threading
from contextlib import suppress
from importlib import import_module

import typer

from spkstream.cli.options import VersionFlag, create_command_group
from spkstream.errors import SpkstreamError

# In the order of `--help`.
_COMMAND_MODULES = (
    *("demo", "init", "doctor", "enroll", "run", "listen", "identify", "diarize", "evaluate"),
    *("web", "why", "correct", "rooms", "reload", "keys", "backup"),
    *("speakers", "unknown", "history", "setup", "model"),
)
# The others need Unix sockets, file locks and signals, and some fail on import without them.
_WINDOWS_COMMANDS = ("listen",)
# The matrices are small: more threads would cost more CPU in spinning than they save.
_THREAD_COUNT_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def create_app() -> typer.Typer:
    """Return the application, with the commands that this platform supports."""
    app = create_command_group(no_args_is_help=True)
    app.callback()(_accept_root_options)
    for name in _WINDOWS_COMMANDS if sys.platform == "win32" else _COMMAND_MODULES:
        import_module(f"{__name__}.{name}").register_commands(app)
    return app


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    for variable in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape what the terminal cannot encode
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spkstream").setLevel(logging.INFO)
    try:
        _validate_platform(sys.argv[1:])
        create_app()(prog_name="spkstream")
    except (SpkstreamError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        _exit_process(1)
    except SystemExit as exit_request:
        _exit_process(exit_request.code)


def _accept_root_options(version: VersionFlag = False) -> None:
    """Tells other programs who is speaking in a room, while they speak."""


def _validate_platform(arguments: list[str]) -> None:
    command = next((argument for argument in arguments if not argument.startswith("-")), None)
    if sys.platform == "win32" and command not in (None, *_WINDOWS_COMMANDS):
        raise SpkstreamError(
            f"`spkstream {command}` does not run on Windows. Run the daemon on Linux or macOS, "
            "and follow it from here with `spkstream listen ENDPOINT`."
        )


def _exit_process(status: int | str | None) -> None:
    """Exit without finalising if threads remain, since one inside onnxruntime would abort."""
    if threading.active_count() == 1 or isinstance(status, str):
        sys.exit(status)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status or 0)
