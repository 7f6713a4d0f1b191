"""The live stream: the bus's messages, with `levels` and `changed` events between them."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import ExitStack
from itertools import count

from aiohttp import web

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.queues import DropOldestQueue
from spkstream.protocol.messages import TYPES, Command, Message, Presence, Status
from spkstream.runtime.tasks import wait_first
from spkstream.services.web.access import Permission
from spkstream.services.web.responses import Event, HttpError, TimedStream

TICK_S = 0.2
TICKS_PER_PERMISSION_CHECK = 10
QUEUE_SIZE_PER_ROOM = 200
EVENT_TYPES = (*TYPES, "levels", "changed")


async def stream_messages(
    request: web.Request, context: ServiceContext, get_permission: Callable[[], Permission]
) -> web.StreamResponse:
    """Streams until the client disconnects, or its permission falls."""
    types = request.query.get("types", ",".join(EVENT_TYPES)).split(",")
    if not set(types) <= set(EVENT_TYPES):
        raise HttpError(400, f"`types` takes any of: {','.join(EVENT_TYPES)}.")
    response, permission = TimedStream(request), get_permission()

    def serialise_message(message: Message) -> Event:
        # The permission is read again, since a revoked token must get no further words.
        if isinstance(message, Command) and get_permission() is not Permission.FULL:
            return message.to_map() | {"text": ""}
        return message.to_map()

    async def relay_messages(queue: DropOldestQueue[Message]) -> None:
        while batch := await queue.get_batch():
            await response.send_events([serialise_message(message) for message in batch])

    async def send_ticks() -> None:
        sent_revisions: dict[str, int] = {}
        for tick in count(1):
            await response.send_events(_collect_events(context, types, sent_revisions))
            await asyncio.sleep(TICK_S)
            if tick % TICKS_PER_PERMISSION_CHECK == 0 and get_permission() < permission:
                return

    with ExitStack() as stack:
        queue_size = QUEUE_SIZE_PER_ROOM * len(context.rooms)
        queue = stack.enter_context(context.bus.subscribe(types, size=queue_size))
        if permission is Permission.FULL and "why" in request.query:
            stack.enter_context(context.recent.retain_audio())
        for message in context.bus.latest.values():
            if message.type in types and isinstance(message, Status | Presence):
                queue.put(message)
        await response.prepare(request)
        await wait_first(relay_messages(queue), send_ticks())
    return response


def _collect_events(
    context: ServiceContext, types: Collection[str], sent_revisions: dict[str, int]
) -> list[Event]:
    """One tick's events. Updates `sent_revisions`."""
    events: list[Event] = []
    if "levels" in types:
        levels = {
            name: {"t": round(room.clock_s, 2), "level_db": round(room.level_db, 1)}
            for name, room in context.rooms.items()
        }
        events.append({"type": "levels", "rooms": levels})
    if "changed" in types:
        for subject, revision in context.get_revisions().items():
            if sent_revisions.get(subject) != revision:
                sent_revisions[subject] = revision
                events.append({"type": "changed", "what": subject})
    return events
