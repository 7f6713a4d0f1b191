"""The arguments of an enrolment. Importing them loads no numerical code."""

from collections.abc import Sequence
from typing import NamedTuple

RECOMMENDED_SPEECH_S = 20.0


class EnrolmentRequest(NamedTuple):
    """Recordings to add to the person called `name`.

    Attributes:
        recordings: For each file, its label in messages and its content in any audio format.
        ignored: The new value of the person's flag. None leaves it unchanged.
        new_person: Whether to refuse a name that is already enrolled.
        source: The origin to store with the recordings. None stores each label's file name.
    """

    name: str
    recordings: Sequence[tuple[str, bytes]]
    ignored: bool | None = None
    new_person: bool = False
    source: str | None = None
