"""`spkstream rooms` and `spkstream mqtt`: change the configuration without editing TOML.

The command edits the file itself, since a system service may not write its own configuration.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from spkstream.cli.display import print_results, print_table
from spkstream.cli.options import ConfigFile, JsonFlag, YesFlag, create_command_group
from spkstream.cli.prompts import confirm_on_terminal, is_interactive
from spkstream.errors import SpkstreamError

if TYPE_CHECKING:
    from spkstream.config.editing import ConfigEditor

RoomArgument = Annotated[str, typer.Argument(metavar="NAME", help='As in "Living Room".')]
PasswordFileOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="A file that holds the password.")
]
rooms_app = create_command_group()
mqtt_app = create_command_group(no_args_is_help=True)


def register_commands(app: typer.Typer) -> None:
    app.add_typer(rooms_app, name="rooms")
    app.add_typer(mqtt_app, name="mqtt", help="Set or remove the MQTT broker.")


class _Edit(NamedTuple):
    editor: "ConfigEditor"
    is_running: bool
    """Whether a running daemon uses the file."""


@rooms_app.callback(invoke_without_command=True)
def list_rooms(
    context: typer.Context, as_json: JsonFlag = False, config: ConfigFile = None
) -> None:
    """List, add and remove rooms."""
    if context.invoked_subcommand:
        return
    from spkstream.daemon.setup import describe_setup

    editor = _begin_edit().editor
    rooms = describe_setup(editor.validate(), editor.path)["rooms"]
    if as_json:
        print_results(rooms, as_json, str)
    else:
        rows = [(room["name"], room["input"], room["proxy"] or "") for room in rooms]
        print_table(("Room", "Input", "Proxy"), rows)


@rooms_app.command("add")
def add_room(
    name: RoomArgument,
    input_value: Annotated[
        str | None,
        typer.Option(
            "--input", metavar="SOURCE", help="By default, choose a microphone by its level."
        ),
    ] = None,
    channel: Annotated[
        int | None, typer.Option(min=1, max=64, help="The one channel to use.")
    ] = None,
    rate: Annotated[int | None, typer.Option(help="The sample rate of raw PCM, in Hz.")] = None,
    channels: Annotated[int | None, typer.Option(help="The channel count of raw PCM.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="A UDP sender. Repeatable.")
    ] = None,
    password_file: PasswordFileOption = None,
    proxy: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The room's Wyoming proxy port.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Update an existing room.")] = False,
    config: ConfigFile = None,
) -> None:
    """Add a room. A running daemon starts to listen to it."""
    from spkstream.config.rooms import normalise_room_name
    from spkstream.daemon.setup import check_room
    from spkstream.sources.registry import parse_scheme

    name, edit = normalise_room_name(name), _begin_edit()
    values = {
        "channel": channel,
        "rate": rate,
        "channels": channels,
        "allow": allow or None,
        "password_file": _resolve_file(password_file),
        "proxy": proxy,
    }
    if name in edit.editor.table.get("rooms", {}):
        needs_microphone = replace and not any(values.values())
    else:
        needs_microphone = not proxy
    if input_value is None and needs_microphone:
        input_value = _choose_microphone(edit.editor, name, channel)
    elif input_value and parse_scheme(input_value) is None:
        input_value = _resolve_file(input_value)
    values = {"input": input_value} | values
    edit.editor.add_room(name, values, replace=replace, keep_default_room=edit.is_running)
    check_room(edit.editor.validate(), name)
    _finish_edit(edit, f"Saved the room {name}")


@rooms_app.command("remove")
def remove_room(name: RoomArgument, yes: YesFlag = False, config: ConfigFile = None) -> None:
    """Remove a room."""
    edit = _begin_edit()
    name = edit.editor.remove_room(name)
    confirm_on_terminal(f"Remove the room {name}?", yes)
    _finish_edit(edit, f"Removed the room {name}")


@mqtt_app.command("set")
def set_broker(
    url: Annotated[str, typer.Argument(metavar="URL", help="As in mqtt://homeassistant.local.")],
    username: Annotated[str | None, typer.Option(help="Its password is asked for.")] = None,
    password_file: PasswordFileOption = None,
    password_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read the password from standard input.")
    ] = False,
    ca_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="The certificate authority, for mqtts://.")
    ] = None,
    check: Annotated[bool, typer.Option(help="Try the login before saving it.")] = True,
    config: ConfigFile = None,
) -> None:
    """Publish to an MQTT broker, where Home Assistant discovers the rooms and the people."""
    import asyncio

    from spkstream.services.mqtt.connection import check_broker

    edit, password = _begin_edit(), None
    if password_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    elif username and not password_file and is_interactive():
        password = typer.prompt("Password", "", hide_input=True, show_default=False, err=True)
    values = {
        "username": username,
        "password": password,
        "password_file": _resolve_file(password_file),
        "ca_file": _resolve_file(ca_file),
    }
    edit.editor.set_mqtt(url, values)
    settings = edit.editor.validate().mqtt
    if check:
        try:
            asyncio.run(check_broker(settings))
        except SpkstreamError as error:
            raise SpkstreamError(
                f"{error} Nothing was saved; --no-check saves it anyway."
            ) from None
    _finish_edit(edit, f"Saved the broker {settings.parse_broker_url().address}")


@mqtt_app.command("remove")
def remove_broker(yes: YesFlag = False, config: ConfigFile = None) -> None:
    """Stop publishing to MQTT, and delete the login."""
    edit = _begin_edit()
    edit.editor.remove_mqtt()
    confirm_on_terminal("Remove the broker and its login?", yes)
    _finish_edit(edit, "Removed the broker")


def _resolve_file(path: str | None) -> str | None:
    """Make an existing path absolute. Any other may name one of systemd's credentials."""
    return str(Path(path).absolute()) if path and Path(path).exists() else path


def _choose_microphone(editor: "ConfigEditor", room: str, channel: int | None) -> str:
    from spkstream.cli.microphones import (
        print_microphones,
        prompt_for_microphone,
        require_microphones,
    )
    from spkstream.sources.devices import choose_input, find_room

    devices = require_microphones()
    other_rooms = {
        name: settings
        for name, settings in editor.validate().rooms.items()
        if name != room and "rooms" in editor.table and settings.channel == channel
    }
    taken = [device for device in devices if find_room(device, devices, other_rooms)]
    if len(taken) == len(devices):
        raise SpkstreamError("Every microphone has a room. Plug in another, or give --input.")
    print_microphones(devices)
    return choose_input(prompt_for_microphone(devices, taken, channel), devices)


def _begin_edit() -> _Edit:
    """Open the file that the user names, or else the running daemon's, or else the default."""
    from spkstream.config.editing import ConfigEditor
    from spkstream.config.loading import get_default_config_path, load_config, resolve_config_path
    from spkstream.protocol.control_client import NoDaemonError, send_request
    from spkstream.voices.data_directory import DataDirectory

    path, daemon_path = resolve_config_path() or get_default_config_path(), None
    home = load_config(path if path.exists() else Path(os.devnull)).home
    with suppress(NoDaemonError):
        setup = send_request(DataDirectory(home).control_socket, "get_setup", {})
        daemon_path = Path(setup["path"]).resolve() if setup["path"] else None
    if daemon_path and daemon_path != path.resolve() and not os.environ.get("SPKSTREAM_CONFIG"):
        if not daemon_path.exists():
            raise SpkstreamError(f"To create the daemon's file, add --config {daemon_path}.")
        path = daemon_path
    return _Edit(ConfigEditor(path), daemon_path == path.resolve())


def _finish_edit(edit: _Edit, summary: str) -> None:
    from spkstream.cli.reload import reload_daemon

    edit.editor.save()
    if not edit.is_running:
        typer.echo(f"{summary} in {edit.editor.path}. It takes effect when the daemon starts.")
        return
    try:
        reload_daemon()
    except SpkstreamError as error:
        edit.editor.revert()
        raise SpkstreamError(f"{error} {edit.editor.path} is unchanged.") from None
    typer.echo(f"{summary} in {edit.editor.path}, and reloaded the daemon.")
