"""`spkstream history`"""

import re
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spkstream.cli.dispatch import request_daemon
from spkstream.cli.display import print_results
from spkstream.cli.options import ConfigFile, JsonFlag, YesFlag, create_command_group
from spkstream.cli.prompts import confirm_on_terminal
from spkstream.daemon.history_csv import CSV_HEADER, format_csv_rows
from spkstream.errors import SpkstreamError
from spkstream.protocol.control_client import NoDaemonError

if TYPE_CHECKING:
    from spkstream.voices.history import HistoryDatabase

UNIT_DURATIONS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
TIME_EXAMPLES = "today, yesterday, 2h, 7d, 08:30, 2027-01-31 or 2027-01-31T08:30"
history_app = create_command_group()


def register_commands(app: typer.Typer) -> None:
    app.add_typer(history_app, name="history")


@history_app.callback(invoke_without_command=True)
def list_history(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"Such as {TIME_EXAMPLES}.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="By default, now.")] = None,
    room: Annotated[
        str | None, typer.Option("--room", metavar="ROOM", help="By default, every room.")
    ] = None,
    presence: Annotated[
        bool, typer.Option("--presence", help="List presence as well as turns.")
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """List who spoke when, or turn that record on or off."""
    if context.invoked_subcommand is not None:
        return
    if as_csv and as_json:
        raise SpkstreamError("Give either --csv or --json, not both.")
    since_s, until_s = (None if text is None else parse_time(text) for text in (since, until))
    row_count = 0
    for index, page in enumerate(_iterate_pages(since=since_s, until=until_s, room=room)):
        rows = [row for row in page if presence or row["kind"] == "turn"]
        row_count += len(rows)
        if as_csv:  # as bytes, so that neither the locale nor newline translation alters it
            text = ("" if index else CSV_HEADER) + format_csv_rows(rows)
            sys.stdout.buffer.write(text.encode())
        else:
            print_results(rows, as_json, _format_row)
    if not row_count:
        typer.echo("The history has nothing for that period.", err=True)


@history_app.command("on")
def enable_history(
    days: Annotated[
        int | None, typer.Option(metavar="N", help="The retention period. At first, 30.")
    ] = None,
    assume_yes: YesFlag = False,
    config: ConfigFile = None,
) -> None:
    """Record turns and presence, with no audio and no words."""
    current = _run_history_action("history_settings", lambda database: database.get_settings)
    if current["enabled"] and days is not None and 0 < days < current["retention_days"]:
        confirm_on_terminal(f"Erase the history older than {days} days?", assume_yes)
    settings = _configure_history(on=True, retention_days=days)
    typer.echo(f"History is on. Retention, in days: {settings['retention_days']}.")


@history_app.command("off")
def disable_history(assume_yes: YesFlag = False, config: ConfigFile = None) -> None:
    """Stop recording, and erase the history."""
    confirm_on_terminal("Turn history off and erase all of it?", assume_yes)
    _configure_history(on=False)
    typer.echo("History is off, and erased.")


def parse_time(text: str) -> float:
    """Convert a time such as those in `TIME_EXAMPLES`, or Unix seconds, to Unix seconds.

    A duration counts back from now. A time with no zone is local.
    """
    value, today = text.strip().lower(), date.today()
    if match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", value):
        return time.time() - float(match[1]) * UNIT_DURATIONS_S[match[2]]
    if re.fullmatch(r"0|\d{9,10}(\.\d+)?", value):
        return float(value)
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", value):
        value = f"{today} {value if value[2] == ':' else '0' + value}"
    dates = {"today": today, "yesterday": today - timedelta(days=1)}
    try:
        return datetime.fromisoformat(str(dates.get(value, value)).upper()).timestamp()
    except (ValueError, OverflowError):
        raise SpkstreamError(f"{text!r} is not a time. Give one like {TIME_EXAMPLES}.") from None


def _iterate_pages(**filters: Any) -> Iterator[list[dict[str, Any]]]:
    page: dict[str, Any] = {}
    while not page or page["next"]:
        page = _run_history_action(
            "history", lambda database: database.list_rows, **filters, after=page.get("next")
        )
        yield page["rows"]


def _configure_history(**arguments: Any) -> dict[str, Any]:
    return _run_history_action("set_history", lambda database: database.configure, **arguments)


def _run_history_action(
    action: str,
    select_method: Callable[["HistoryDatabase"], Callable[..., dict[str, Any]]],
    **arguments: Any,
) -> dict[str, Any]:
    """Ask the daemon, or with none running, call the method that it would call."""
    try:
        return request_daemon(action, **arguments)
    except NoDaemonError:
        pass
    from spkstream.config.loading import load_config
    from spkstream.voices.data_directory import DataDirectory
    from spkstream.voices.history import HistoryDatabase

    return select_method(HistoryDatabase(DataDirectory(load_config().home)))(**arguments)


def _format_row(row: dict[str, Any]) -> str:
    start = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(row["start"]))
    note = " (present)" if row["kind"] == "presence" else " (corrected)" if row["corrected"] else ""
    speaker = row["speaker"] or "(not sure)"
    return f"{start}  {row['end'] - row['start']:6.1f} s  {row['room']}  {speaker}{note}"
