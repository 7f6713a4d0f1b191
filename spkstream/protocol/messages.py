"""The published messages and their encodings. docs/messages.md describes each field."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

import msgpack

from spkstream.errors import SpkstreamError

VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5599"
State = Literal["listening", "muted", "no-audio"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """The envelope. A field added after version 1 has a default, so older daemons still parse."""

    type: ClassVar[str]
    room: str
    instance: str
    boot: str
    seq: int
    time: float
    t: float

    @property
    def topic(self) -> str:
        return f"{self.type}/{self.room}/"

    def to_map(self) -> dict[str, Any]:
        body = {name: getattr(self, name) for name in _FIELD_NAMES[self.type]}
        return {"v": VERSION, "type": self.type, **body}

    def to_json(self) -> str:
        return _JSON_ENCODER.encode(self.to_map())

    def to_frames(self) -> tuple[bytes, bytes]:
        return self.topic.encode(), msgpack.packb(self.to_map())


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity(Message):
    """The fields of every message that says who spoke."""

    speaker: str | None
    posteriors: Mapping[str, float]
    ignored: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Posterior(Identity):
    type = "posterior"
    turn_id: int
    overlap: bool
    level_db: float
    snr_db: float
    speakers: list[str] = field(default_factory=list)
    activity: Mapping[str, float] = field(default_factory=dict)
    guest_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn(Identity):
    type = "turn"
    turn_id: int
    start: float
    end: float
    level_db: float
    snr_db: float
    evidence: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    guest_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Presence(Message):
    type = "presence"
    people: Mapping[str, float]
    guest: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Status(Message):
    type = "status"
    state: State
    reason: str | None
    level_db: float
    lag_s: float
    dropped_s: float
    scorers: list[str]
    model: str | None = None
    enrolled: int = 0
    media_playing: bool = False
    economy: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Location(Message):
    type = "location"
    speaker: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Command(Identity):
    type = "command"
    command_id: str
    text: str
    dropped: bool = False


TYPES: dict[str, type[Message]] = {
    message_class.type: message_class
    for message_class in (Posterior, Turn, Presence, Status, Location, Command)
}
_FIELD_NAMES = {
    type_name: [message_field.name for message_field in fields(message_class)]
    for type_name, message_class in TYPES.items()
}
_JSON_ENCODER = json.JSONEncoder(check_circular=False)


def parse_map(body: Mapping[str, Any]) -> Message | None:
    """Parse a message map. Unknown fields are dropped, and an unknown type gives None."""
    if body["v"] != VERSION:
        raise SpkstreamError(
            f"The daemon sends version {body['v']} messages and this client reads version "
            f"{VERSION}. Install the same release of spkstream on both sides."
        )
    if body["type"] not in TYPES:
        return None
    known_fields = {name: body[name] for name in _FIELD_NAMES[body["type"]] if name in body}
    return TYPES[body["type"]](**known_fields)


def parse_frames(frames: list[bytes]) -> Message | None:
    """Parse the topic and msgpack frames of a ZeroMQ message, as `parse_map` does."""
    try:
        return parse_map(msgpack.unpackb(frames[1]))
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise SpkstreamError(
            "Received something that is not a spkstream message. Check the endpoint."
        ) from error
