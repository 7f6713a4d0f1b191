"""The service's entry point. It mirrors the daemon's state to the broker, and reconnects."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.node import resolve_node_name
from spkstream.daemon.person_index import PersonIndex
from spkstream.daemon.queues import DropOldestQueue
from spkstream.errors import SpkstreamError
from spkstream.protocol.messages import Message, Posterior, Presence, Status, Turn
from spkstream.runtime.backoff import Backoff
from spkstream.services.mqtt.connection import Broker, MqttConnection
from spkstream.services.mqtt.person_keys import KEYS_FILE_NAME
from spkstream.services.mqtt.rooms import SpeechTracker
from spkstream.services.mqtt.session import ActionRequest, MqttSession
from spkstream.services.mqtt.topics import Topics

REPLAY_CONNECT_TIMEOUT_S = 8.0
MAX_QUEUED_ACTIONS = 64
MAX_KNOWN_BOOTS = 8
MESSAGE_TYPES = Posterior.type, Turn.type, Presence.type, Status.type
log = logging.getLogger(__name__)


def serve(context: ServiceContext) -> AbstractAsyncContextManager[None]:
    """Publishes to the configured broker for the duration of the block."""
    return MqttBridge(context).run()


class MqttBridge:
    """Holds the state that outlasts a connection, and creates an `MqttSession` for each."""

    def __init__(self, context: ServiceContext) -> None:
        config, data_directory = context.config, context.enrolments.data_directory
        node = resolve_node_name(config, data_directory)
        if context.options.replay:  # it may run beside the daemon whose configuration it uses
            node += "-replay"
        self._context = context
        self._topics = Topics(config.mqtt.prefix, config.mqtt.discovery_prefix, node)
        self._broker = Broker.from_settings(config.mqtt)
        self._key_index = PersonIndex(
            data_directory.path / KEYS_FILE_NAME, read_only=context.options.replay
        )
        self._actions: DropOldestQueue[ActionRequest] = DropOldestQueue(MAX_QUEUED_ACTIONS)
        self._speech = SpeechTracker(self._on_speech_expiry)
        self._session: MqttSession | None = None
        self._first_attempt_done = asyncio.Event()
        self._last_log_text: str | None = None
        self._known_boots = [context.bus.boot]
        self._has_connected = False

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        context = self._context
        if context.options.replay:  # it could otherwise end before the broker has replied
            context.before_audio.append(self._wait_for_first_attempt)
        tasks = [context.spawn(self._keep_connected()), context.spawn(self._perform_actions())]
        try:
            async with context.deliver(self._publish_messages, MESSAGE_TYPES):
                yield
        finally:
            if self._session:
                await self._session.publish_offline()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _wait_for_first_attempt(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._first_attempt_done.wait(), REPLAY_CONNECT_TIMEOUT_S)

    async def _keep_connected(self) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._run_session()
                backoff.reset()
            except SpkstreamError as error:
                self._log_change(logging.WARNING, str(error))
            self._first_attempt_done.set()
            await asyncio.sleep(backoff.next_delay())

    async def _run_session(self) -> None:
        """Returns when an established connection is lost."""
        broker, topics, posteriors = self._broker, self._topics, self._speech.posteriors
        connection = MqttConnection(broker, f"{topics.prefix}-{topics.node}")
        session = MqttSession(
            self._context, connection, topics, self._key_index, posteriors, self._actions.put
        )
        async with connection.connect(will_topic=topics.format_node_topic("status")):
            if not await session.read_retained():
                raise SpkstreamError(f"The {broker} accepts the login, and then does not answer.")
            self._check_node_conflict(session.previous_boot)
            try:
                self._session = session
                with session.go_online():
                    self._log_change(logging.INFO, f"Publishing to the {broker}, as {topics.node}.")
                    self._first_attempt_done.set()
                    await connection.closed.wait()
            finally:
                self._session = None
        self._log_change(logging.WARNING, f"Lost the {broker}.")

    def _check_node_conflict(self, previous_boot: str | None) -> None:
        """On a reconnection, an unknown `previous_boot` means that the node name is shared."""
        if previous_boot and previous_boot not in self._known_boots:
            self._known_boots = [*self._known_boots[:MAX_KNOWN_BOOTS], previous_boot]
            if self._has_connected:
                log.error(
                    "Another daemon is also %s on the broker. Give each its own `instance`.",
                    self._topics.node,
                )
        self._has_connected = True

    def _log_change(self, level: int, text: str) -> None:
        if text != self._last_log_text:
            log.log(level, "%s", text)
        self._last_log_text = text

    async def _publish_messages(self, messages: list[Message]) -> None:
        for message in messages:
            self._speech.update(message)
            if self._session and isinstance(message, Turn):
                self._session.publish_turn(message)
        if self._session:
            self._session.publish_room_states({message.room for message in messages})

    def _on_speech_expiry(self, room: str) -> None:
        if self._session:
            self._session.publish_room_states([room])

    async def _perform_actions(self) -> None:
        async for action, arguments in self._actions:
            try:
                await self._context.controls.perform(action, arguments)
            except SpkstreamError as error:
                log.error("%s", error)
