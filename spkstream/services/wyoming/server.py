"""One room's listening port and its connections."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from wyoming.error import Error
from wyoming.event import async_write_event

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.log_throttle import LogThrottle
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import Address, describe_os_error, is_sender_allowed
from spkstream.services.wyoming.commands import CommandTracker
from spkstream.services.wyoming.relay import Relay
from spkstream.sources.wyoming_events import MAX_EVENT_BYTES

MAX_CONNECTIONS = 16
CLOSE_TIMEOUT_S = 1.0
log = logging.getLogger(__name__)


class ProxyServer:
    """Accepts Wyoming clients for `room`, and runs a `Relay` for each."""

    def __init__(self, context: ServiceContext, room: str) -> None:
        self._settings, self._room = context.config.wyoming, room
        self._tracker = CommandTracker(context, room)
        self._connections: set[asyncio.Task[None]] = set()
        self._relay_count = 0
        self._log_throttle = LogThrottle()

    @asynccontextmanager
    async def listen(self, address: Address) -> AsyncIterator[None]:
        """Listens on `address` for the duration of the block."""
        room = self._room
        try:
            server = await asyncio.start_server(self._accept, *address, limit=MAX_EVENT_BYTES)
        except OSError as error:
            raise SpkstreamError(
                f"Cannot listen on {address}: {describe_os_error(error)}. "
                f"Change rooms.{room}.proxy."
            ) from None
        log.info("%s: proxying %s to %s.", room, address, self._settings.parse_upstream())
        try:
            yield
        finally:
            server.close()
            for task in self._connections:
                task.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if peer and not is_sender_allowed(self._settings.allow, peer[0]):
            self._warn(f"Refused {peer[0]}. If it is Home Assistant, add it to wyoming.allow.")
        # Connections beyond MAX_CONNECTIONS stay open only to receive an error event.
        elif peer and len(self._connections) < 2 * MAX_CONNECTIONS:
            task = asyncio.create_task(self._serve_client(reader, writer))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)
            return
        writer.transport.abort()

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._relay_count += 1
        try:
            try:
                if self._relay_count > MAX_CONNECTIONS:
                    raise SpkstreamError(f"A port accepts {MAX_CONNECTIONS} connections at once.")
                await Relay(self._settings, self._tracker, (reader, writer)).run()
            finally:
                self._relay_count -= 1
            await _close_gracefully(reader, writer, None)
        except SpkstreamError as error:
            self._warn(str(error))
            await _close_gracefully(reader, writer, str(error))
        finally:
            writer.transport.abort()

    def _warn(self, text: str) -> None:
        if self._log_throttle.should_log(text):
            log.warning("%s: proxy: %s", self._room, text)


async def _close_gracefully(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, error_text: str | None
) -> None:
    """Drains `reader`: closing with unread data resets the connection, and loses the last event."""
    with suppress(OSError):
        async with asyncio.timeout(CLOSE_TIMEOUT_S):
            if error_text:
                await async_write_event(Error(error_text, "spkstream").event(), writer)
            writer.write_eof()
            while await reader.read(MAX_EVENT_BYTES):
                pass
