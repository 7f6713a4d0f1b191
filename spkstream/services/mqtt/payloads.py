"""The payloads that daemons exchange through the broker. Field names are the wire format."""

import json
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from spkstream.config.rooms import RoomName
from spkstream.daemon.node import NODE_PATTERN

NONE_STATE = "none"  # a reserved name here; Home Assistant reserves only `None`
AgeSeconds = Annotated[float, Field(ge=-60, le=3600)]
Timestamp = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))
]


class _Payload(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class RetainedTopicIndex(_Payload):
    """The retained topics that a daemon owns, so that it can clear them after any downtime."""

    boot: str
    topics: list[str]


class PersonLocation(_Payload):
    name: str = Field(max_length=1024)
    room: RoomName
    node: Annotated[str, Field(pattern=f"^{NODE_PATTERN}$")] | None
    """None while the person is in no room."""
    last_heard: Timestamp | None


class SharedObservation(_Payload):
    """A turn so far. Its times are ages, so that machines' clocks need not agree."""

    room: RoomName
    turn_id: int
    speaker: str | None = Field(max_length=64)
    began_ago_s: AgeSeconds
    ended_ago_s: AgeSeconds
    nearness_db: float
    media_playing: bool


PayloadT = TypeVar("PayloadT", bound=_Payload)


def parse_payload(payload_type: type[PayloadT], payload: bytes) -> PayloadT | None:
    """Returns None for the empty payload that clears a topic, and for an invalid one."""
    try:
        return payload_type.model_validate_json(payload)
    except ValidationError:
        return None


def encode_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
