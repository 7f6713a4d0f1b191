"""One connection to the broker. It never reconnects, so no stale message is ever resent."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from spkstream.config.mqtt import MqttSettings
from spkstream.config.secrets import resolve_password, resolve_secret_path
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import Address, describe_os_error
from spkstream.runtime.tasks import wait_first
from spkstream.runtime.threads import WorkerThread

KEEPALIVE_S = 5  # the client times out after twice this, and the broker after 1.5 times
CONNECT_TIMEOUT_S = 6.0
MAX_PAYLOAD_BYTES = 1 << 20
OFFLINE, ONLINE = "offline", "online"


class IncomingMessage(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    """The broker stored it before this subscription (MQTT 3.1.1, section 3.3.1.3)."""


class Broker(NamedTuple):
    address: Address
    username: str | None
    password: str | None
    tls_context: ssl.SSLContext | None

    @classmethod
    def from_settings(cls, settings: MqttSettings) -> Self:
        """Reads the password and certificate files that `settings` names."""
        url = settings.parse_broker_url()
        password = resolve_password(settings.password_file, settings.password, url.password)
        tls_context = _create_tls_context(settings) if url.scheme == "mqtts" else None
        return cls(url.address, url.username, password, tls_context)

    def __repr__(self) -> str:
        return f"MQTT broker {self.address}"


def _create_tls_context(settings: MqttSettings) -> ssl.SSLContext:
    paths = settings.ca_file, settings.certificate_file, settings.key_file
    ca_path, certificate_path, key_path = (path and resolve_secret_path(path) for path in paths)
    try:
        context = ssl.create_default_context(cafile=ca_path)
        if certificate_path:
            # With no password, OpenSSL would prompt on the terminal.
            context.load_cert_chain(certificate_path, key_path, password="")
    except OSError as error:
        path_list = ", ".join(str(path) for path in paths if path)
        raise SpkstreamError(
            f"Cannot load {path_list}: {describe_os_error(error)}. "
            "MQTT needs PEM files with no passphrase."
        ) from None
    # Python 3.13 sets this flag, which rejects a CA certificate with no key usage extension, as
    # `openssl req -x509` creates them. The chain and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class MqttConnection:
    """Used on the event loop. The socket has its own thread, so a frozen broker blocks nothing."""

    def __init__(self, broker: Broker, client_id: str = "") -> None:
        self.closed = asyncio.Event()
        self._loop, self._broker = asyncio.get_running_loop(), broker
        self._message_handler: Callable[[IncomingMessage], None] | None = None
        self._accepted = asyncio.Event()
        self._refusal_reason: str | None = None
        self._pending_acks: dict[int, asyncio.Event] = {}
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        if broker.username:
            self._client.username_pw_set(broker.username, broker.password)
        if broker.tls_context:
            self._client.tls_set_context(broker.tls_context)

    @asynccontextmanager
    async def connect(self, will_topic: str | None = None) -> AsyncIterator[None]:
        """Stays connected for the block. If the connection is lost, `will_topic` gets `offline`."""
        client = self._client
        if will_topic:
            client.will_set(will_topic, OFFLINE, qos=1, retain=True)
        client.on_connect = self._wrap_callback(self._on_connect)
        client.on_disconnect = self._wrap_callback(lambda *_: self.closed.set())
        client.on_message = self._wrap_callback(self._on_message)
        client.on_publish = self._wrap_callback(self._on_publish)
        with WorkerThread("mqtt") as worker:
            try:
                await self._log_in(worker)
                yield
            finally:
                client.on_connect = client.on_disconnect = None
                client.on_message = client.on_publish = None
                worker.submit(client.disconnect)  # after a connect call that may still be blocked
                self.closed.set()

    def subscribe(self, topics: Iterable[str], handler: Callable[[IncomingMessage], None]) -> None:
        """Passes every message on `topics` to `handler`. Call it once."""
        self._message_handler = handler
        self._client.subscribe([(topic, 0) for topic in topics])

    def publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        self._client.publish(topic, payload, retain=retain)

    async def publish_with_ack(
        self, topic: str, payload: str, *, timeout_s: float, retain: bool = False
    ) -> bool:
        """Returns whether the broker acknowledged it, and so all before it, within `timeout_s`."""
        message_id = self._client.publish(topic, payload, qos=1, retain=retain).mid
        ack = self._pending_acks[message_id] = asyncio.Event()
        try:
            await wait_first(ack.wait(), self.closed.wait(), asyncio.sleep(timeout_s))
        finally:
            del self._pending_acks[message_id]
        return ack.is_set()

    async def _log_in(self, worker: WorkerThread) -> None:
        broker = self._broker
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await worker.call(self._open_socket)
                await wait_first(self._accepted.wait(), self.closed.wait())
        except ssl.SSLCertVerificationError as error:
            raise SpkstreamError(
                f"The {broker} is not trusted: {error.verify_message}. Check mqtt.ca_file, and "
                "that mqtt.url names the host in the certificate."
            ) from None
        except OSError as error:
            raise SpkstreamError(
                f"Cannot reach the {broker}: {describe_os_error(error)}. Check mqtt.url."
            ) from None
        if self._refusal_reason:
            raise SpkstreamError(
                f"The {broker} refuses: {self._refusal_reason}. "
                "Check mqtt.username and mqtt.password."
            )
        if not self._accepted.is_set():
            raise SpkstreamError(
                f"The {broker} does not answer the login. Check the port, and whether it requires "
                "mqtts:// or a client certificate."
            )

    def _open_socket(self) -> None:
        self._client.connect(*self._broker.address, keepalive=KEEPALIVE_S)
        if isinstance(connection := self._client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._client.loop_start()

    def _wrap_callback(self, handler: Callable[..., None]) -> Callable[..., None]:
        """Returns a paho callback that runs `handler` on the event loop."""

        def callback(client: Client, userdata: None, *arguments: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(handler, *arguments)

        return callback

    def _on_connect(self, flags: object, reason: ReasonCode, properties: object) -> None:
        self._refusal_reason = str(reason).lower() if reason.is_failure else None
        (self.closed if reason.is_failure else self._accepted).set()

    def _on_message(self, message: MQTTMessage) -> None:
        handler, payload = self._message_handler, bytes(message.payload)
        if handler and len(payload) <= MAX_PAYLOAD_BYTES and not self.closed.is_set():
            handler(IncomingMessage(message.topic, payload, bool(message.retain)))

    def _on_publish(self, message_id: int, *_: object) -> None:
        if message_id in self._pending_acks:
            self._pending_acks[message_id].set()


async def check_broker(settings: MqttSettings) -> str:
    """Logs in and out, and returns the broker's address.

    Raises:
        SpkstreamError: The login failed. The message names the setting to check.
    """
    async with MqttConnection(Broker.from_settings(settings)).connect():
        return str(settings.parse_broker_url().address)
