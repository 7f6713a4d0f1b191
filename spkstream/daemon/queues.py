"""The bounded queue between a producer that cannot wait and a consumer that may stall."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from itertools import filterfalse
from typing import Generic, TypeVar

T = TypeVar("T")


class DropOldestQueue(Generic[T]):
    """For one consumer, on the event loop. `put` on a full queue drops the oldest item."""

    def __init__(self, size: int) -> None:
        self._items: deque[T] = deque(maxlen=size)
        self._filled, self._emptied = asyncio.Event(), asyncio.Event()
        self.closed = False
        self.dropped_count = 0

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: T) -> None:
        if not self.closed:
            self.dropped_count += len(self._items) == self._items.maxlen
            self._items.append(item)
            self._filled.set()

    def close(self) -> None:
        """Reject further items. The consumer still gets those that are queued."""
        self.closed = True
        self._filled.set()
        self._emptied.set()

    def discard(self, predicate: Callable[[T], bool]) -> None:
        """Remove the queued items that satisfy `predicate`."""
        self._items = deque(filterfalse(predicate, self._items), self._items.maxlen)

    async def get(self) -> T:
        """Wait for an item and return the oldest. Not for a queue that is closed or awaited."""
        while not self._items:
            self._filled.clear()
            await self._filled.wait()
        return self._items.popleft()

    async def get_batch(self) -> list[T]:
        """Wait for an item and return all that are queued. The list is empty after `close`."""
        while not (self._items or self.closed):
            self._filled.clear()
            await self._filled.wait()
        items = list(self._items)
        self._items.clear()
        self._emptied.set()
        return items

    async def wait_until_empty(self) -> None:
        while self._items and not self.closed:
            self._emptied.clear()
            await self._emptied.wait()

    async def __aiter__(self) -> AsyncIterator[T]:
        while items := await self.get_batch():
            for item in items:
                yield item
