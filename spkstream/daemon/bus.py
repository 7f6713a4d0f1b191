"""The message bus: adds the envelope to each message and fans it out. For the event loop only."""

import secrets
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from spkstream.daemon.queues import DropOldestQueue
from spkstream.protocol.messages import TYPES, Message

M = TypeVar("M", bound=Message)
QUEUE_SIZE = 1000  # messages


class _Subscription(NamedTuple):
    types: Collection[str]
    backpressure: bool


class MessageBus:
    def __init__(self, instance: str) -> None:
        self.instance = instance
        self.boot = secrets.token_hex(8)
        self.latest: dict[tuple[str, str], Message] = {}
        """The last message for each (type, room)."""
        self._sequence_numbers: Counter[tuple[str, str]] = Counter()
        self._subscriptions: dict[DropOldestQueue[Message], _Subscription] = {}

    def publish(self, message_class: type[M], *, room: str, t: float, **fields: Any) -> M:
        """Build, enqueue and return a message. `t` is the room's clock, in seconds."""
        topic = message_class.type, room
        message = message_class(
            room=room,
            instance=self.instance,
            boot=self.boot,
            seq=self._sequence_numbers[topic],
            time=time.time(),
            t=t,
            **fields,
        )
        self._sequence_numbers[topic] += 1
        self.latest[topic] = message
        for queue, subscription in self._subscriptions.items():
            if message_class.type in subscription.types:
                queue.put(message)
        return message

    @contextmanager
    def subscribe(
        self, types: Collection[str] = TYPES, *, size: int = QUEUE_SIZE, backpressure: bool = False
    ) -> Iterator[DropOldestQueue[Message]]:
        """Queue up to `size` messages of `types`, dropping the oldest on overflow.

        With `backpressure`, files and pipes wait until the queue is empty.
        """
        queue: DropOldestQueue[Message] = DropOldestQueue(size)
        self._subscriptions[queue] = _Subscription(types, backpressure)
        try:
            yield queue
        finally:
            queue.close()
            del self._subscriptions[queue]

    async def wait_for_consumers(self) -> None:
        """Wait until every subscription with backpressure has an empty queue."""
        for queue, subscription in list(self._subscriptions.items()):
            if subscription.backpressure:
                await queue.wait_until_empty()
