"""Prompts for choosing a microphone, with its live level."""

from collections.abc import Collection, Sequence

import typer

from spkstream.cli.display import show_progress
from spkstream.errors import SpkstreamError
from spkstream.sources.devices import Device, choose_input, list_microphones


def require_microphones() -> list[Device]:
    """Return at least one microphone, or raise `SpkstreamError`."""
    if not (devices := list_microphones()):
        raise SpkstreamError("No microphone is free. Plug one in.")
    return devices


def print_microphones(devices: Sequence[Device]) -> None:
    for number, device in enumerate(devices, 1):
        typer.echo(f"{number:3}  {device.name}{'  (the default)' if device.default else ''}")


def find_default_index(devices: Sequence[Device]) -> int:
    return next((index for index, device in enumerate(devices) if device.default), 0)


def prompt_for_microphone(
    devices: Sequence[Device], taken: Collection[Device], channel: int | None = None
) -> Device:
    """Ask for a device that is not in `taken`, until the user accepts the level of one."""
    while True:
        number = typer.prompt("Which microphone?", find_default_index(devices) + 1)
        if not 1 <= number <= len(devices):
            typer.echo(f"Give a number from 1 to {len(devices)}.")
        elif (device := devices[number - 1]) in taken:
            typer.echo("Another room has that one.")
        elif _try_input(choose_input(device, devices), channel) or typer.confirm("Use it anyway?"):
            return device


def _try_input(input_value: str, channel: int | None) -> bool:
    """Show the live level, and return whether it is usable."""
    import asyncio

    from spkstream.config.rooms import RoomSettings
    from spkstream.sources.level import DEFAULT_DURATION_S, measure_level

    typer.echo("Say something.")
    settings = RoomSettings(input=input_value, channel=channel)
    try:
        with show_progress() as report:
            level = asyncio.run(measure_level(settings, DEFAULT_DURATION_S, report))
    except SpkstreamError as error:
        typer.echo(error)
        return False
    typer.echo(level)
    return level.warning is None
