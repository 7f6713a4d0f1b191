"""The state of one connection: reads the retained topics, then publishes everything again."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.node import NODE_PATTERN
from spkstream.daemon.person_index import PersonIndex
from spkstream.protocol.messages import Posterior, Turn
from spkstream.services.mqtt.commands import CommandSensors
from spkstream.services.mqtt.connection import (
    CONNECT_TIMEOUT_S,
    OFFLINE,
    ONLINE,
    IncomingMessage,
    MqttConnection,
)
from spkstream.services.mqtt.discovery import build_person_device, build_room_device
from spkstream.services.mqtt.payloads import RetainedTopicIndex, encode_json, parse_payload
from spkstream.services.mqtt.people import LocationSync
from spkstream.services.mqtt.person_keys import assign_person_keys
from spkstream.services.mqtt.retained import MAX_PEERS, RetainedTopics
from spkstream.services.mqtt.rooms import encode_room_state, encode_turn_event
from spkstream.services.mqtt.topics import Topics

RETAINED_DELAY_S = 0.2  # MQTT does not signal the end of the retained messages
OFFLINE_TIMEOUT_S = 1.0
SWITCH_ACTIONS = {"mute": ("mute", "muted"), "media": ("set_media_playing", "playing")}
SWITCH_VALUES = {b"ON": True, b"OFF": False}
ActionRequest = tuple[str, dict[str, object]]
log = logging.getLogger(__name__)


class MqttSession:
    """Valid for the lifetime of one connection.

    Args:
        context: The daemon's state.
        connection: An open connection.
        topics: This daemon's topic names.
        key_index: The stored person keys.
        posteriors: The latest posterior of each room in which someone is speaking.
        request_action: Queues the control action that a switch asks for.
    """

    def __init__(
        self,
        context: ServiceContext,
        connection: MqttConnection,
        topics: Topics,
        key_index: PersonIndex,
        posteriors: Mapping[str, Posterior],
        request_action: Callable[[ActionRequest], None],
    ) -> None:
        self.previous_boot: str | None = None
        """The `boot` of the daemon that last published under this node name."""
        self._context, self._connection, self._topics = context, connection, topics
        self._key_index, self._posteriors = key_index, posteriors
        self._request_action = request_action
        config = context.config
        # The HTTP transcription route accepts commands for any room.
        command_rooms = config.rooms if config.web.transcription_url else config.get_proxy_ports()
        self._commands = CommandSensors(connection, topics, command_rooms, config.wyoming.expire_s)
        self._retained = RetainedTopics(connection, topics, context.bus.boot)
        self._locations = LocationSync(connection, topics, context.locator)
        self._person_keys: dict[str, str] = {}
        self._online_peers: set[str] = set()
        self._is_online = False

    async def read_retained(self) -> bool:
        """Subscribes, and waits for the retained messages. Returns whether the broker replied."""
        topics = self._topics
        subscriptions = [
            *(topics.format_node_topic(leaf, "+") for leaf in ("status", "ledger", "heard")),
            topics.format_person_topic("+"),
            topics.format_room_topic("+", "+/set"),
            f"{topics.discovery_prefix}/status",
        ]
        self._connection.subscribe(subscriptions, self._receive_message)
        acknowledged = await self._connection.publish_with_ack(
            topics.format_node_topic("sync"), "", timeout_s=CONNECT_TIMEOUT_S
        )
        await asyncio.sleep(RETAINED_DELAY_S)
        return acknowledged

    @contextmanager
    def go_online(self) -> Iterator[None]:
        """Publishes every device and state, and follows the daemon for the block."""
        context, locator, locations = self._context, self._context.locator, self._locations
        subscriptions = (
            context.enrolments.listeners.subscribe(lambda _: self._publish_devices()),
            locator.placement_listeners.subscribe(locations.publish_location),
            locator.observation_listeners.subscribe(locations.publish_observation),
        )
        with ExitStack() as stack:
            for subscription in subscriptions:
                stack.enter_context(subscription)
            context.commands.listeners.append(self._commands)
            stack.callback(context.commands.listeners.remove, self._commands)
            stack.callback(context.spawn(self._commands.refresh_idle_sensors()).cancel)
            self._is_online = True
            try:
                self._publish_devices()
                for room in self._commands.topics:
                    self._commands.reset(room, retain=True)
                # Last, so that no entity becomes available with a stale state.
                self._retained.publish_if_changed(self._topics.format_node_topic("status"), ONLINE)
                yield
            finally:
                self._is_online = locator.has_peers = False

    async def publish_offline(self) -> None:
        """The broker does not send the will after a clean disconnection."""
        await self._connection.publish_with_ack(
            self._topics.format_node_topic("status"),
            OFFLINE,
            timeout_s=OFFLINE_TIMEOUT_S,
            retain=True,
        )

    def publish_room_states(self, rooms: Iterable[str]) -> None:
        for room in rooms:
            controller, posterior = self._context.rooms[room], self._posteriors.get(room)
            state = encode_room_state(controller, posterior, self._person_keys)
            self._retained.publish_if_changed(self._topics.format_room_topic(room, "state"), state)

    def publish_turn(self, turn: Turn) -> None:
        topic = self._topics.format_room_topic(turn.room, "turn")
        self._connection.publish(topic, encode_turn_event(turn, self._person_keys))

    def _update_person_keys(self) -> None:
        prefix = self._topics.format_person_topic("")
        self._person_keys = self._commands.person_keys = assign_person_keys(
            self._key_index,
            self._context.enrolments.snapshot.people,
            self._locations.get_names_on_broker(),
            {topic.removeprefix(prefix) for topic in self._retained.owned},
        )
        self._locations.set_members(self._person_keys)

    def _publish_devices(self) -> None:
        """Devices precede states, because a sensor rejects a name that is not in its options."""
        self._update_person_keys()
        topics, commands, person_keys = self._topics, self._commands, self._person_keys
        devices, state_topics = {}, list(commands.topics.values())
        for room in self._context.rooms:
            expire_after_s = commands.expire_after_s if room in commands.topics else None
            topic = topics.format_discovery_topic(topics.format_room_device_id(room))
            devices[topic] = build_room_device(topics, room, person_keys, expire_after_s)
            state_topics.append(topics.format_room_topic(room, "state"))
        for name, key in person_keys.items():
            topic = topics.format_discovery_topic(topics.format_person_device_id(key))
            nodes = [topics.node, *self._retained.find_peer_owners(topic)]
            devices[topic] = build_person_device(topics, name, key, nodes)
            state_topics.append(topics.format_person_topic(key))
        self._retained.set_owned([*devices, *state_topics])
        for topic, device in devices.items():
            self._retained.publish_if_changed(topic, encode_json(device))
        self.publish_room_states(self._context.rooms)
        for name in person_keys:
            self._locations.publish_location(name)

    def _receive_message(self, message: IncomingMessage) -> None:
        topics = self._topics
        if message.topic == f"{topics.discovery_prefix}/status":
            if message.payload == ONLINE.encode() and self._is_online:
                self._retained.republish_all()
            return
        match message.topic.removeprefix(f"{topics.prefix}/").split("/"):
            case [_, "rooms", room, switch, "set"] if switch in SWITCH_ACTIONS and message.payload:
                value = SWITCH_VALUES.get(message.payload.strip().upper())
                if message.retained or value is None:
                    log.warning("Ignored %r: a switch takes ON or OFF, unretained.", message.topic)
                else:
                    action, argument = SWITCH_ACTIONS[switch]
                    self._request_action((action, {"room": room, argument: value}))
            case [node, "status" | "ledger" | "heard" as leaf] if re.fullmatch(NODE_PATTERN, node):
                self._receive_from_node(node, leaf, message)
            case ["people", key]:
                self._locations.receive_location(key, message)

    def _receive_from_node(self, node: str, leaf: str, message: IncomingMessage) -> None:
        if node == self._topics.node:
            if leaf == "ledger" and not self._is_online:
                index = parse_payload(RetainedTopicIndex, message.payload)
                self.previous_boot = index.boot if index else None
                self._retained.receive_index(node, index)
        elif leaf == "heard":
            self._locations.receive_observation(node, message)
        elif leaf == "ledger":
            self._retained.receive_index(node, parse_payload(RetainedTopicIndex, message.payload))
            if self._is_online:
                self._publish_devices()
        else:
            self._online_peers.discard(node)
            if message.payload == ONLINE.encode() and len(self._online_peers) < MAX_PEERS:
                self._online_peers.add(node)
            self._context.locator.has_peers = bool(self._online_peers)
