"""The background tasks of one run of the daemon, and the request to stop it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

STOPPED_REASON = "The daemon has stopped."
SHUTDOWN_TIMEOUT_S = 3.0  # for each step of the shutdown


class Lifecycle:
    def __init__(self) -> None:
        self.started, self.stopping = asyncio.Event(), asyncio.Event()
        self.stop_reason = STOPPED_REASON
        self.error: BaseException | None = None
        """The first exception that a spawned task raised."""
        self._tasks: set[asyncio.Task[None]] = set()

    def stop(self, reason: str = STOPPED_REASON) -> None:
        """Request the shutdown. `reason` goes into each room's last status."""
        self.stop_reason = reason
        self.stopping.set()

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `coroutine` until `cancel_tasks`. An exception in it stops the daemon."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self.error = self.error or task.exception()
            self.stop()
