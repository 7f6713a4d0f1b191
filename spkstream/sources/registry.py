"""Maps a room's `input` to a source."""

import re
from collections.abc import Mapping
from importlib import import_module

from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources.protocol import PersistentSource, Source

# Scheme to "module:class", imported on use. The class is called with the room's settings.
SCHEMES = {
    "mic": "spkstream.sources.microphone:MicrophoneSource",
    "-": "spkstream.sources.standard_input:StandardInputSource",
    "rtsp": "spkstream.sources.rtsp:RtspSource",
    "rtsps": "spkstream.sources.rtsp:RtspSource",
    "wyoming": "spkstream.sources.wyoming:WyomingSource",
    "udp": "spkstream.sources.udp:UdpSource",
    "proxy": "spkstream.sources.satellite:SatelliteSource",
}


def parse_scheme(input_value: str) -> str | None:
    """Return the scheme of an `input`, or None for a file."""
    if input_value in ("mic", "-") or input_value.startswith("mic:"):
        return input_value.partition(":")[0]
    match = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", input_value)
    return match[1].lower() if match else None


def open_source(settings: RoomSettings, *, fast: bool = False) -> Source:
    """Validate the room's input and return its source. With `fast`, a file is not paced."""
    scheme = parse_scheme(settings.input)
    if scheme is None:
        from spkstream.sources.file import FileSource

        return FileSource(settings, fast=fast)
    if scheme not in SCHEMES:
        raise SpkstreamError(
            f"No source reads {scheme}://. An input is a file, or one of: {', '.join(SCHEMES)}."
        )
    module_name, _, class_name = SCHEMES[scheme].partition(":")
    return getattr(import_module(module_name), class_name)(settings)


def hand_over_sources(old_sources: Mapping[str, Source], new_sources: dict[str, Source]) -> None:
    """At a reload, move the persistent sources that are still needed into `new_sources`.

    The others are closed. Both mappings are by room. Call it on the event loop.
    """
    for old in old_sources.values():
        if not isinstance(old, PersistentSource):
            continue
        for room, new in new_sources.items():
            is_match = isinstance(new, PersistentSource) and new.reuse_key == old.reuse_key
            if is_match and new not in old_sources.values():
                new_sources[room] = old
                break
        else:
            old.close()
