"""Reads Wyoming events of bounded size from a socket, and decodes their audio."""

import asyncio
from typing import Any, NamedTuple, cast

import numpy as np
from wyoming.event import Event, async_read_event

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.codec.pcm import PcmDecoder
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import Address, describe_os_error

MAX_EVENT_BYTES = 1 << 22
CONNECT_TIMEOUT_S = 5.0
_FORMAT_RANGES = {"rate": range(8_000, 192_001), "width": range(2, 5), "channels": range(1, 65)}
StreamPair = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ReceivedEvent(NamedTuple):
    event: Event
    raw: bytes
    """The event's bytes, for relaying it unchanged."""


class _BoundedReader:
    """Limits the length that a header may declare and keeps the raw bytes, unlike the library."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.raw, self.ended = reader, b"", False

    async def readline(self) -> bytes:
        self.raw = await self._reader.readline()
        self.ended = not self.raw.endswith(b"\n")
        return b"" if self.ended else self.raw

    async def readexactly(self, size_bytes: int) -> bytes:
        if len(self.raw) + size_bytes > MAX_EVENT_BYTES:
            raise SpkstreamError(f"A Wyoming event is over {MAX_EVENT_BYTES >> 20} MB.")
        self.raw += (data := await self._reader.readexactly(size_bytes))
        return data


async def open_connection(address: Address) -> StreamPair:
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            return await asyncio.open_connection(*address, limit=MAX_EVENT_BYTES)
    except OSError as error:
        raise SpkstreamError(f"Cannot reach {address}: {describe_os_error(error)}.") from None


async def read_event(reader: asyncio.StreamReader) -> ReceivedEvent | None:
    """Return the next event, or None once the peer has disconnected, even within an event."""
    await asyncio.sleep(0)  # a read does not yield to the loop while data waits
    bounded_reader = _BoundedReader(reader)
    try:
        event = await async_read_event(cast(asyncio.StreamReader, bounded_reader))
    except (asyncio.IncompleteReadError, OSError):
        return None
    except (AttributeError, KeyError, TypeError, RecursionError):  # JSON of another shape
        event = None
    if bounded_reader.ended:
        return None
    if event is None or not (isinstance(event.type, str) and isinstance(event.data, dict)):
        raise SpkstreamError("The peer does not speak Wyoming. Check the port.")
    return ReceivedEvent(event, bounded_reader.raw)


class ChunkDecoder:
    """Decodes `audio-chunk` events, each of which states its own format, to mono at 16 kHz.

    Args:
        channel: The one channel to use, counting from 1, or None to follow the best.
    """

    def __init__(self, channel: int | None = None) -> None:
        self._channel = channel
        self._format: tuple[Any, ...] | None = None
        self._decoder, self._pending_bytes = PcmDecoder(SAMPLE_RATE), b""

    @property
    def sample_rate(self) -> int:
        """The rate that the latest event declared, in Hz."""
        return self._format[0] if self._format else SAMPLE_RATE

    def feed(self, chunk: Event) -> FloatArray:
        """Return the samples that `chunk` completes. Raises `SpkstreamError` for a bad format."""
        chunk_format = tuple(chunk.data.get(key) for key in _FORMAT_RANGES)
        if chunk_format != self._format:
            for (key, allowed), value in zip(_FORMAT_RANGES.items(), chunk_format, strict=True):
                if type(value) is not int or value not in allowed:
                    raise SpkstreamError(
                        f"The audio's {key} must be from {allowed[0]} to {allowed[-1]}."
                    )
            self._format, self._pending_bytes = chunk_format, b""
            self._decoder = PcmDecoder(self._format[0], self._format[2], self._channel)
        data, width = self._pending_bytes + (chunk.payload or b""), self._format[1]
        complete_bytes = len(data) - len(data) % width
        self._pending_bytes = data[complete_bytes:]
        top_16_bits = np.frombuffer(data, np.uint8, complete_bytes).reshape(-1, width)[:, -2:]
        return self._decoder.feed(top_16_bits.tobytes())
