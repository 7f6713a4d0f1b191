"""`spkstream why`"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import request_daemon
from spkstream.cli.display import format_bar, print_results, print_table
from spkstream.cli.options import ConfigFile, JsonFlag

MAX_PEOPLE = 6


def register_commands(app: typer.Typer) -> None:
    app.command("why")(explain_decision)


def explain_decision(
    room: Annotated[str | None, typer.Argument(metavar="ROOM", help="By default, any.")] = None,
    turn_id: Annotated[
        int | None, typer.Option("--turn", metavar="ID", help="By default, the latest.")
    ] = None,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Show what a recent turn's answer rests on."""
    from spkstream.protocol.text import format_speaker

    turn = request_daemon("why", room=room, turn_id=turn_id)
    if as_json:
        print_results([turn], as_json, str)
        return
    summary, explanation = turn["summary"], turn["explanation"] or {}
    typer.echo(
        f"{turn['room']}, turn {turn['turn_id']}: "
        f"{format_speaker(turn['speaker'], turn['posteriors'], turn['ignored'])}, from "
        f"{turn['end'] - turn['start']:.1f} s at {turn['snr_db']:.0f} dB over the noise."
    )
    typer.echo(" ".join([summary["reason"], *summary["advice"]]))
    if summary["people"]:
        _print_evidence(summary["people"][:MAX_PEOPLE])
    if "trust" in explanation:
        typer.echo("\nHow often each pitch range was clear enough to count:")
        edges_hz = pairwise(explanation["subband_edges_hz"])
        for (low_hz, high_hz), fraction in zip(edges_hz, explanation["trust"], strict=True):
            typer.echo(f"{low_hz:5} to {high_hz:4} Hz  {format_bar(fraction)} {fraction:4.0%}")


def _print_evidence(people: Sequence[dict[str, Any]]) -> None:
    labels = [scorer["label"] for scorer in people[0]["scorers"]]
    rows = [
        (
            person["name"],
            f"{person['probability']:.0%}",
            *(f"{scorer['log_odds']:+.1f}" for scorer in person["scorers"]),
            f"{person['total']:+.1f}",
        )
        for person in people
    ]
    typer.echo("\nThe evidence, in points for (+) or against (-) each person:")
    print_table(("Name", "Chance", *labels, "Total"), rows)
    typer.echo(people[0]["verdict"])
