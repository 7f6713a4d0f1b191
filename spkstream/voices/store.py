"""Enrolment audio and the manifest: the only data that cannot be rebuilt.

Audio files are written first and never modified. Replacing the manifest then commits a whole
transaction at once; a removal is committed by a tombstone instead (see `recovery`).
"""

import logging
import secrets
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spkstream.errors import SpkstreamError
from spkstream.runtime.files import open_atomically, sync_directory, write_atomically
from spkstream.voices import recovery
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.manifest import Person, Recording, decode_manifest, encode_manifest
from spkstream.voices.names import validate_name
from spkstream.voices.people import (
    find_person,
    require_person,
    require_recording,
    validate_duration,
    validate_people_count,
    validate_unused_name,
)

_CHECKSUM_BLOCK_BYTES = 1 << 20
log = logging.getLogger(__name__)


class EncodedRecording(NamedTuple):
    """A recording that is ready to store: its metadata, and its FLAC file."""

    recording: Recording
    flac: Path | BinaryIO


class Addition(NamedTuple):
    """Recordings to add to the person called `name`, who is created if necessary.

    Attributes:
        ignored: The new value of the flag. None leaves it unchanged.
        person_id: The id to use if the person is created. None generates one.
    """

    name: str
    recordings: Sequence[EncodedRecording]
    ignored: bool | None = None
    person_id: str | None = None


def open_flac(flac: Path | BinaryIO) -> AbstractContextManager[BinaryIO]:
    """Open `flac` at its start. A file that is already open stays open afterwards."""
    if isinstance(flac, Path):
        return flac.open("rb")
    flac.seek(0)
    return nullcontext(flac)


def compute_checksum(file: BinaryIO) -> int:
    """Return the CRC-32 of the whole of `file`, in constant memory."""
    file.seek(0)
    checksum = 0
    for block in iter(partial(file.read, _CHECKSUM_BLOCK_BYTES), b""):
        checksum = zlib.crc32(block, checksum)
    return checksum


class VoiceStore:
    """Reads and changes the enrolled people. Each change is atomic, even across a crash."""

    def __init__(self, home: DataDirectory) -> None:
        self.home = home

    def read_people(self) -> list[Person]:
        """Return the enrolled people, in the order of enrolment."""
        self.home.complete_restore()
        # Both precede the manifest: a writer creates the audio directory after the first manifest,
        # and deletes a tombstone after the manifest that reflects it.
        manifest_expected = self.home.audio.exists()
        tombstones = recovery.list_tombstones(self.home)
        for path in (self.home.manifest, self.home.manifest_copy):
            try:
                people = decode_manifest(path.read_bytes(), str(path))
                return recovery.apply_tombstones(people, tombstones)
            except FileNotFoundError:
                pass
            except ValueError:
                manifest_expected = True
                log.warning("%s is damaged.", path)
            except OSError as error:
                raise SpkstreamError(f"Cannot read {path}: {error.strerror}.") from None
        if manifest_expected:
            raise SpkstreamError(
                f"{self.home.manifest} and its copy are damaged or missing. Restore one, or move "
                f"the home aside and enrol again from the recordings in {self.home.audio}."
            )
        return []

    def get_verified_path(self, person: Person, recording: Recording) -> Path:
        """Return the path of the FLAC file, or raise `SpkstreamError` if its checksum is wrong."""
        path = self.home.audio / person.get_relative_path(recording)
        with suppress(OSError), path.open("rb") as file:
            if compute_checksum(file) == recording.crc32:
                return path
        raise SpkstreamError(
            f"The voice of {person.name} is damaged: {path} is missing or altered. "
            "Restore it, remove that recording, or enrol them again."
        )

    def read_flac(self, person: Person, recording: Recording) -> bytes:
        """Return the verified content of the FLAC file."""
        return self.get_verified_path(person, recording).read_bytes()

    def list_intact_recordings(self, person: Person) -> tuple[Recording, ...]:
        """Return the recordings of `person` whose files match their checksums."""
        intact = []
        for recording in person.recordings:
            with suppress(SpkstreamError):
                self.get_verified_path(person, recording)
                intact.append(recording)
        return tuple(intact)

    def add(self, additions: Sequence[Addition]) -> list[Person]:
        """Apply all `additions` or none. Return the resulting person for each."""
        with self.open_transaction() as people:
            return [self._apply_addition(people, addition) for addition in additions]

    def remove(self, name: str) -> Person:
        """Erase a person and their derived data. Return the person as they were."""
        with self.home.lock_for_writing():
            person = require_person(self.read_people(), name)
            self._commit_removal(person, None)
        return person

    def remove_recording(self, name: str, recording_id: str) -> Person:
        """Erase one recording and the person's derived data. Return the resulting person."""
        with self.home.lock_for_writing():
            person = require_person(self.read_people(), name)
            recording = require_recording(person, recording_id)
            if len(person.recordings) == 1:
                raise SpkstreamError(
                    f"That is the only recording of {person.name}. Add another one first, or "
                    "remove the person."
                )
            self._commit_removal(person, recording)
            return require_person(self.read_people(), name)

    def rename(self, name: str, new_name: str) -> Person:
        """Change a person's name to one that nobody else has. Return the resulting person."""
        with self.open_transaction() as people:
            person = require_person(people, name)
            validate_unused_name([other for other in people if other != person], new_name)
            return _update_person(people, person, name=validate_name(new_name))

    def set_ignored(self, name: str, ignored: bool) -> Person:
        """Set a person's `ignored` flag. Return the resulting person."""
        with self.open_transaction() as people:
            return _update_person(people, require_person(people, name), ignored=ignored)

    def move_recording(self, name: str, recording_id: str, new_name: str) -> Person:
        """Move one recording to `new_name`, who is created if necessary. Return that person."""
        with self.open_transaction() as people:
            source = require_person(people, name)
            return self._move(people, source, [require_recording(source, recording_id)], new_name)

    def merge(self, name: str, new_name: str) -> Person:
        """Move every recording of `name` to the enrolled `new_name`. Return that person."""
        with self.open_transaction() as people:
            source, target = require_person(people, name), require_person(people, new_name)
            return self._move(people, source, source.recordings, target.name)

    def recover(self) -> None:
        """Complete an interrupted transaction, and repair a corrupt manifest from its copy."""
        if self.home.manifest.exists() or self.home.manifest_copy.exists():
            with self.home.lock_for_writing():
                self._recover()

    @contextmanager
    def open_transaction(self) -> Iterator[list[Person]]:
        """Yield the list of people, and commit it as modified if the block does not raise."""
        with self.home.lock_for_writing():
            people = self.read_people()
            # Audio without a manifest then always means corruption, and no tombstone is left to
            # remove what this transaction adds.
            if not self.home.manifest.exists() or recovery.list_tombstones(self.home):
                self._recover()
            try:
                yield people
                write_atomically(self.home.manifest, encode_manifest(people))
            finally:
                self._recover()

    def write_audio(self, person: Person, encoded: EncodedRecording) -> None:
        """Write a FLAC file inside a transaction. It is deleted again unless that lists it."""
        recovery.mark_dirty(self.home, person)
        path = self.home.audio / person.get_relative_path(encoded.recording)
        with open_flac(encoded.flac) as source, open_atomically(path) as file:
            shutil.copyfileobj(source, file)

    def _apply_addition(self, people: list[Person], addition: Addition) -> Person:
        person = find_person(people, addition.name)
        if person is None:
            validate_people_count(len(people) + 1)
            person_id = addition.person_id or secrets.token_hex(8)
            person = Person(id=person_id, name=validate_name(addition.name))
            people.append(person)
        recordings = {recording.id: recording for recording in self.list_intact_recordings(person)}
        recovery.mark_dirty(self.home, person)  # damaged recordings are dropped
        for encoded in addition.recordings:
            if encoded.recording.id not in recordings:
                recordings[encoded.recording.id] = encoded.recording
                self.write_audio(person, encoded)
        duration_s = sum(recording.duration_s for recording in recordings.values())
        validate_duration(person.name, duration_s)
        ignored = person.ignored if addition.ignored is None else addition.ignored
        return _update_person(
            people, person, recordings=tuple(recordings.values()), ignored=ignored
        )

    def _move(
        self, people: list[Person], source: Person, recordings: Sequence[Recording], new_name: str
    ) -> Person:
        """Move `recordings`. A `source` who has no others is merged into the target."""
        if find_person(people, new_name) == source:
            raise SpkstreamError(f"Both names refer to {source.name}. Give two different people.")
        encoded = [
            EncodedRecording(item, self.get_verified_path(source, item)) for item in recordings
        ]
        target = self._apply_addition(people, Addition(new_name, encoded))
        recovery.mark_dirty(self.home, source)
        if remaining := tuple(item for item in source.recordings if item not in recordings):
            _update_person(people, source, recordings=remaining)
            return target
        people.remove(source)
        merged_ids = (*target.merged_ids, source.id, *source.merged_ids)
        return _update_person(people, target, merged_ids=merged_ids)

    def _commit_removal(self, person: Person, recording: Recording | None) -> None:
        recovery.write_tombstone(self.home, person, recording)
        try:
            self._recover()
        except OSError as error:  # the tombstone stays until the manifest can be written
            log.warning("%s is not updated yet: %s.", self.home.manifest, error.strerror)

    def _recover(self) -> None:
        home, people = self.home, self.read_people()
        recovery.collect_garbage(home, people)  # first, since it frees space for the rest
        content, tombstones = encode_manifest(people), recovery.list_tombstones(home)
        if tombstones or not _is_valid_manifest(home.manifest):
            write_atomically(home.manifest, content)
        try:
            if not home.manifest_copy.exists() or home.manifest_copy.read_bytes() != content:
                write_atomically(home.manifest_copy, content)
        except OSError:  # a full disk: no copy is better than one that lists a removed person
            home.manifest_copy.unlink(missing_ok=True)
        for path in tombstones:
            path.unlink()
            sync_directory(path.parent)


def _update_person(people: list[Person], person: Person, **fields: object) -> Person:
    """Replace `person` in `people` by a copy with other `fields`, and return the copy."""
    updated = person.model_copy(update=fields)
    people[people.index(person)] = updated
    return updated


def _is_valid_manifest(path: Path) -> bool:
    try:
        decode_manifest(path.read_bytes(), str(path))
    except (FileNotFoundError, ValueError):
        return False
    return True
