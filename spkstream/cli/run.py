"""`spkstream run`"""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from spkstream.cli.options import ConfigFile
from spkstream.daemon.memory import limit_malloc_arenas
from spkstream.errors import SpkstreamError

if TYPE_CHECKING:
    from spkstream.config.settings import Config


def register_commands(app: typer.Typer) -> None:
    app.command("run")(run_daemon)


def run_daemon(
    config: ConfigFile = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--input",
            metavar="SOURCE",
            help="In place of the configured rooms: mic, mic:NAME, a file, - for standard input, "
            "or a URL.",
        ),
    ] = None,
    room: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run this room alone, or name the input's.")
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="ENDPOINT", help="Where the ZeroMQ socket binds.")
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Play a file as fast as possible, dropping nothing.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Also print every message, one a line.")
    ] = False,
    wait_for_subscriber: Annotated[
        bool, typer.Option("--wait-for-subscriber", help="Hold the audio until someone listens.")
    ] = False,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="Of raw PCM.")] = None,
    channels: Annotated[int | None, typer.Option(metavar="N", help="Of raw PCM.")] = None,
    channel: Annotated[
        int | None, typer.Option(metavar="N", help="Use one channel, counting from 1.")
    ] = None,
) -> None:
    """Listen to rooms, and publish who is speaking."""
    is_terminal_closed = _prepare_process()
    import asyncio

    from spkstream.config.loading import load_config
    from spkstream.daemon.options import RunOptions
    from spkstream.server.application import Application
    from spkstream.server.supervisor import ProcessSupervisor
    from spkstream.sources.registry import parse_scheme

    replay = source is not None and parse_scheme(source) is None
    flags = {"input": source, "rate": rate, "channels": channels, "channel": channel}
    options = RunOptions(
        fast=fast,
        replay=replay,
        overrides_rooms=any(value is not None for value in (room, *flags.values())),
        config_given=config is not None,
        wait_for_subscriber=wait_for_subscriber,
        # A service's log must not become a record of who spoke when.
        print_as="json" if as_json else "turns" if replay or sys.stdout.isatty() else None,
    )

    def build_application() -> Application:
        settings = _select_room(load_config(flags={"zeromq.publish": publish}), room, flags, replay)
        application = Application(settings, options)
        if fast and any(item.live for item in application.sources.values()):
            raise SpkstreamError("--fast is for files and standard input. Add --input FILE.")
        return application

    asyncio.run(ProcessSupervisor(build_application, is_terminal_closed).run())


def _prepare_process() -> Callable[[], bool]:
    """Set up signals and limits. Returns a predicate: whether the terminal has been closed."""
    import resource

    is_sighup_ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    terminal_descriptors = [
        descriptor for descriptor in range(3) if os.isatty(descriptor) and not is_sighup_ignored
    ]

    def is_terminal_closed() -> bool:
        return not all(map(os.isatty, terminal_descriptors))

    def exit_on_signal(signal_number: int, _: object) -> None:  # there is nothing to clean up yet
        if signal_number != signal.SIGHUP or is_terminal_closed():
            sys.exit(0)

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, exit_on_signal)
    with suppress(OSError, ValueError):  # a sandbox may forbid it
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold room audio
    limit_malloc_arenas()
    faulthandler.enable()  # logs each thread's stack instead, also on the watchdog's SIGABRT
    return is_terminal_closed


def _select_room(
    config: "Config", name: str | None, flags: Mapping[str, object], replay: bool
) -> "Config":
    """Return `config` reduced to one room if `name` or any of the room `flags` is given."""
    from spkstream.config.loading import override_config
    from spkstream.config.rooms import DEFAULT_ROOM

    room_table = {key: value for key, value in flags.items() if value is not None}
    if name is None and not room_table:
        return config
    if name is None:
        name = next(iter(config.rooms)) if len(config.rooms) == 1 else DEFAULT_ROOM
    if name in config.rooms and not replay:
        room_table = config.rooms[name].model_dump(exclude_unset=True) | room_table
    elif "input" not in room_table and "rooms" in config.model_fields_set:
        raise SpkstreamError(f"Give --input, or choose a --room from: {', '.join(config.rooms)}.")
    return override_config(config, {"rooms": {name: room_table}})
