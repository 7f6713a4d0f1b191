"""`spkstream doctor`"""

import json
from typing import Annotated

import typer

from spkstream.cli.display import show_progress
from spkstream.cli.options import ConfigFile, JsonFlag

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


def register_commands(app: typer.Typer) -> None:
    app.command("doctor")(run_doctor)


def run_doctor(
    source: Annotated[
        str | None,
        typer.Option("--input", metavar="SOURCE", help="Only try this input, as in mic:USB."),
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=0.5, max=120, help="How long to listen to each input.")
    ] = 3.0,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Check the microphones, model, voices, ports and broker, and say how to fix them."""
    from spkstream.config.loading import load_config
    from spkstream.config.rooms import RoomSettings
    from spkstream.doctor.checks import Doctor

    fault_count, previous_check = 0, None
    checks = Doctor(load_config(), seconds, show_progress)
    for result in checks.run_checks(RoomSettings(input=source) if source else None):
        verdict = typer.style(f"{result.verdict:8}", fg=_COLOURS[result.verdict])
        heading = "" if result.check == previous_check else result.check
        line = f"{verdict}{heading:14} {result.text}"
        typer.echo(json.dumps(result._asdict()) if as_json else line)
        fault_count, previous_check = fault_count + (result.verdict == "fault"), result.check
    if fault_count:
        raise typer.Exit(1)
