"""Formats messages as lines of text, for a terminal."""

from collections.abc import Mapping

from spkstream.protocol.messages import Command, Location, Message, Presence, Status, Turn


def format_speaker(
    speaker: str | None,
    posteriors: Mapping[str, float],
    ignored: bool = False,
    guest_id: str | None = None,
) -> str:
    """Return the speaker, or their `guest_id`, with their posterior as a percentage."""
    if speaker is None:
        return "(not sure)"
    label = f"{speaker} (ignored)" if ignored else guest_id or speaker
    return f"{label} {posteriors[speaker]:.0%}"


def format_message(message: Message) -> str:
    match message:
        case Turn():
            speaker = format_speaker(
                message.speaker, message.posteriors, message.ignored, message.guest_id
            )
            text = f"{message.start:7.1f} to {message.end:7.1f} s  {speaker}"
        case Command():
            speaker = format_speaker(message.speaker, message.posteriors, message.ignored)
            action = f"said {message.text!r}" if message.text else "gave a command"
            text = f"{speaker} {action}{', which was dropped' if message.dropped else ''}"
        case Location():
            text = f"{message.speaker} is here"
        case Presence():
            text = f"present: {', '.join(sorted(message.people)) or 'nobody'}"
        case Status():
            text = f"{message.state}: {message.reason}" if message.reason else message.state
        case _:
            text = message.type
    return f"{message.room}  {text}"
