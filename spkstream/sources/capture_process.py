"""The capture subprocess. Arguments: `NAME CHANNEL PREVIOUS_NAME SERVER_CHANNELS`.

PortAudio blocks indefinitely when the sound server freezes, and lists devices only when it is
initialised, so it runs in a process that can be killed. That imports no numpy, to stay small.
Standard output carries records: `AUDIO` and the `FORMAT`, then repeatedly `AUDIO` and 100 ms of
16-bit samples, and finally `FAILURE` and the reason. 0 stands for no CHANNEL or SERVER_CHANNELS.
"""

import os
import re
import signal
import struct
import sys
import threading
from contextlib import suppress
from typing import Any

from spkstream.errors import SpkstreamError

AUDIO, FAILURE = b"A", b"F"
FORMAT = struct.Struct("III256s")  # rate, channels, bytes in a block, the device's name
PREFERRED_RATES = 16_000, 48_000  # the pipeline's own rate first
MAX_HARDWARE_CHANNELS = 16  # ALSA's plugins claim 32 or more, whatever the device has
BLOCKS_PER_S = 10
BUFFER_S = 0.3  # with more, PulseAudio delivers two blocks at a time


def import_portaudio() -> Any:
    try:
        import sounddevice
    except OSError:
        raise SpkstreamError(
            "PortAudio is not installed. On Debian or Raspberry Pi OS: "
            "sudo apt install libportaudio2"
        ) from None
    return sounddevice


def find_device(devices: list[dict[str, Any]], name_pattern: str) -> dict[str, Any]:
    """Match by name, since indexes change between boots. An ambiguous match is an error."""
    inputs = [device for device in devices if device["max_input_channels"]]
    pattern = _normalise_name(name_pattern)
    matches = [device for device in inputs if pattern in _normalise_name(device["name"])]
    exact = [device for device in matches if pattern == _normalise_name(device["name"])]
    if exact or len(matches) == 1:
        return (exact or matches)[0]
    names = ", ".join(repr(device["name"]) for device in matches or inputs) or "none"
    if matches:
        raise SpkstreamError(
            f"{name_pattern!r} fits several microphones: {names}. Give more of the name."
        )
    raise SpkstreamError(
        f"No free microphone has {name_pattern!r} in its name. Available: {names}."
    )


def check_default_device(name: str, previous_name: str) -> None:
    """When ALSA's `default` does not open, PortAudio calls the first other input its default."""
    if (
        previous_name
        and name != "default"
        and strip_card_number(name) != strip_card_number(previous_name)
    ):
        raise SpkstreamError(
            f"The microphone {previous_name!r} has gone or is busy. "
            f'To use another, name it, as in input = "mic:{strip_card_number(name)}".'
        )


def _normalise_name(name: str) -> str:
    return " ".join(name.casefold().split())


def strip_card_number(name: str) -> str:
    """Remove ALSA's `(hw:N,M)` suffix, which changes between boots."""
    return re.sub(r" \(hw:\d+,\d+\)$", "", name)


def choose_channel_count(max_channels: int, channel: int, server_channels: int) -> int:
    """Return how many channels to request. ALSA or the server averages any that are left out."""
    if channel:
        return min(max_channels, max(channel, 2))
    if max_channels <= MAX_HARDWARE_CHANNELS:
        return max_channels
    return min(max_channels, server_channels or 2)


def _open_stream(name_pattern: str, channel: int, previous_name: str, server_channels: int) -> Any:
    sounddevice = import_portaudio()
    if name_pattern:
        device = find_device(list(sounddevice.query_devices()), name_pattern)
    elif sounddevice.default.device[0] < 0:
        raise SpkstreamError("No microphone was found. Plug one in, or choose another --input.")
    else:
        device = sounddevice.query_devices(kind="input")
        check_default_device(device["name"], previous_name)
    max_channels = device["max_input_channels"]
    if channel > max_channels:
        raise SpkstreamError(f"{device['name']!r} has no channel {channel}: it has {max_channels}.")
    preferred_channels = choose_channel_count(max_channels, channel, server_channels)
    error_reason = None
    for rate in dict.fromkeys((*PREFERRED_RATES, int(device["default_samplerate"]))):
        for channels in dict.fromkeys((preferred_channels, max_channels, max(channel, 1))):
            try:
                return sounddevice.RawInputStream(
                    rate, rate // BLOCKS_PER_S, device["index"], channels, "int16", latency=BUFFER_S
                )
            except sounddevice.PortAudioError as error:
                error_reason = error.args[0]
    raise SpkstreamError(
        f"Cannot open {device['name']!r}: {error_reason}. Is another program using it?"
    )


def _send_record(record: bytes) -> None:
    sys.stdout.buffer.write(record)
    sys.stdout.buffer.flush()


def _exit_with_parent() -> None:
    os.read(0, 1)
    with suppress(OSError):
        os.killpg(os.getpid(), signal.SIGKILL)  # with the sound server's watcher
    os._exit(0)


def main(name_pattern: str, channel: int, previous_name: str, server_channels: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        stream = _open_stream(name_pattern, channel, previous_name, server_channels)
        name = import_portaudio().query_devices(stream.device)["name"].encode()
        block_bytes = stream.blocksize * stream.channels * stream.samplesize
        _send_record(
            AUDIO + FORMAT.pack(round(stream.samplerate), stream.channels, block_bytes, name)
        )
        stream.start()
        # Align reads with the device's periods, or each block's end would wait for the next.
        stream.read(stream.blocksize)
        stream.read(stream.read_available)
        while True:
            _send_record(AUDIO + stream.read(stream.blocksize)[0][:])
    except SpkstreamError as error:
        _send_record(FAILURE + str(error).encode())
    except Exception as error:
        _send_record(FAILURE + f"The microphone failed: {error}".encode())
    finally:
        os._exit(1)  # PortAudio's own clean-up may hang


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
