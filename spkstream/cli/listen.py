"""`spkstream listen`"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from spkstream.cli.options import ConfigFile, JsonFlag

RECEIVE_TIMEOUT_S = 5.0  # a daemon sends a status more often than this


def register_commands(app: typer.Typer) -> None:
    app.command("listen")(listen_to_daemon)


def listen_to_daemon(
    endpoints: Annotated[
        list[str] | None,
        typer.Argument(metavar="ENDPOINT", help="By default, where the daemon publishes."),
    ] = None,
    key_file: Annotated[
        Path | None,
        typer.Option("--key", metavar="FILE", help="By default, zeromq.key_file."),
    ] = None,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Show who is speaking, as a running daemon publishes it."""
    from spkstream.cli.board import show_messages
    from spkstream.config.loading import load_config
    from spkstream.config.secrets import read_secret
    from spkstream.protocol.client import Subscriber

    settings = load_config().zeromq
    endpoints = endpoints or [
        re.sub(r"^tcp://(\*|0\.0\.0\.0):", "tcp://127.0.0.1:", settings.publish)
    ]
    key_file = key_file or settings.key_file
    key = read_secret(key_file) if key_file else None
    with (
        Subscriber(*endpoints, key=key) as subscriber,
        show_messages(as_json) as show,
        suppress(KeyboardInterrupt),
    ):
        while True:
            try:
                show(subscriber.receive(RECEIVE_TIMEOUT_S))
            except TimeoutError:
                endpoint_list = ", ".join(endpoints)
                key_hint = "with a matching key" if key else "and does it need a --key"
                typer.echo(
                    f"Nothing from {endpoint_list} yet. Is `spkstream run` running, {key_hint}?",
                    err=True,
                )
                show(subscriber.receive())
