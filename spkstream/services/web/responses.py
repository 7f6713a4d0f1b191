"""Error responses, concurrency limits and event streams."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from aiohttp import web

from spkstream.daemon.queues import DropOldestQueue
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.runtime.tasks import wait_first
from spkstream.services.web import limits

EVENT_STREAM_TYPE = "text/event-stream"
PROGRESS_QUEUE_SIZE = 200
WRITE_CHUNK_BYTES = 1 << 18
Event = Mapping[str, Any]
Action = Callable[[ProgressCallback], Awaitable[Any]]
log = logging.getLogger(__name__)


class HttpError(SpkstreamError):
    """An error with its HTTP `status`. `fields` are further keys of the JSON body."""

    def __init__(self, status: int, message: str, **fields: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": message, **fields}


def to_http_error(error: Exception) -> HttpError:
    """Maps any exception to a response. An unexpected one is logged, and gives 500."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, ConfirmationRequiredError):
        return HttpError(409, str(error), confirmation_id=error.confirmation_id)
    if isinstance(error, SpkstreamError):
        return HttpError(400, str(error))
    log.error("A request failed.", exc_info=error)
    return HttpError(500, f"The daemon failed with {type(error).__name__}. See its log.")


class ConcurrencyLimiter:
    """Admits `limit` requests at once. A further one gets 503, and is not queued."""

    def __init__(self, limit: int, plural_noun: str) -> None:
        self._limit, self._plural_noun, self._active_count = limit, plural_noun, 0

    @contextmanager
    def acquire(self) -> Iterator[None]:
        if self._active_count >= self._limit:
            message = f"The daemon takes {self._limit} {self._plural_noun} at once. Try again."
            raise HttpError(503, message)
        self._active_count += 1
        try:
            yield
        finally:
            self._active_count -= 1


def encode_events(events: Sequence[Event]) -> bytes:
    """`events` in the format of server-sent events."""
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


class TimedStream(web.StreamResponse):
    """A streamed response that disconnects a client who reads nothing for `IDLE_TIMEOUT_S`."""

    def __init__(self, request: web.Request, content_type: str = EVENT_STREAM_TYPE) -> None:
        super().__init__(headers={"Content-Type": content_type, "X-Accel-Buffering": "no"})
        self._transport = request.transport

    async def send_bytes(self, content: bytes) -> None:
        try:
            for offset in range(0, len(content), WRITE_CHUNK_BYTES):
                async with asyncio.timeout(limits.IDLE_TIMEOUT_S):
                    await self.write(content[offset : offset + WRITE_CHUNK_BYTES])
        except TimeoutError:
            if self._transport:
                self._transport.abort()
            raise ConnectionResetError from None

    async def send_events(self, events: Sequence[Event]) -> None:
        await self.send_bytes(encode_events(events))


async def stream_progress(
    action: Action, send: Callable[[Sequence[Event]], Awaitable[None]]
) -> None:
    """Runs `action`, and sends its `progress` events and then a `result` or an `error`."""
    events: DropOldestQueue[Event] = DropOldestQueue(PROGRESS_QUEUE_SIZE)

    def report(progress: Progress) -> None:
        events.put({"type": "progress", **progress._asdict()})

    async def run_action() -> None:
        try:
            events.put({"type": "result", "result": await action(report)})
        except Exception as error:
            events.put({"type": "error", **to_http_error(error).body})
        events.close()
        await asyncio.Future()  # cancelled once the last event is sent

    async def send_events() -> None:
        while batch := await events.get_batch():
            await send(batch)

    await wait_first(run_action(), send_events())


async def respond_with_action(request: web.Request, action: Action) -> web.StreamResponse:
    """The result of `action` as JSON, or its progress too if the client accepts events."""
    if EVENT_STREAM_TYPE in request.headers.get("Accept", ""):
        stream = TimedStream(request)
        await stream.prepare(request)
        await stream_progress(action, stream.send_events)
        return stream
    notes: list[str] = []

    def collect_note(progress: Progress) -> None:
        if progress.fraction is None:
            notes.append(progress.text)

    result = await action(collect_note)
    return web.json_response({"result": result} | ({"notes": notes} if notes else {}))
