"""spkstream: who is speaking in a room, while they speak."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spkstream.codec.decoding import read_audio as read_audio
    from spkstream.errors import SpkstreamError as SpkstreamError
    from spkstream.events import GUEST as GUEST
    from spkstream.events import Answer as Answer
    from spkstream.pipeline.recogniser import Recogniser as Recogniser
    from spkstream.pipeline.recogniser import Voice as Voice
    from spkstream.pipeline.room import Room as Room
    from spkstream.pipeline.utterance import Utterance as Utterance
    from spkstream.protocol.client import AsyncSubscriber as AsyncSubscriber
    from spkstream.protocol.client import Subscriber as Subscriber
    from spkstream.voices.loading import load_recogniser as load_recogniser

# Imported on first use, so that a subscriber or `--help` never pays for the numerical code.
_MODULES = {
    "GUEST": "events",
    "Answer": "events",
    "AsyncSubscriber": "protocol.client",
    "Recogniser": "pipeline.recogniser",
    "Room": "pipeline.room",
    "SpkstreamError": "errors",
    "Subscriber": "protocol.client",
    "Utterance": "pipeline.utterance",
    "Voice": "pipeline.recogniser",
    "load_recogniser": "voices.loading",
    "read_audio": "codec.decoding",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
