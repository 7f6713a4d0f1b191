"""`spkstream status`, `mute`, `unmute` and `media`: the rooms of a running daemon."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import request_daemon
from spkstream.cli.display import print_results, print_table
from spkstream.cli.options import ConfigFile, JsonFlag

RoomArgument = Annotated[str | None, typer.Argument(metavar="ROOM", help="By default, every room.")]


class Switch(StrEnum):
    on = "on"
    off = "off"


def register_commands(app: typer.Typer) -> None:
    app.command("status")(show_status)
    app.command("mute")(mute_rooms)
    app.command("unmute")(unmute_rooms)
    app.command("media")(set_media_playing)


def show_status(as_json: JsonFlag = False, config: ConfigFile = None) -> None:
    """Show the state of each room of the running daemon."""
    rooms = request_daemon("status")
    if as_json:
        print_results(rooms, as_json, str)
        return
    print_table(("Room", "State", "Level", "Present", ""), [_format_row(room) for room in rooms])
    enrolled, model, scorers = (rooms[0][key] for key in ("enrolled", "model", "scorers"))
    typer.echo(f"Enrolled: {enrolled}. Model: {model or 'none'}. Scorers: {', '.join(scorers)}.")


def _format_row(room: dict[str, Any]) -> tuple[str, ...]:
    notes = (
        room["reason"],
        room["mute_unsaved"] and "The mute is not saved yet.",
        room["media_playing"] and "Media is playing.",
        room["economy"] and f"Overloaded, {room['lag_s']:.1f} s behind.",
        room["dropped_s"] and f"Dropped {room['dropped_s']:.0f} s.",
    )
    level = f"{room['level_db']:.0f} dB" if room["state"] == "listening" else ""
    people = ", ".join(room["people"])
    return room["room"], room["state"], level, people, " ".join(filter(None, notes))


def mute_rooms(room: RoomArgument = None, config: ConfigFile = None) -> None:
    """Stop listening to a room until `unmute`, across restarts too."""
    typer.echo(f"Muted {', '.join(request_daemon('mute', room=room, muted=True))}.")


def unmute_rooms(room: RoomArgument = None, config: ConfigFile = None) -> None:
    """Listen to a muted room again."""
    typer.echo(f"Unmuted {', '.join(request_daemon('mute', room=room, muted=False))}.")


def set_media_playing(state: Switch, room: RoomArgument = None, config: ConfigFile = None) -> None:
    """Suspend guests and adaptation while a TV or radio is on."""
    rooms = request_daemon("set_media_playing", room=room, playing=state is Switch.on)
    typer.echo(f"Media is {state} in {', '.join(rooms)}.")
