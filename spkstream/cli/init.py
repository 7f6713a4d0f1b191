"""`spkstream init`"""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spkstream.cli.dispatch import run_action
from spkstream.cli.options import ConfigFile
from spkstream.errors import SpkstreamError
from spkstream.runtime.files import write_atomically
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.models import NO_MODEL, NO_MODEL_HINT

if TYPE_CHECKING:
    from spkstream.config.editing import ConfigEditor
    from spkstream.sources.devices import Device

MAX_PORT_ATTEMPTS = 20
HEADER_COMMENT = "# Written by `spkstream init`. docs/configuration.md describes every key.\n"


def register_commands(app: typer.Typer) -> None:
    app.command("init")(initialise_installation)


def initialise_installation(
    network: Annotated[
        bool | None,
        typer.Option("--network/--no-network", help="Open the page to the home network."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Ask nothing, and take each default.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Update an existing configuration, keeping a copy.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Choose microphones, write a configuration, fetch the model, and print the page's link."""
    from spkstream.config.loading import get_default_config_path, load_config, resolve_config_path
    from spkstream.services.web.link import build_links

    path = (resolve_config_path() or get_default_config_path()).absolute()
    if os.path.lexists(path) and not (force and path.is_file()):
        raise SpkstreamError(
            f"{path} exists. `spkstream doctor` checks it, `spkstream rooms add` adds a room, and "
            "`init --force` updates it."
        )
    editor = _open_editor(path)
    if "home" not in editor.table:
        editor.set_keys((), {"home": str(load_config(Path(os.devnull)).home)})
    _set_up_rooms(editor, interactive=not yes)
    is_running = _is_daemon_running(editor)
    _set_up_page(editor, network, interactive=not yes, is_running=is_running)
    _back_up_file(editor.path)
    editor.save()
    typer.echo(f"Wrote {editor.path}.")
    _fetch_model()
    settings = load_config(path)
    flag = "" if path == get_default_config_path() else f" --config {path}"
    next_command = "reload" if is_running else "run"
    if not settings.web.listen:
        typer.echo(f"\nNow run `spkstream {next_command}{flag}`.")
        return
    typer.echo(
        f"\nNow run `spkstream {next_command}{flag}`, and open this link. Keep it to the household."
    )
    for link in build_links(settings.web, DataDirectory(settings.home))["links"]:
        typer.echo(f"  {link}")


def _open_editor(path: Path) -> "ConfigEditor":
    """Start from the existing file, or from an empty one if that is missing or invalid."""
    from spkstream.config.editing import ConfigEditor

    if not path.exists():
        return ConfigEditor(path, HEADER_COMMENT)
    home = None
    try:
        editor = ConfigEditor(path)
        home = editor.table.get("home")
        editor.validate()
    except SpkstreamError as error:
        typer.echo(f"{error} Starting from an empty file.", err=True)
        editor = ConfigEditor(path, HEADER_COMMENT)
        if home and isinstance(home, str):  # the voices are there
            editor.set_keys((), {"home": home})
    return editor


def _set_up_rooms(editor: "ConfigEditor", *, interactive: bool) -> None:
    from spkstream.cli.microphones import find_default_index, require_microphones
    from spkstream.config.rooms import DEFAULT_ROOM
    from spkstream.sources.devices import choose_input

    if "rooms" in editor.table and not interactive:
        return
    try:
        devices = require_microphones()
    except SpkstreamError as error:
        typer.echo(error)
        if "rooms" not in editor.table:
            typer.echo(f"The room `{DEFAULT_ROOM}` will use the default one, once it is there.")
            editor.add_room(DEFAULT_ROOM, {"input": "mic"})
        return
    if interactive:
        _prompt_for_rooms(editor, devices)
    else:
        default_input = choose_input(devices[find_default_index(devices)], devices)
        editor.add_room(DEFAULT_ROOM, {"input": default_input})


def _prompt_for_rooms(editor: "ConfigEditor", devices: "list[Device]") -> None:
    """Rooms that are not named stay, unless their microphone goes to another room."""
    from spkstream.cli.microphones import print_microphones, prompt_for_microphone
    from spkstream.config.rooms import DEFAULT_ROOM
    from spkstream.sources.devices import choose_input, find_room

    old_rooms = editor.validate().rooms if "rooms" in editor.table else {}
    chosen: dict[str, Device] = {}
    print_microphones(devices)
    while not chosen or (len(chosen) < len(devices) and typer.confirm("Add another room?")):
        device = prompt_for_microphone(devices, chosen.values())
        default_name = find_room(device, devices, old_rooms) or (None if chosen else DEFAULT_ROOM)
        chosen[_prompt_for_room_name(default_name, chosen)] = device
    for name, device in chosen.items():
        if (old_name := find_room(device, devices, old_rooms)) == name:
            continue
        editor.add_room(name, {"input": choose_input(device, devices)}, replace=True)
        if old_name and old_name not in chosen:
            editor.remove_room(old_name)
            typer.echo(f"Removed the room {old_name}, whose microphone is now in {name}.")


def _prompt_for_room_name(default_name: str | None, chosen: "dict[str, Device]") -> str:
    from spkstream.config.rooms import normalise_room_name

    while True:
        try:
            name = normalise_room_name(typer.prompt("Which room is it in?", default_name))
        except SpkstreamError as error:
            typer.echo(error)
            continue
        if name not in chosen:
            return name
        typer.echo("That room has a microphone already.")


def _set_up_page(
    editor: "ConfigEditor", network: bool | None, *, interactive: bool, is_running: bool
) -> None:
    from spkstream.config.web import DEFAULT_LISTEN, DEFAULT_PORT
    from spkstream.runtime.network import LOOPBACK, is_loopback

    settings = editor.validate().web
    is_configured = "listen" in editor.table.get("web", {})
    was_open = bool(settings.listen) and not is_loopback(settings.address.host)
    if network is None and interactive:
        question = "Open the page to phones and computers on your home network?"
        network = typer.confirm(question, was_open)
    if is_configured and network in (None, was_open):
        return
    host = "0.0.0.0" if network else LOOPBACK
    if is_configured and settings.listen:
        port = settings.address.port
    else:
        port = DEFAULT_PORT if is_running else _find_free_port(host)  # a daemon holds its own
    # The default stays implicit, so that a port in use does not stop the daemon.
    if is_configured or f"{host}:{port}" != DEFAULT_LISTEN:
        editor.set_keys(("web",), {"listen": f"{host}:{port}"})


def _find_free_port(host: str) -> int:
    from spkstream.config.web import DEFAULT_PORT, WebSettings
    from spkstream.services.web.listener import bind_listener

    for port in range(DEFAULT_PORT, DEFAULT_PORT + MAX_PORT_ATTEMPTS):
        with suppress(SpkstreamError), bind_listener(WebSettings(listen=f"{host}:{port}")):
            return port
    return DEFAULT_PORT


def _is_daemon_running(editor: "ConfigEditor") -> bool:
    from spkstream.protocol.control_client import send_request

    home = Path(os.environ.get("SPKSTREAM_HOME") or editor.validate().home)
    with suppress(SpkstreamError):
        return bool(send_request(DataDirectory(home).control_socket, "status", {}))
    return False


def _back_up_file(path: Path) -> None:
    if not path.exists():
        return
    candidates = (path.with_name(f"{path.name}.{number}.old") for number in count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    try:
        write_atomically(backup_path, path.read_bytes())
    except OSError as error:
        raise SpkstreamError(f"Cannot write {backup_path}: {error.strerror}.") from None
    typer.echo(f"The old configuration is now {backup_path}.")


def _fetch_model() -> None:
    try:
        if run_action("model")["model"] != NO_MODEL:
            run_action("fetch_model")
            typer.echo("The speaker model is ready.")
    except SpkstreamError as error:
        typer.echo(f"{error} {NO_MODEL_HINT}", err=True)
