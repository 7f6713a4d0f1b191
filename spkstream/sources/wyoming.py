"""`wyoming://HOST:PORT`: a Wyoming microphone, which streams to each client that connects."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import numpy as np
from wyoming.audio import AudioChunk

from spkstream.audio.framing import BLOCK_SAMPLES, FloatArray
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources.arrival import RateVerifier
from spkstream.sources.remote import FloodError, SpeedLimiter, parse_input_url
from spkstream.sources.wyoming_events import ChunkDecoder, open_connection, read_event

MAX_EVENTS_PER_BLOCK = 1000
IDLE_TIMEOUT_S = 6.0
MIN_RATE_DEVIATION = 0.15  # over TCP, a server that paces itself with sleeps runs a little slow


class WyomingSource:
    """Keeps its connection between calls of `stream`, and discards the audio meanwhile.

    wyoming-mic-external starts a recorder for each connection and never ends it, so with an
    exclusive device only the first connection gets audio.
    """

    live = True

    def __init__(self, settings: RoomSettings) -> None:
        self._address = parse_input_url(settings, {"wyoming": None}).address
        self._channel, self._limiter = settings.channel, SpeedLimiter()
        self._verifier = RateVerifier(self._describe_mismatch, MIN_RATE_DEVIATION)
        self._decoder = ChunkDecoder(self._channel)
        self._connection: asyncio.Task[None] | None = None
        self._queue: asyncio.Queue[FloatArray | None] | None = None
        """Set while `stream` runs. None in the queue means that the connection has ended."""
        self.reuse_key = self._address, self._channel

    async def stream(self) -> AsyncGenerator[FloatArray, None]:
        loop = asyncio.get_running_loop()
        self._verifier.reset()
        self._decoder = ChunkDecoder(self._channel)  # the old one holds some discarded audio
        queue: asyncio.Queue[FloatArray | None] = asyncio.Queue()
        self._queue = queue
        if self._connection is None or self._connection.done():
            self._connection = asyncio.create_task(self._run_connection())
            self._connection.add_done_callback(self._on_connection_ended)
        connection = self._connection
        try:
            while True:
                samples: FloatArray | None = np.zeros(0, np.float32)
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._verifier.idle_timeout_s):
                        samples = await queue.get()
                if samples is None:
                    break
                blocks = self._verifier.feed(samples, self._decoder.sample_rate, loop.time())
                if len(blocks):
                    yield blocks
        finally:
            if self._queue is queue:
                self._queue = None
        if not connection.cancelled():
            connection.result()

    def close(self) -> None:
        if self._connection:
            self._connection.cancel()

    def _on_connection_ended(self, connection: asyncio.Task[None]) -> None:
        if not connection.cancelled():
            connection.exception()  # marks it as retrieved, in case no stream is open
        if self._queue is not None and connection is self._connection:
            self._queue.put_nowait(None)

    async def _run_connection(self) -> None:
        reader, writer = await open_connection(self._address)
        loop, sample_count, event_count = asyncio.get_running_loop(), 0, 0
        try:
            async with asyncio.timeout(IDLE_TIMEOUT_S) as idle_timeout:
                while received := await read_event(reader):
                    if (event_count := event_count + 1) > MAX_EVENTS_PER_BLOCK:
                        raise SpkstreamError(f"{self._address} sends events, but no audio.")
                    if not AudioChunk.is_type(received.event.type):
                        continue
                    samples = self._decoder.feed(received.event)
                    if sample_count % BLOCK_SAMPLES + len(samples) >= BLOCK_SAMPLES:
                        event_count = 0
                        idle_timeout.reschedule(loop.time() + IDLE_TIMEOUT_S)
                    sample_count += len(samples)
                    if self._limiter.admit(samples) and self._queue is not None:
                        self._queue.put_nowait(samples)
        except FloodError as error:
            raise SpkstreamError(self._verifier.mismatch or str(error)) from None
        except TimeoutError:
            if sample_count:
                raise SpkstreamError(f"{self._address} has stopped sending audio.") from None
            raise SpkstreamError(
                f"{self._address} accepts the connection but sends no audio. A recorder from an "
                "earlier connection may still hold its microphone: restart that server, with the "
                "command in docs/smart-home/rooms.md."
            ) from None
        finally:
            writer.transport.abort()

    def _describe_mismatch(self, measured_rate: int) -> str:
        return (
            f"Audio from {self._address} arrives at {measured_rate} Hz, not at the rate that it "
            f"declares. Start that server with --rate {measured_rate}, or correct its --channels."
        )
