"""The `[rooms.NAME]` sections."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, model_validator

from spkstream.config.section import Section
from spkstream.config.senders import AllowedSenders
from spkstream.config.wyoming import Endpoint
from spkstream.errors import SpkstreamError

DEFAULT_ROOM = "home"
PROXY_INPUT = "proxy://"
_ROOM_NAME = re.compile(r"[a-z0-9_-]{1,64}")
# Latin letters that Unicode does not decompose.
_TRANSLITERATIONS = str.maketrans(
    {"æ": "ae", "ø": "o", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)


def _validate_room_name(name: str) -> str:
    if not _ROOM_NAME.fullmatch(name):
        raise ValueError("a room's name is up to 64 lower-case letters, digits, - and _")
    return name


def normalise_room_name(text: str) -> str:
    """Return a valid name unchanged, or else Home Assistant's area id, such as `living_room`."""
    if _ROOM_NAME.fullmatch(text := text.strip()):
        return text
    decomposed = unicodedata.normalize("NFKD", text).casefold().translate(_TRANSLITERATIONS)
    letters = "".join(char for char in decomposed if not unicodedata.combining(char))
    name = "_".join(re.findall(r"[^\W_]+", letters))
    if not _ROOM_NAME.fullmatch(name):
        raise SpkstreamError("A room's name is up to 64 of the letters a to z, digits, - and _.")
    return name


RoomName = Annotated[str, AfterValidator(_validate_room_name)]


class RoomSettings(Section):
    input: str = Field(default="mic", min_length=1, repr=False)  # a URL may hold a password
    channel: int | None = Field(default=None, ge=1, le=64)
    rate: int = Field(default=16_000, ge=8_000, le=192_000)
    channels: int = Field(default=1, ge=1, le=64)
    password: SecretStr | None = None
    password_file: Path | None = None
    verify_certificate: bool = True
    allow: AllowedSenders = ()
    proxy: Endpoint | None = None
    drop_commands: tuple[Literal["ignored", "guest", "unsure"], ...] = ("ignored",)
    drop_people: tuple[str, ...] = ()
    location_bias_db: float = Field(default=0.0, ge=-40, le=40)

    @model_validator(mode="before")
    @classmethod
    def _default_to_proxy_input(cls, table: object) -> object:
        """A room with a `proxy` opens no microphone unless its `input` names one."""
        if isinstance(table, dict) and table.get("proxy"):
            return {"input": PROXY_INPUT} | table
        return table
