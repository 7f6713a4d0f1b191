"""The payloads of a room's topics. None has a field that changes at the rate of posteriors,
because Home Assistant records every change.
"""

import asyncio
from collections.abc import Callable, Mapping

from spkstream.daemon.room_controller import RoomController
from spkstream.events import GUEST
from spkstream.protocol.messages import Identity, Message, Posterior, Status, Turn
from spkstream.services.mqtt.payloads import NONE_STATE, encode_json

VOICE_KINDS = "person", "guest", "ignored", "unsure"
OVERLAP_HOLD_S = 0.5  # several intervals between posteriors


def classify_voice(message: Identity | None) -> str:
    """Returns one of `VOICE_KINDS`, or `none` without a message."""
    if message is None:
        return NONE_STATE
    if message.speaker == GUEST:
        return "ignored" if message.ignored else "guest"
    return "unsure" if message.speaker is None else "person"


def describe_speaker(message: Identity | None, person_keys: Mapping[str, str]) -> dict[str, object]:
    """Returns the fields that say who spoke. `person_keys` has the key of each current member."""
    kind = classify_voice(message)
    speaker = message.speaker if message and kind in ("person", "guest") else None
    if message is None or speaker is None or (kind == "person" and speaker not in person_keys):
        kind = "unsure" if kind == "person" else kind  # they were renamed or removed meanwhile
        return {"speaker": NONE_STATE, "kind": kind, "confidence": None, "person_key": None}
    return {
        "speaker": speaker,
        "kind": kind,
        "confidence": round(message.posteriors[speaker], 3),
        "person_key": person_keys.get(speaker),
    }


def encode_room_state(
    room: RoomController, posterior: Posterior | None, person_keys: Mapping[str, str]
) -> str:
    """`posterior` is the room's latest, or None if nobody is speaking."""
    present, identity = room.presence.get_last_heard(), describe_speaker(posterior, person_keys)
    known_labels = {*person_keys} if identity["kind"] == "ignored" else {*person_keys, GUEST}
    return encode_json(
        {
            "state": room.state,
            "speaker": identity["speaker"],
            "kind": identity["kind"],
            "speakers": sorted(known_labels.intersection(posterior.speakers if posterior else ())),
            "speech": posterior is not None,
            "people": sorted(name for name in present if name in person_keys),
            "guest": GUEST in present,
            "muted": room.muted,
            "media_playing": room.media_playing,
        }
    )


def encode_turn_event(turn: Turn, person_keys: Mapping[str, str]) -> str:
    identity = describe_speaker(turn, person_keys)
    return encode_json(
        {
            "event_type": identity.pop("kind"),
            **identity,
            "guest_id": turn.guest_id,
            "duration_s": round(turn.end - turn.start, 1),
        }
    )


class SpeechTracker:
    """Holds the latest posterior of each room in which someone is speaking.

    Args:
        on_expiry: Called with a room's name if its speech ends between two calls of `update`.
    """

    def __init__(self, on_expiry: Callable[[str], None]) -> None:
        self.posteriors: dict[str, Posterior] = {}
        self._on_expiry = on_expiry

    def update(self, message: Message) -> None:
        latest = self.posteriors.get(message.room)
        if isinstance(message, Posterior):
            self.posteriors[message.room] = message
        elif isinstance(message, Status) and message.state != "listening":
            self.posteriors.pop(message.room, None)
        elif isinstance(message, Turn) and latest and message.turn_id == latest.turn_id:
            if len(latest.speakers) > 1:  # if another speaker continues, speech must not flicker
                asyncio.get_running_loop().call_later(OVERLAP_HOLD_S, self._expire, latest)
            else:
                del self.posteriors[message.room]

    def _expire(self, posterior: Posterior) -> None:
        if self.posteriors.get(posterior.room) is posterior:
            del self.posteriors[posterior.room]
            self._on_expiry(posterior.room)
