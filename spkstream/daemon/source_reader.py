"""Reads a source into its room, and reopens a live source that fails."""

import asyncio
import time
from contextlib import aclosing
from operator import methodcaller

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.daemon.room_controller import RoomController
from spkstream.errors import SpkstreamError
from spkstream.runtime.backoff import MAX_RETRY_S, Backoff
from spkstream.runtime.tasks import wait_first
from spkstream.sources.protocol import OPEN_TIMEOUT_S, Source

READ_TIMEOUT_S = 4.0
STALLED_INPUT_REASON = "No audio is arriving."


async def read_source(source: Source, room: RoomController) -> None:
    """Feed `room` from `source`. Returns at the end of a file or pipe, never for a live source."""
    if source.live:
        await _LiveReader(source, room).read_while_unmuted()
    else:
        await _read_to_end(source, room)


async def _read_to_end(source: Source, room: RoomController) -> None:
    loop = asyncio.get_running_loop()
    async with aclosing(source.stream()) as chunks:
        while True:
            timer = loop.call_later(READ_TIMEOUT_S, room.report_audio_lost, STALLED_INPUT_REASON)
            try:
                chunk = await anext(chunks, None)
            finally:
                timer.cancel()
            if chunk is None:
                return
            if room.muted:  # this source cannot be reopened, so it is read and discarded
                await room.worker.execute(methodcaller("gap", len(chunk) / SAMPLE_RATE))
            else:
                await room.feed_lossless(chunk)


class _LiveReader:
    def __init__(self, source: Source, room: RoomController) -> None:
        self._source, self._room = source, room
        self._last_chunk_at: float | None = None
        self._backoff = Backoff()

    async def read_while_unmuted(self) -> None:
        room = self._room
        while True:
            room.mute_changed.clear()
            if room.muted:
                await room.mute_changed.wait()
            else:
                await wait_first(self._read_with_retries(), room.mute_changed.wait())

    async def _read_with_retries(self) -> None:
        while True:
            started_at = time.monotonic()
            try:
                await self._read_stream()
                reason = "The stream ended."
            except SpkstreamError as error:
                reason = str(error)
            except TimeoutError:
                reason = STALLED_INPUT_REASON
            except Exception as error:  # its text is omitted, since it may hold a password
                reason = f"The input failed with {type(error).__name__}."
            self._room.report_audio_lost(reason)
            elapsed_s = time.monotonic() - started_at
            if elapsed_s > MAX_RETRY_S:
                self._backoff.reset()
            await asyncio.sleep(self._backoff.next_delay(elapsed_s))

    async def _read_stream(self) -> None:
        loop, room, is_first_chunk = asyncio.get_running_loop(), self._room, True
        deadline = loop.time() + OPEN_TIMEOUT_S
        timer: asyncio.TimerHandle

        def check_deadline() -> None:  # cheaper than rescheduling the timeout for every chunk
            nonlocal timer
            if loop.time() < deadline:
                timer = loop.call_at(min(deadline, loop.time() + READ_TIMEOUT_S), check_deadline)
            else:
                room.report_audio_lost(STALLED_INPUT_REASON)  # first: a hung input closes slowly
                timeout.reschedule(0)

        async with aclosing(self._source.stream()) as chunks, asyncio.timeout(None) as timeout:
            timer = loop.call_later(READ_TIMEOUT_S, check_deadline)
            try:
                async for chunk in chunks:
                    if room.muted:  # this task is about to be cancelled
                        continue
                    now = loop.time()
                    if is_first_chunk and self._last_chunk_at and not room.is_proxy_only:
                        lost_s = now - self._last_chunk_at - len(chunk) / SAMPLE_RATE
                        room.worker.insert_gap(round(max(0, lost_s), 1))
                    is_first_chunk, self._last_chunk_at = False, now
                    deadline = now + READ_TIMEOUT_S
                    room.feed_live(chunk)
            finally:
                timer.cancel()
