"""Translates between person ids, which are stable, and the names that messages carry."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from spkstream.events import GUEST
from spkstream.protocol.messages import Command, Turn
from spkstream.voices.manifest import Person


def list_ids(person: Person) -> tuple[str, ...]:
    """Return the person's id, and those of the people who were merged into them."""
    return person.id, *person.merged_ids


def index_member_ids(people: Sequence[Person]) -> dict[str, str]:
    """Map each name that can appear in a message to its person id. Ignored voices have none."""
    return {person.name: person.id for person in people if not person.ignored}


def map_renames(member_ids: Mapping[str, str], people: Sequence[Person]) -> dict[str, str | None]:
    """Map each name in `member_ids` to that person's name in `people`, following merges.

    The new name is None for a person who is now removed or ignored.
    """
    names = {
        person_id: person.name
        for person in people
        if not person.ignored
        for person_id in list_ids(person)
    }
    return {name: names.get(person_id) for name, person_id in member_ids.items()}


def rename_speakers(message: Turn | Command, new_names: Mapping[str, str | None]) -> Turn | Command:
    """Apply a result of `map_renames`. The posterior of a removed person goes to `guest`."""
    posteriors: dict[str, float] = defaultdict(float)
    for name, probability in message.posteriors.items():
        posteriors[new_names.get(name) or GUEST] += probability
    speaker = message.speaker and new_names.get(message.speaker, message.speaker)
    message = replace(message, speaker=speaker, posteriors=dict(posteriors))
    if isinstance(message, Command):
        return message
    evidence = {
        scorer: {new: share for name, share in shares.items() if (new := new_names.get(name))}
        for scorer, shares in message.evidence.items()
    }
    return replace(message, evidence=evidence)
