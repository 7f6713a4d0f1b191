"""The demo's recordings: synthetic speech, generated with Piper by `synthesise.py`."""

from pathlib import Path
from typing import NamedTuple

VOICES_DIRECTORY = Path(__file__).with_name("voices")
CONVERSATION_PATH = Path(__file__).with_name("conversation.opus")


class ScriptLine(NamedTuple):
    speaker: str
    text: str


SCRIPT = (
    ScriptLine(
        "Ada", "Good morning. Did anyone remember to water the tomatoes before the sun came round?"
    ),
    ScriptLine(
        "Ben",
        "I did, and I moved the basil to the window, because it was looking rather "
        "sorry for itself.",
    ),
    ScriptLine(
        "guest",
        "Hello, I hope I am not too early. Your gate was open, so I came straight up the path.",
    ),
    ScriptLine(
        "Ada",
        "Not at all, come in and sit down. The kettle has only just boiled, and there is cake.",
    ),
    ScriptLine(
        "Ben",
        "I will fetch another chair from the hall, and then you can tell us all about the journey.",
    ),
)
