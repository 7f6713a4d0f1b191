"""Subscribers to one or more daemons. They import none of the numerical code."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Self

import zmq
import zmq.asyncio

from spkstream.errors import SpkstreamError
from spkstream.protocol.curve import CurveKey
from spkstream.protocol.messages import DEFAULT_ENDPOINT, TYPES, Message, parse_frames

MAX_MESSAGE_BYTES = 1 << 22
KEEPALIVE_S = 10
MAX_POLL_S = 0.5  # on Windows, Ctrl-C does not interrupt a poll


class _Connection:
    def __init__(
        self,
        *endpoints: str,
        types: Sequence[str] = (),
        rooms: Sequence[str] = (),
        key: str | None = None,
    ) -> None:
        """Connect to `endpoints`, by default the local daemon's. It may start later, or restart.

        Args:
            types: The message types to receive, by default all.
            rooms: The rooms to receive, by default all.
            key: The content of a file from `spkstream keys`, for daemons that require one.
        """
        if unknown_types := [name for name in types if name not in TYPES]:
            raise SpkstreamError(
                f"{unknown_types[0]!r} is not a message type. Use {', '.join(TYPES)}."
            )
        parsed_key = None if key is None else CurveKey.parse(key)
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.MAXMSGSIZE, MAX_MESSAGE_BYTES)
        # A subscriber never sends, so only keepalives reveal a daemon that has lost power.
        self._socket.set(zmq.TCP_KEEPALIVE, 1)
        self._socket.set(zmq.TCP_KEEPALIVE_IDLE, KEEPALIVE_S)
        self._socket.set(zmq.TCP_KEEPALIVE_INTVL, KEEPALIVE_S)
        if parsed_key:
            parsed_key.configure_client(self._socket)
        self._socket.set(zmq.IPV6, any("[" in endpoint for endpoint in endpoints))
        for message_type in types or TYPES:
            for topic in [f"{message_type}/{room}/" for room in rooms] or [f"{message_type}/"]:
                self._socket.subscribe(topic)
        for endpoint in endpoints or [DEFAULT_ENDPOINT]:
            try:
                self._socket.connect(endpoint)
            except zmq.ZMQError as error:
                self.close()
                raise SpkstreamError(
                    f"Cannot connect to {endpoint!r}: {zmq.strerror(error.errno or 0)}. "
                    f"An endpoint looks like {DEFAULT_ENDPOINT}."
                ) from None

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscriber(_Connection):
    """A blocking subscriber, which is a context manager and an iterator of messages.

    Example:
        with Subscriber(types=["turn"]) as turns:
            for turn in turns:
                print(turn.room, turn.speaker)
    """

    def receive(self, timeout_s: float | None = None) -> Message:
        """Return the next message. Raises `TimeoutError` if none arrives within `timeout_s`."""
        deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while True:
            poll_s = min(MAX_POLL_S, max(0, deadline - time.monotonic()))
            if self._socket.poll(math.ceil(1000 * poll_s)):
                if message := parse_frames(self._socket.recv_multipart()):
                    return message
            elif time.monotonic() >= deadline:
                raise TimeoutError(f"no message within {timeout_s} s")

    def __iter__(self) -> Iterator[Message]:
        while True:
            yield self.receive()


class AsyncSubscriber(_Connection):
    """`Subscriber` for asyncio: `async with`, `async for` and `await receive()`."""

    _async_socket: zmq.asyncio.Socket | None = None

    async def receive(self, timeout_s: float | None = None) -> Message:
        if self._async_socket is None:
            self._async_socket = zmq.asyncio.Socket.from_socket(self._socket)
        async with asyncio.timeout(timeout_s):
            while True:
                if message := parse_frames(await self._async_socket.recv_multipart()):
                    return message

    def close(self) -> None:
        (self._async_socket or self._socket).close()

    async def __aiter__(self) -> AsyncIterator[Message]:
        while True:
            yield await self.receive()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
