"""The manifest: people and their recordings, as a data directory and an export store them."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from spkstream.errors import SpkstreamError
from spkstream.events import GUEST

FORMAT_VERSION = 1
MAX_SOURCE_LENGTH = 100
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Identifier = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]  # safe as a path component


class Recording(BaseModel):
    """Metadata of one stored FLAC file.

    Attributes:
        id: A hash of the samples, so a person never holds the same audio twice.
        crc32: The checksum of the FLAC file.
        duration_s: The length of the audio.
        speech_s: The part of it that is speech.
        created_at: The Unix time of the enrolment, if it was recorded.
        source: The file name or input that the audio came from, if it was recorded.
    """

    model_config = ConfigDict(frozen=True)
    id: Identifier
    crc32: int
    duration_s: Seconds
    speech_s: Seconds
    created_at: Annotated[Seconds, Field(lt=2**33)] | None = None
    source: Annotated[str, Field(max_length=MAX_SOURCE_LENGTH)] | None = None

    @property
    def label(self) -> str:
        """How messages refer to the recording."""
        return f"{self.id} ({self.source})" if self.source else self.id


class Person(BaseModel):
    """One enrolled voice. `merged_ids` holds the ids of the people who were merged into it."""

    model_config = ConfigDict(frozen=True)
    id: Identifier
    name: str = Field(min_length=1)
    ignored: bool = False
    recordings: tuple[Recording, ...] = ()
    merged_ids: tuple[Identifier, ...] = ()

    @property
    def speech_s(self) -> float:
        return sum(recording.speech_s for recording in self.recordings)

    @property
    def recording_ids(self) -> set[str]:
        return {recording.id for recording in self.recordings}

    def get_relative_path(self, recording: Recording) -> str:
        """Return the path of `recording` under the audio directory."""
        return f"{self.id}/{recording.id}.flac"

    def replace_recordings(self, recordings: Iterable[Recording]) -> Self:
        """Return a copy of the person that has `recordings` in place of the current ones."""
        return self.model_copy(update={"recordings": tuple(recordings)})


_PEOPLE_ADAPTER = TypeAdapter(list[Person])


def encode_manifest(people: Sequence[Person]) -> bytes:
    """Serialise `people` as UTF-8 JSON."""
    document = {"format": FORMAT_VERSION, "people": [person.model_dump() for person in people]}
    return json.dumps(document, ensure_ascii=False, indent=1).encode() + b"\n"


def decode_manifest(content: bytes, label: str) -> list[Person]:
    """Parse a manifest that errors call `label`.

    Raises:
        ValueError: `content` is corrupt.
        SpkstreamError: `content` has a later format than `FORMAT_VERSION`.
    """
    try:
        document = json.loads(content)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise ValueError("the `format` key is missing")
    if document["format"] > FORMAT_VERSION:
        raise SpkstreamError(
            f"{label} is in format {document['format']}, from a newer spkstream; this one reads "
            f"format {FORMAT_VERSION}. Upgrade spkstream. Nothing was changed."
        )
    people = _PEOPLE_ADAPTER.validate_python(document.get("people"))
    ids = {person.id for person in people if person.recordings}
    names = {person.name for person in people} - {GUEST}
    if not len(people) == len(ids) == len(names):
        raise ValueError("a person is duplicated or has no recording")
    return people
