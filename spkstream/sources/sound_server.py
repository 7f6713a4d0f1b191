"""Keeps a sound server from swapping the microphone.

When its source disappears, PulseAudio or PipeWire moves a stream to another, and PortAudio cannot
tell. That could be another room's microphone, or what the speakers play.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from spkstream.errors import SpkstreamError
from spkstream.sources.children import kill_process

DEVICE_NAMES = "default", "pulse", "pipewire"  # PortAudio's names for a server's default source
_DUMMY_SOURCE = "auto_null"  # what a server with no devices offers


class DefaultSourceMonitor:
    """Accepts a new default source only if it is set while the old one is being captured."""

    def __init__(self) -> None:
        self._active_source: str | None = None
        self._accepted_sources: set[str] = set()

    async def verify(self, *, is_capturing: bool = False) -> None:
        """Raise if the default source was swapped. Passes with no sound server or `pactl`."""
        default = await _get_default_source()
        sources = (await _query_pactl("list", "short", "sources")).split()
        if not sources:
            return
        is_requested = default in self._accepted_sources or (
            is_capturing and self._active_source in sources
        )
        if self._active_source and not (is_requested and default in sources):
            raise SpkstreamError(
                f"The microphone {self._active_source} has gone, or is no longer the default. "
                "Bring it back, or reload the daemon to use another."
            )
        if default.startswith(_DUMMY_SOURCE):
            raise SpkstreamError("The sound server has no microphone. Plug one in.")
        if default in sources:
            self._active_source = default
            self._accepted_sources.add(default)

    async def watch(self, process_group: int) -> None:
        """Raise once the source is swapped. `pactl` joins `process_group`, to end with it."""
        with suppress(OSError):
            async with _run_pactl("subscribe", process_group=process_group) as events:
                await self.verify()
                async for event in events:
                    if b"on server" in event or b"'remove' on source #" in event:
                        await self.verify(is_capturing=True)


async def get_default_channel_count() -> int | None:
    """Return the default source's channel count, or None with no sound server or `pactl`."""
    default = re.escape(await _get_default_source())
    sources = await _query_pactl("list", "short", "sources")
    match = re.search(rf"\t{default}\t.* (\d+)ch ", sources)
    return int(match[1]) if match else None


async def _get_default_source() -> str:
    return os.environ.get("PULSE_SOURCE") or (await _query_pactl("get-default-source")).strip()


@asynccontextmanager
async def _run_pactl(
    *arguments: str, process_group: int | None = None
) -> AsyncIterator[asyncio.StreamReader]:
    process = await asyncio.create_subprocess_exec(
        *("pactl", *arguments),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env=os.environ | {"LC_ALL": "C"},
        process_group=process_group,
    )
    assert process.stdout
    try:
        yield process.stdout
    finally:
        await kill_process(process)


async def _query_pactl(*arguments: str) -> str:
    with suppress(OSError):
        async with _run_pactl(*arguments) as output:
            return (await output.read()).decode(errors="replace")
    return ""
