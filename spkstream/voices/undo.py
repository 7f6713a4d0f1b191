"""In-memory copies of what a destructive change erases, from which it can be reverted."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from spkstream.errors import SpkstreamError
from spkstream.runtime.files import write_atomically
from spkstream.voices import recovery
from spkstream.voices.manifest import Person, Recording
from spkstream.voices.people import validate_people_count, validate_unused_name
from spkstream.voices.store import EncodedRecording, VoiceStore


@dataclass(frozen=True)
class Snapshot:
    """The state before a change that takes recordings from one person.

    Attributes:
        people: Everyone who was enrolled.
        source: The person who loses recordings.
        recordings: Those recordings, except damaged ones.
        adaptation_files: The content of the adaptation files of `source`, by path.
    """

    people: Sequence[Person]
    source: Person
    recordings: Sequence[EncodedRecording]
    adaptation_files: Mapping[Path, bytes]

    @classmethod
    def capture(cls, store: VoiceStore, source: Person, recordings: Sequence[Recording]) -> Self:
        """Read `recordings` and the adaptation of `source` into memory."""
        encoded = []
        for recording in recordings:
            with suppress(SpkstreamError):  # damaged: it is reverted as a missing file
                flac = io.BytesIO(store.read_flac(source, recording))
                encoded.append(EncodedRecording(recording, flac))
        paths = (store.home.adaptation / source.id).glob("*.npz")
        return cls(
            store.read_people(), source, encoded, {path: path.read_bytes() for path in paths}
        )


@dataclass(frozen=True)
class UndoRecord:
    """A change that can be reverted: the `snapshot` before it, and the `people` after it."""

    snapshot: Snapshot
    people: Sequence[Person]

    def revert(self, store: VoiceStore) -> list[Person]:
        """Revert the change atomically, keeping later changes to other people.

        Returns:
            The restored people.

        Raises:
            SpkstreamError: A person whom the change affected has changed again.
        """
        snapshot = self.snapshot
        originals = [person for person in snapshot.people if person not in self.people]
        replacements = [person for person in self.people if person not in snapshot.people]
        with store.open_transaction() as people:
            for person in replacements:
                if person not in people:
                    raise SpkstreamError(f"Cannot undo: {person.name} has changed since.")
                recovery.mark_dirty(store.home, person)
                people.remove(person)
            for person in originals:
                if any(person.id in (other.id, *other.merged_ids) for other in people):
                    raise SpkstreamError(f"Cannot undo: {person.name} was imported since.")
                validate_unused_name(people, person.name)
                people.insert(snapshot.people.index(person), person)
            validate_people_count(len(people))
            for encoded in snapshot.recordings:
                store.write_audio(snapshot.source, encoded)
            for path, content in snapshot.adaptation_files.items():
                write_atomically(path, content)
        return originals
