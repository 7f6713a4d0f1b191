"""The payloads of a room's topics."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from spkstream.protocol.messages import Posterior, Turn
from spkstream.services.mqtt import rooms
from spkstream.services.mqtt.rooms import SpeechTracker, encode_room_state, encode_turn_event

PERSON_KEYS = {"Ada": "ada-1", "Ben": "ben-2"}
ROOM = SimpleNamespace(
    state="listening",
    muted=False,
    media_playing=False,
    presence=SimpleNamespace(get_last_heard=dict),
)
COMMON_FIELDS = {"room": "hall", "instance": "pi", "boot": "b", "seq": 0, "time": 0, "t": 0}
COMMON_FIELDS |= {"level_db": 0, "snr_db": 0}


def make_posterior(speaker, speakers, turn_id=1, ignored=False):
    identity = {"speaker": speaker, "posteriors": {speaker: 0.9}, "ignored": ignored}
    return Posterior(**COMMON_FIELDS, **identity, turn_id=turn_id, overlap=False, speakers=speakers)


def make_turn(speaker, turn_id=1, **fields):
    identity = {"speaker": speaker, "posteriors": {speaker: 0.9}}
    return Turn(**COMMON_FIELDS, **identity, turn_id=turn_id, start=0, end=2, **fields)


@pytest.mark.parametrize(
    ("speaker", "ignored", "expected_speaker", "expected_kind"),
    [
        ("Ada", False, "Ada", "person"),
        ("guest", False, "guest", "guest"),
        ("guest", True, "none", "ignored"),
        (None, False, "none", "unsure"),
        ("Removed", False, "none", "unsure"),
    ],
)
def test_kinds_of_voice_are_distinguished(speaker, ignored, expected_speaker, expected_kind):
    posterior = make_posterior(speaker, [speaker] if speaker else [], ignored=ignored)
    state = json.loads(encode_room_state(ROOM, posterior, PERSON_KEYS))
    assert (state["speaker"], state["kind"]) == (expected_speaker, expected_kind)
    assert state["speakers"] == ([] if expected_speaker == "none" else [expected_speaker])
    event = json.loads(encode_turn_event(make_turn(speaker, ignored=ignored), PERSON_KEYS))
    assert (event["speaker"], event["event_type"]) == (expected_speaker, expected_kind)
    assert event["person_key"] == PERSON_KEYS.get(speaker)


def test_every_speaker_is_listed_and_a_guest_has_an_id():
    posterior = make_posterior("Ben", ["Ben", "guest", "Ada"])
    state = json.loads(encode_room_state(ROOM, posterior, PERSON_KEYS))
    assert (state["speaker"], state["speakers"]) == ("Ben", ["Ada", "Ben", "guest"])
    event = json.loads(encode_turn_event(make_turn("guest", guest_id="guest-2"), PERSON_KEYS))
    assert event["guest_id"] == "guest-2"


def test_the_end_of_an_overlapping_turn_does_not_end_speech():
    tracker = SpeechTracker(on_expiry=pytest.fail)
    tracker.update(make_posterior("Ada", ["Ada"], turn_id=1))
    tracker.update(make_turn("Ben", turn_id=2))
    assert tracker.posteriors["hall"].speaker == "Ada"
    tracker.update(make_turn("Ada", turn_id=1))
    assert not tracker.posteriors


@pytest.mark.parametrize("other_continues", [True, False])
def test_speech_outlasts_the_main_turn_only_if_another_continues(other_continues, monkeypatch):
    monkeypatch.setattr(rooms, "OVERLAP_HOLD_S", 0.01)
    expired_rooms = []
    tracker = SpeechTracker(expired_rooms.append)

    async def end_main_turn():
        tracker.update(make_posterior("Ada", ["Ada", "Ben"], turn_id=1))
        tracker.update(make_turn("Ada", turn_id=1))
        assert "hall" in tracker.posteriors
        if other_continues:
            tracker.update(make_posterior("Ben", ["Ben"], turn_id=2))
        await asyncio.sleep(0.02)

    asyncio.run(end_main_turn())
    assert ("hall" in tracker.posteriors) == other_continues
    assert expired_rooms == ([] if other_continues else ["hall"])
