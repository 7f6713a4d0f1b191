"""Publishes the messages on a ZeroMQ PUB socket."""

import asyncio
import errno
import logging
import re
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace

import zmq

from spkstream.config.secrets import read_secret
from spkstream.daemon.context import ServiceContext
from spkstream.errors import SpkstreamError
from spkstream.protocol.curve import DAEMON, CurveKey
from spkstream.protocol.messages import DEFAULT_ENDPOINT, Command, Message
from spkstream.runtime.network import is_loopback

POLL_INTERVAL_S = 0.01
SUBSCRIPTION_DELAY_S = 0.2  # a subscriber's topics arrive one by one
SEND_TIMEOUT_S = 10.0  # how long `--fast` waits for a subscriber that has stopped reading
LINGER_S = 1.0
MAX_SUBSCRIPTION_BYTES = 1024
_FIRST_FRAME_FLAGS = zmq.NOBLOCK | zmq.SNDMORE
log = logging.getLogger(__name__)


def _is_open_to_network(endpoint: str) -> bool:
    match = re.fullmatch(r"(?!ipc:|inproc:)\w+://\[?(.*?)\]?:[^:]*", endpoint)
    return bool(match and match[1] != "lo" and not is_loopback(match[1]))


class Publisher:
    """An XPUB socket: a PUB socket to its subscribers, which also reports their subscriptions."""

    def __init__(
        self,
        endpoint: str,
        *,
        lossless: bool,
        key: CurveKey | None = None,
        command_text: bool | None = None,
    ) -> None:
        """Bind `endpoint`.

        Args:
            lossless: Wait up to `SEND_TIMEOUT_S` for a slow subscriber, instead of dropping.
            key: Admit only its holders, with CURVE.
            command_text: Whether `command` messages carry their text. With None they do only
                where access is restricted: by `key`, or by the permissions of an ipc:// file.
        """
        # An abstract socket, ipc://@NAME, has no file and so no permissions.
        is_restricted = key is not None or bool(re.match("ipc://[^@]", endpoint))
        self._sends_command_text = is_restricted if command_text is None else command_text
        if key is None and _is_open_to_network(endpoint):
            raise SpkstreamError(
                f"{endpoint} would tell the whole network who is at home. Run `spkstream keys`, "
                "and set zeromq.key_file as it says."
            )
        self._context, self._cleanup = zmq.Context(), ExitStack()
        self._cleanup.callback(self._context.term)
        self._socket = self._context.socket(zmq.XPUB)
        if key:
            self._enable_curve(key)
        self._cleanup.callback(self._socket.close)
        self._socket.tcp_keepalive = 1  # or a machine that lost power stays subscribed for ever
        self._socket.xpub_nodrop = lossless
        self._socket.linger = round(1e3 * (SEND_TIMEOUT_S if lossless else LINGER_S))
        self._socket.maxmsgsize = MAX_SUBSCRIPTION_BYTES
        self._socket.ipv6 = "[" in endpoint
        self._topics: set[bytes] = set()
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close()
            hint = (
                "Is another daemon running? Choose another endpoint with --publish."
                if error.errno == errno.EADDRINUSE
                else f"An endpoint looks like {DEFAULT_ENDPOINT} or ipc:///tmp/spkstream."
            )
            reason = zmq.strerror(error.errno or 0)
            raise SpkstreamError(f"Cannot publish on {endpoint!r}: {reason}. {hint}") from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _enable_curve(self, key: CurveKey) -> None:
        """CURVE alone only encrypts: without an authenticator, any subscriber's key is accepted."""
        from zmq.auth.thread import ThreadAuthenticator

        authenticator = ThreadAuthenticator(self._context)
        authenticator.configure_curve_callback(credentials_provider=key)
        authenticator.start()
        self._cleanup.callback(authenticator.stop)
        self._socket.curve_server, self._socket.curve_secretkey = True, key.secret

    def has_subscribers(self) -> bool:
        # A topic is reported when its first subscriber connects and when its last one leaves.
        while self._socket.poll(0):
            subscription = self._socket.recv()
            if subscription.startswith(b"\x01"):
                self._topics.add(subscription[1:])
            elif subscription.startswith(b"\x00"):
                self._topics.discard(subscription[1:])
        return bool(self._topics)

    async def wait_for_subscriber(self) -> None:
        log.info("Waiting for a subscriber.")
        while not self.has_subscribers():  # noqa: ASYNC110 (the socket's descriptor fires on edges)
            await asyncio.sleep(5 * POLL_INTERVAL_S)
        await asyncio.sleep(SUBSCRIPTION_DELAY_S)

    async def send(self, messages: list[Message]) -> None:
        if self.has_subscribers():
            for message in messages:
                if isinstance(message, Command) and not self._sends_command_text:
                    message = replace(message, text="")
                await self._send_frames(*message.to_frames())

    async def _send_frames(self, topic: bytes, body: bytes) -> None:
        deadline = time.monotonic() + SEND_TIMEOUT_S
        while True:
            try:
                self._socket.send(topic, _FIRST_FRAME_FLAGS)  # only a first frame can be refused
                self._socket.send(body, zmq.NOBLOCK)
                return
            except zmq.Again:  # only while lossless
                if time.monotonic() > deadline:
                    log.warning("A subscriber has stopped reading, so it will miss messages.")
                    self._socket.xpub_nodrop = False
                    self._socket.linger = round(1e3 * LINGER_S)
                await asyncio.sleep(POLL_INTERVAL_S)

    def close(self) -> None:
        self._cleanup.close()


@asynccontextmanager
async def serve(context: ServiceContext) -> AsyncIterator[None]:
    fast, settings = context.options.fast, context.config.zeromq
    key = CurveKey.parse(read_secret(settings.key_file)) if settings.key_file else None
    if key and key.role != DAEMON:
        raise SpkstreamError("zeromq.key_file is a subscriber's key. Give it daemon.key instead.")
    publisher = Publisher(
        settings.publish, lossless=fast, key=key, command_text=settings.command_text
    )
    with closing(publisher):
        log.info("Publishing on %s%s.", publisher.endpoint, ", to holders of a key" if key else "")
        if context.options.wait_for_subscriber:
            context.before_audio.append(publisher.wait_for_subscriber)
        async with context.deliver(publisher.send, backpressure=fast):
            yield
