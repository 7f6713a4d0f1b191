"""`spkstream web`"""

from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import request_daemon
from spkstream.cli.display import print_results
from spkstream.cli.options import ConfigFile, JsonFlag
from spkstream.errors import SpkstreamError
from spkstream.protocol.control_client import NoDaemonError


def register_commands(app: typer.Typer) -> None:
    app.command("web")(print_links)


def print_links(
    renew: Annotated[
        bool, typer.Option("--new-token", help="Lock out every link given so far.")
    ] = False,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Print the link to the page. Whoever has it can change voices and hear the rooms."""
    from spkstream.config.loading import load_config
    from spkstream.services.web.link import DISABLED_MESSAGE, build_links
    from spkstream.voices.data_directory import DataDirectory

    try:
        result = request_daemon("page_links", renew=renew)
    except NoDaemonError:
        settings = load_config()
        if not settings.web.listen:
            raise SpkstreamError(DISABLED_MESSAGE) from None
        result = build_links(settings.web, DataDirectory(settings.home), renew=renew)
        typer.echo("No daemon is running. The link works once `spkstream run` does.", err=True)
    print_results([result], as_json, _format_links)


def _format_links(result: dict[str, Any]) -> str:
    return "\n".join(result["links"])
