"""Blocking calls from asyncio, for functions that may never return."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Self, TypeVar

T = TypeVar("T")


def run_into_future(future: Future[T], function: Callable[[], T]) -> None:
    """Store the result or exception of `function` in `future`. Skip a cancelled future."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)


class WorkerThread:
    """A daemon thread that runs calls in order. Unlike an executor, it cannot block exit."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        threading.Thread(target=self._run_calls, name=name, daemon=True).start()

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """Queue `function` and return its future."""
        future: Future[T] = Future()
        self._calls.put((future, function))
        return future

    async def call(self, function: Callable[[], T]) -> T:
        """Queue `function` and await its result."""
        return await asyncio.wrap_future(self.submit(function))

    def close(self) -> None:
        """Stop the thread after the queued calls, without waiting for it."""
        self._calls.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_calls(self) -> None:
        while call := self._calls.get():
            run_into_future(*call)
            del call  # release its arguments, which may be a whole upload, while idle
