"""The permanent key of each person, from which their topic and entities' unique ids are derived.

A key is stored under the person's id, so a rename does not change it. Its initial value comes
from the name, because two machines on which a person enrolled separately have no id in common.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from spkstream.daemon.node import NODE_PATTERN, make_unique_slug
from spkstream.daemon.person_index import PersonIndex
from spkstream.voices.manifest import Person
from spkstream.voices.names import normalise_name

KEYS_FILE_NAME = "mqtt-people.json"


def derive_person_key(name: str) -> str:
    """Returns the initial key for `name`. Entities created without stored keys have it too."""
    return make_unique_slug(normalise_name(name))


def _iter_candidates(
    person: Person, names_on_broker: Mapping[str, str], own_keys: Collection[str]
) -> Iterator[str]:
    derived_key = derive_person_key(person.name)
    if derived_key in own_keys:
        yield derived_key
    for key, name in sorted(names_on_broker.items()):
        if normalise_name(name) == normalise_name(person.name):
            yield key
    if derived_key not in names_on_broker:  # otherwise it belongs to someone who was renamed
        yield derived_key
    yield person.id
    yield make_unique_slug(person.id)


def assign_person_keys(
    index: PersonIndex,
    people: Sequence[Person],
    names_on_broker: Mapping[str, str],
    own_keys: Collection[str],
) -> dict[str, str]:
    """Gives a key to each member who has none, and saves it.

    Args:
        index: The stored key of each person id.
        people: Everyone who is enrolled. Ignored voices keep a key, but are not given one.
        names_on_broker: The name that each key has on the broker, from any daemon.
        own_keys: The keys that this daemon published before the current connection.

    Returns:
        The key of each member, by name.
    """
    keys: dict[str, str] = {}
    for person in people:
        key = index.entries.get(person.id, "")
        if re.fullmatch(NODE_PATTERN, key) and key not in keys.values():
            keys[person.id] = key
    members = [person for person in people if not person.ignored]
    for person in members:
        if person.id not in keys:
            candidates = _iter_candidates(person, names_on_broker, own_keys)
            keys[person.id] = next(key for key in candidates if key not in keys.values())
    index.update(keys, keys)
    return {person.name: keys[person.id] for person in members}
