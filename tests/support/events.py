"""Running audio through a `Room`, and selecting its events."""

from spkstream import Room
from spkstream.events import Turn


def process_audio(room_or_recogniser, audio):
    room = room_or_recogniser if isinstance(room_or_recogniser, Room) else Room(room_or_recogniser)
    return room.feed(audio) + room.flush()


def filter_events(event_type, events):
    return [event for event in events if isinstance(event, event_type)]


def list_speakers(events):
    return [turn.speaker for turn in filter_events(Turn, events)]
