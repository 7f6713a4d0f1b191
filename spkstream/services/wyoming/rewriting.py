"""The changes that the proxy makes to events. It forwards all others byte for byte."""

from dataclasses import replace

from wyoming.event import Event

_BRACKETS = str.maketrans("[]", "()")


def add_speaker_prefix(text: str, speaker: str | None) -> str:
    """Prefixes even an unknown speaker, so that an agent cannot reuse the previous name."""
    return f"[{(speaker or 'unknown').translate(_BRACKETS)}] {text.lstrip()}"


def replace_text(transcript: Event, text: str) -> Event:
    """Returns a copy of a `transcript` event with another `text`."""
    return replace(transcript, data=transcript.data | {"text": text})


def add_room_suffix(info: Event, room: str) -> Event:
    """Appends `room` to each speech-to-text program's name, which Home Assistant displays."""
    programs = info.data.get("asr")
    if not isinstance(programs, list):
        return info
    renamed = [
        program | {"name": f"{program['name']} ({room})"}
        if isinstance(program, dict) and "name" in program
        else program
        for program in programs
    ]
    return replace(info, data=info.data | {"asr": renamed})


def remove_room_suffix(selection: Event, room: str) -> Event:
    """Restores the upstream server's program name in a `select-program` event."""
    name = selection.data.get("name")
    if not isinstance(name, str):
        return selection
    return replace(selection, data=selection.data | {"name": name.removesuffix(f" ({room})")})
