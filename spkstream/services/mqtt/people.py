"""Synchronises people's locations between daemons. The last message on the broker wins."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from spkstream.daemon.location.locator import Locator
from spkstream.daemon.location.observations import LOCAL_NODE, RoomAddress, TurnObservation
from spkstream.daemon.node import NODE_PATTERN
from spkstream.services.mqtt.connection import IncomingMessage, MqttConnection
from spkstream.services.mqtt.payloads import (
    NONE_STATE,
    PersonLocation,
    SharedObservation,
    parse_payload,
)
from spkstream.services.mqtt.topics import Topics

OBSERVATION_INTERVAL_S = 0.3  # less than the time for which a locator waits for other rooms
MAX_TRACKED_PEOPLE = 4096


class LocationSync:
    """Valid for the lifetime of one connection. All dictionaries are indexed by person key."""

    def __init__(self, connection: MqttConnection, topics: Topics, locator: Locator) -> None:
        self._connection, self._topics, self._locator = connection, topics, locator
        self._member_names: dict[str, str] = {}
        self._on_broker: dict[str, PersonLocation] = {}
        self._in_flight: dict[str, PersonLocation] = {}
        self._shared_at_s: dict[str, float] = {}

    def get_names_on_broker(self) -> dict[str, str]:
        """Returns the name under each person key, for people of any daemon."""
        return {key: location.name for key, location in self._on_broker.items()}

    def set_members(self, person_keys: Mapping[str, str]) -> None:
        """Takes this daemon's members, as a key for each name."""
        previous = self._member_names
        self._member_names = {key: name for name, key in person_keys.items()}
        for key in previous.keys() - self._member_names.keys():
            self._in_flight.pop(key, None)
            if key in self._on_broker and self._on_broker[key].node == self._topics.node:
                del self._on_broker[key]  # even if another daemon knows the person
                self._connection.publish(self._topics.format_person_topic(key), "", retain=True)
        for key in self._member_names.keys() - previous.keys():
            if key in self._on_broker:
                self._adopt_location(key, is_new=False)

    def publish_location(self, name: str) -> None:
        """Publishes where the locator has placed `name`, unless the broker already has that."""
        key = next((key for key, member in self._member_names.items() if member == name), None)
        placement = self._locator.placements.get(name)
        address = placement.site if placement else None
        location = PersonLocation(
            name=name,
            room=address.room if address else NONE_STATE,
            node=(address.node or self._topics.node) if address else None,
            last_heard=datetime.fromtimestamp(placement.last_heard, UTC) if placement else None,
        )
        if key and location != self._on_broker.get(key):
            self._on_broker[key] = self._in_flight[key] = location
            topic = self._topics.format_person_topic(key)
            self._connection.publish(topic, location.model_dump_json(), retain=True)

    def receive_location(self, key: str, message: IncomingMessage) -> None:
        location, previous = (
            parse_payload(PersonLocation, message.payload),
            self._on_broker.get(key),
        )
        if key in self._in_flight:  # until ours is echoed, whatever arrives precedes it
            if location == self._in_flight[key]:
                del self._in_flight[key]
        elif location is None:
            self._on_broker.pop(key, None)
        elif key in self._member_names:
            self._on_broker[key] = location
            was_heard = previous is None or previous.last_heard != location.last_heard
            is_new = was_heard and not message.retained and location.node is not None
            self._adopt_location(key, is_new=is_new)
        elif re.fullmatch(NODE_PATTERN, key) and (
            previous or len(self._on_broker) < MAX_TRACKED_PEOPLE
        ):
            self._on_broker[key] = location

    def _adopt_location(self, key: str, *, is_new: bool) -> None:
        """With `is_new`, the person was heard just now, whatever the sender's clock says."""
        name, location = self._member_names[key], self._on_broker[key]
        if location.last_heard is None:
            return
        last_heard, placement = location.last_heard.timestamp(), self._locator.placements.get(name)
        if is_new or placement is None or last_heard >= placement.last_heard:
            node = LOCAL_NODE if location.node == self._topics.node else location.node
            address = None if node is None else RoomAddress(node, location.room)
            age_s = 0.0 if is_new else max(0.0, time.time() - last_heard)
            self._locator.adopt_placement(name, address, last_heard, age_s)

    def publish_observation(self, observation: TurnObservation, ended: bool) -> None:
        """Tells other daemons of a turn: at its end, and every `OBSERVATION_INTERVAL_S` before."""
        now_s, room = time.monotonic(), observation.site.room
        is_due = ended or now_s - self._shared_at_s.get(room, 0) >= OBSERVATION_INTERVAL_S
        if self._locator.has_peers and is_due:
            self._shared_at_s[room] = now_s
            shared = SharedObservation.model_construct(
                room=room,
                turn_id=observation.turn_id,
                speaker=observation.speaker,
                began_ago_s=round(now_s - observation.start_s, 2),
                ended_ago_s=round(now_s - observation.end_s, 2),
                nearness_db=round(observation.nearness_db, 1),
                media_playing=observation.media_playing,
            )
            topic = self._topics.format_node_topic("heard")
            self._connection.publish(topic, shared.model_dump_json())

    def receive_observation(self, node: str, message: IncomingMessage) -> None:
        if not message.retained and (shared := parse_payload(SharedObservation, message.payload)):
            now_s = time.monotonic()
            self._locator.observations.add(
                TurnObservation(
                    RoomAddress(node, shared.room),
                    shared.turn_id,
                    shared.speaker,
                    now_s - shared.began_ago_s,
                    now_s - shared.ended_ago_s,
                    shared.nearness_db,
                    shared.media_playing,
                )
            )
