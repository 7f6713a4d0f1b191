"""Everything that a service may use of the running daemon."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from spkstream.config.settings import Config
from spkstream.daemon.bus import QUEUE_SIZE, MessageBus
from spkstream.daemon.commands import CommandPublisher
from spkstream.daemon.controls import Controls
from spkstream.daemon.enrolment_manager import EnrolmentManager
from spkstream.daemon.lifecycle import SHUTDOWN_TIMEOUT_S, Lifecycle
from spkstream.daemon.location.locator import Locator
from spkstream.daemon.options import RunOptions
from spkstream.daemon.recent_speech import RecentSpeech
from spkstream.daemon.room_controller import RoomController
from spkstream.protocol.messages import TYPES, Message
from spkstream.runtime.tasks import wait_first


@dataclass(frozen=True, kw_only=True)
class ServiceContext:
    """A service is `serve(context)`, an async context manager. All members are for the event loop.

    A service observes the daemon through `deliver` and `Listeners`, and changes it through
    `controls`. An exception on entering `serve` aborts the start.
    """

    config: Config
    options: RunOptions
    bus: MessageBus
    rooms: Mapping[str, RoomController]
    enrolments: EnrolmentManager
    locator: Locator
    commands: CommandPublisher
    recent: RecentSpeech
    controls: Controls
    lifecycle: Lifecycle
    get_revisions: Callable[[], dict[str, int]]
    """Counters for `people`, `unknown`, `turns` and `history`, which change with that data."""
    before_audio: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Awaited after every service has started, and before any input is opened."""

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `coroutine` until the services have stopped. An exception in it stops the daemon."""
        return self.lifecycle.spawn(coroutine)

    def stop(self) -> None:
        self.lifecycle.stop()

    @asynccontextmanager
    async def deliver(
        self,
        send: Callable[[list[Message]], Awaitable[None]],
        types: Collection[str] = TYPES,
        *,
        backpressure: bool = False,
    ) -> AsyncIterator[None]:
        """Pass published messages of `types` to `send`, in batches, during the `with` block.

        Without `backpressure` a slow `send` loses the oldest messages; with it, files and pipes
        wait. On exit, `send` has `SHUTDOWN_TIMEOUT_S` to drain the queue.
        """

        async def forward_batches() -> None:
            while batch := await queue.get_batch():
                await send(batch)

        size = QUEUE_SIZE * len(self.rooms)
        with self.bus.subscribe(types, size=size, backpressure=backpressure) as queue:
            task = self.spawn(forward_batches())
            try:
                yield
            finally:
                queue.close()
                if backpressure:
                    await wait_first(asyncio.wait([task]), self.lifecycle.stopping.wait())
                await asyncio.wait([task], timeout=SHUTDOWN_TIMEOUT_S)
                task.cancel()
