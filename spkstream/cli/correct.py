"""`spkstream correct`"""

from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import request_daemon
from spkstream.cli.display import print_results
from spkstream.cli.enroll import format_warnings
from spkstream.cli.options import ConfigFile, JsonFlag, YesFlag
from spkstream.cli.prompts import is_interactive
from spkstream.errors import ConfirmationRequiredError, SpkstreamError


def register_commands(app: typer.Typer) -> None:
    app.command("correct")(correct_speaker)


def correct_speaker(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="An enrolled person, or guest.")
    ] = None,
    room: Annotated[
        str | None, typer.Option("--room", metavar="ROOM", help="By default, any room.")
    ] = None,
    turn_id: Annotated[
        int | None,
        typer.Option("--turn", metavar="ID", help="By default, the latest turn or command."),
    ] = None,
    command_id: Annotated[
        str | None, typer.Option("--command", metavar="ID", help="A voice command's command_id.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Also store its audio as a recording of NAME.")
    ] = False,
    new_person: Annotated[
        bool, typer.Option("--new", help="Enrol NAME, someone new, from its audio.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Revert the latest correction.")] = False,
    assume_yes: YesFlag = False,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Say who a recent turn or command was."""
    target = {"room": room, "turn_id": turn_id, "command_id": command_id}
    if undo:
        if name is not None or keep or new_person:
            raise SpkstreamError("--undo takes no NAME, --keep or --new.")
        print_results([request_daemon("undo_correction", **target)], as_json, _format_undo)
        return
    if name is None:
        raise SpkstreamError("Give a NAME, as in `spkstream correct Ada`, or --undo.")
    arguments = {"name": name, "keep": keep, "new_person": new_person}
    if (keep or new_person) and turn_id is None and command_id is None:
        target = _find_latest(room) or target  # so that a confirmation applies to the same speech
    try:
        result = request_daemon("correct", **arguments, **target, confirmed=assume_yes)
    except ConfirmationRequiredError as refusal:
        if not is_interactive():
            raise SpkstreamError(
                f"{refusal} Nothing was stored. Add --yes to store it anyway."
            ) from None
        typer.confirm(f"{refusal} Store it anyway?", abort=True, err=True)
        result = request_daemon("correct", **arguments, **target, confirmed=True)
    print_results([result], as_json, _format_correction)


def _find_latest(room: str | None) -> dict[str, Any] | None:
    messages = [*request_daemon("turns"), *request_daemon("commands")]
    in_room = (message for message in messages if room in (None, message["room"]))
    latest = max(in_room, key=lambda message: message["time"], default=None)
    return latest and {key: latest.get(key) for key in ("room", "turn_id", "command_id")}


def _format_target(result: dict[str, Any]) -> str:
    target = f"Turn {result['turn_id']}" if result["command_id"] is None else "The command"
    return f"{target} in {result['room']}"


def _format_correction(result: dict[str, Any]) -> str:
    previous = result["previous"] or "not sure"
    lines = [f"{_format_target(result)} is now {result['speaker']} (it was: {previous})."]
    if result["kept"]:
        lines.append("Its audio is stored as a recording.")
    elif not result["adapted"]:
        lines.append("The room could not learn from it, so later decisions are unchanged.")
    lines[-1] += format_warnings(result)
    return "\n".join([*lines, "`spkstream correct --undo` reverts it."])


def _format_undo(result: dict[str, Any]) -> str:
    return f"{_format_target(result)} is back to: {result['speaker'] or 'not sure'}."
