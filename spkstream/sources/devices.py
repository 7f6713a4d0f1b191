"""Lists this machine's microphones, in a subprocess because PortAudio can hang."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from spkstream.errors import SpkstreamError
from spkstream.sources.capture_process import find_device, import_portaudio, strip_card_number

if TYPE_CHECKING:
    from spkstream.config.rooms import RoomSettings

LIST_TIMEOUT_S = 20.0


class Device(NamedTuple):
    name: str
    channels: int
    rate: int
    default: bool


def list_microphones() -> list[Device]:
    """Return the input devices that are not busy. Blocks for up to `LIST_TIMEOUT_S`."""
    command = sys.executable, "-P", "-m", __name__
    try:
        process = subprocess.run(command, capture_output=True, timeout=LIST_TIMEOUT_S, check=False)
        devices = json.loads(process.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        raise SpkstreamError(
            "PortAudio does not answer. Restart the sound server, or the machine."
        ) from None
    if isinstance(devices, str):
        raise SpkstreamError(devices)
    return [Device(*entry) for entry in devices]


def format_input(device: Device, all_devices: Sequence[Device]) -> str:
    """Return the `input` for `device`, with ALSA's card number only if names are ambiguous."""
    short_name = strip_card_number(device.name)
    is_unique = sum(short_name.casefold() in entry.name.casefold() for entry in all_devices) == 1
    return f"mic:{short_name if is_unique else device.name}"


def choose_input(device: Device, all_devices: Sequence[Device]) -> str:
    """Return the `input` to configure: `mic` for the default device, which follows the system."""
    return "mic" if device.default else format_input(device, all_devices)


def find_room(
    device: Device, all_devices: Sequence[Device], rooms: Mapping[str, "RoomSettings"]
) -> str | None:
    """Return the name of the first of `rooms` whose input selects `device`."""
    entries = [{"name": entry.name, "max_input_channels": entry.channels} for entry in all_devices]
    for name, settings in rooms.items():
        scheme, _, name_pattern = settings.input.partition(":")
        if scheme != "mic":
            continue
        if not name_pattern.strip():
            if device.default:
                return name
            continue
        with suppress(SpkstreamError):  # the room's device is absent or busy
            if find_device(entries, name_pattern)["name"] == device.name:
                return name
    return None


def _query_portaudio() -> list[Device] | str:
    try:
        sounddevice = import_portaudio()
    except SpkstreamError as error:
        return str(error)
    return [
        Device(
            entry["name"],
            entry["max_input_channels"],
            round(entry["default_samplerate"]),
            entry["index"] == sounddevice.default.device[0],
        )
        for entry in sounddevice.query_devices()
        if entry["max_input_channels"]
    ]


if __name__ == "__main__":
    print(json.dumps(_query_portaudio()), flush=True)
    os._exit(0)  # PortAudio's own clean-up may hang
