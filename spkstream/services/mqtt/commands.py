"""The sensor that says who gave a room's current voice command."""

import asyncio
from collections.abc import Collection, Mapping

from spkstream.audio.framing import FloatArray
from spkstream.protocol.messages import Command
from spkstream.services.mqtt.connection import MqttConnection
from spkstream.services.mqtt.payloads import encode_json
from spkstream.services.mqtt.rooms import describe_speaker
from spkstream.services.mqtt.topics import Topics

ACK_TIMEOUT_S = 0.3  # the longest that a frozen broker can delay a transcript
REFRESH_INTERVAL_S = 4.0
_IDLE_PAYLOAD = encode_json(describe_speaker(None, {}) | {"command_id": None, "dropped": False})


class CommandSensors:
    """A `CommandListener` for one connection. Only `none` is retained, so no name is replayed.

    Args:
        connection: The connection to publish on.
        topics: This daemon's topic names.
        rooms: The rooms that have a sensor.
        expire_s: How long a name stays after its transcript.
    """

    def __init__(
        self, connection: MqttConnection, topics: Topics, rooms: Collection[str], expire_s: float
    ) -> None:
        self.topics = {room: topics.format_room_topic(room, "command") for room in rooms}
        self.person_keys: Mapping[str, str] = {}
        self.expire_after_s = round(expire_s + 2 * REFRESH_INTERVAL_S)
        """Home Assistant's own expiry, which applies if it receives nothing more."""
        self._connection, self._expire_s = connection, expire_s
        self._expiry_timers: dict[str, asyncio.TimerHandle] = {}

    def reset(self, room: str, *, retain: bool = False) -> None:
        self._cancel_expiry(room)
        self._connection.publish(self.topics[room], _IDLE_PAYLOAD, retain=retain)

    def on_command_start(self, room: str) -> None:
        if room in self.topics:
            self.reset(room)

    async def on_command(self, command: Command, audio: FloatArray | None) -> None:
        """Returns once the broker has the speaker, or after `ACK_TIMEOUT_S`."""
        room, loop = command.room, asyncio.get_running_loop()
        if room in self.topics:
            self._cancel_expiry(room)
            self._expiry_timers[room] = loop.call_later(self._expire_s, self.reset, room)
            fields = {"command_id": command.command_id, "dropped": command.dropped}
            payload = encode_json(describe_speaker(command, self.person_keys) | fields)
            await self._connection.publish_with_ack(
                self.topics[room], payload, timeout_s=ACK_TIMEOUT_S
            )

    async def refresh_idle_sensors(self) -> None:
        """Runs until cancelled, so that an idle sensor does not expire in Home Assistant."""
        while True:
            await asyncio.sleep(REFRESH_INTERVAL_S)
            for room in self.topics.keys() - self._expiry_timers.keys():
                self.reset(room)

    def _cancel_expiry(self, room: str) -> None:
        if timer := self._expiry_timers.pop(room, None):
            timer.cancel()
