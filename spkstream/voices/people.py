"""Look-ups and limits on a list of enrolled people."""

from collections.abc import Sequence

from spkstream.errors import SpkstreamError
from spkstream.voices.manifest import Person, Recording
from spkstream.voices.names import normalise_name

MAX_PEOPLE = 500
MAX_ENROLMENT_S = 3600
MIN_ID_PREFIX_LENGTH = 4


def find_person(people: Sequence[Person], name: str) -> Person | None:
    """Return the person called `name`, in any letter case, or None."""
    key = normalise_name(name)
    return next((person for person in people if normalise_name(person.name) == key), None)


def require_person(people: Sequence[Person], name: str) -> Person:
    """Return the person called `name`, or raise `SpkstreamError`."""
    if person := find_person(people, name):
        return person
    raise SpkstreamError(f"Nobody named {name!r} is enrolled. `spkstream speakers` lists who is.")


def require_recording(person: Person, recording_id: str) -> Recording:
    """Return the recording of `person` whose id is, or uniquely starts with, `recording_id`."""
    prefix = recording_id.strip().lower()
    matches = [recording for recording in person.recordings if recording.id.startswith(prefix)]
    if len(matches) == 1 and len(prefix) >= MIN_ID_PREFIX_LENGTH:
        return matches[0]
    raise SpkstreamError(
        f"{recording_id!r} does not identify one recording of {person.name}. Give an id from "
        f"`spkstream speakers recordings`, or at least {MIN_ID_PREFIX_LENGTH} characters of it."
    )


def validate_unused_name(people: Sequence[Person], name: str) -> None:
    """Raise `SpkstreamError` if one of `people` is called `name`."""
    if person := find_person(people, name):
        raise SpkstreamError(f"{person.name} is already enrolled. Choose another name.")


def validate_people_count(people_count: int) -> None:
    """Raise `SpkstreamError` if `people_count` exceeds `MAX_PEOPLE`."""
    if people_count > MAX_PEOPLE:
        raise SpkstreamError(
            f"A home holds {MAX_PEOPLE} voices at most. Remove some, or add fewer."
        )


def validate_duration(name: str, duration_s: float) -> None:
    """Raise `SpkstreamError` if one person's total `duration_s` exceeds `MAX_ENROLMENT_S`."""
    if duration_s > MAX_ENROLMENT_S:
        raise SpkstreamError(
            f"{name} would have over {MAX_ENROLMENT_S // 60} minutes of recordings. "
            "A minute or two is sufficient: give fewer."
        )
