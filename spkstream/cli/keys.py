"""`spkstream keys`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from spkstream.errors import SpkstreamError


def register_commands(app: typer.Typer) -> None:
    app.command("keys")(create_keys)


def create_keys(
    directory: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="By default, your configuration directory.")
    ] = None,
) -> None:
    """Make the keys that let other machines subscribe."""
    from spkstream.config.loading import get_default_config_path
    from spkstream.protocol.curve import DAEMON, SUBSCRIBER, generate_keys
    from spkstream.runtime.files import write_atomically

    key_lines, directory = (
        generate_keys(),
        (directory or get_default_config_path().parent).absolute(),
    )
    paths = {role: directory / f"{role}.key" for role in key_lines}
    for path in paths.values():
        if path.exists():
            raise SpkstreamError(
                f"{path} exists, and new keys would lock out whoever has the old ones. "
                "Delete it first, or name another directory."
            )
    for role, path in paths.items():
        write_atomically(path, f"{key_lines[role]}\n".encode())
    typer.echo(
        f"Copy {paths[DAEMON]} to each machine with a daemon, and configure:\n\n"
        '[zeromq]\npublish = "tcp://0.0.0.0:5599"\n'
        f"key_file = {json.dumps(str(paths[DAEMON]), ensure_ascii=False)}\n\n"
        f"Copy {paths[SUBSCRIBER]} to each subscriber, and run:\n\n"
        f"spkstream listen --key {paths[SUBSCRIBER].name} tcp://HOST:5599"
    )
