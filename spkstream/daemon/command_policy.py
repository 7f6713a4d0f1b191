"""Decides which voice commands are withheld from the assistant."""

import logging
from collections.abc import Mapping, Sequence

from spkstream.config.rooms import RoomSettings
from spkstream.daemon.person_index import PersonIndex
from spkstream.events import GUEST, Answer
from spkstream.voices.manifest import Person
from spkstream.voices.names import normalise_name

# Posterior of `guest`, which includes the ignored voices. It bounds the probability that a command
# that is dropped as an ignored voice's was a member's.
MIN_IGNORED_POSTERIOR = 0.9
log = logging.getLogger(__name__)


class CommandPolicy:
    """Applies each room's `drop_commands` and `drop_people`.

    Args:
        rooms: Settings by room name.
        matched_names: For each person id, the entry of `drop_people` that last matched that person.
            A renamed person stays matched by it, unless somebody else takes the name.
    """

    def __init__(self, rooms: Mapping[str, RoomSettings], matched_names: PersonIndex) -> None:
        self._rooms, self._matched_names = rooms, matched_names
        self._current_names: dict[str, set[str]] = {}
        self._unmatched: set[str] = set()
        self._has_ignored_voices = False

    def update_people(self, people: Sequence[Person]) -> None:
        """Resolves `drop_people` against the enrolled `people`. Call it after every change."""
        configured = {
            normalise_name(name): name for room in self._rooms.values() for name in room.drop_people
        }
        names = {person.id: normalise_name(person.name) for person in people}
        former_names = dict(self._matched_names.entries)
        self._current_names = {
            key: {person.name for person in people if names[person.id] == key}
            or {person.name for person in people if former_names.get(person.id) == key}
            for key in configured
        }
        matches = {person_id: key for person_id, key in names.items() if key in configured}
        self._matched_names.update(matches, names)
        self._has_ignored_voices = any(person.ignored for person in people)
        unmatched = {name for key, name in configured.items() if not self._current_names[key]}
        for name in sorted(unmatched - self._unmatched):
            log.warning("drop_people lists %r, but nobody is enrolled under that name.", name)
        self._unmatched = unmatched

    def can_drop(self, room: str) -> bool:
        """Whether `should_drop` can be true in `room` with the people who are enrolled."""
        settings = self._rooms[room]
        kinds = set(settings.drop_commands) - (set() if self._has_ignored_voices else {"ignored"})
        return bool(kinds or settings.drop_people)

    def should_drop(self, room: str | None, answer: Answer) -> bool:
        """Whether a command is withheld. With `room` None, the default settings apply."""
        settings = RoomSettings() if room is None else self._rooms[room]
        kinds = settings.drop_commands
        if answer.speaker is None:
            return "unsure" in kinds
        if answer.speaker == GUEST:
            is_ignored = answer.ignored and answer.posteriors[GUEST] >= MIN_IGNORED_POSTERIOR
            return "guest" in kinds or (is_ignored and "ignored" in kinds)
        return any(
            answer.speaker in self._current_names[normalise_name(name)]
            for name in settings.drop_people
        )
