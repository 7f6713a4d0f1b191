"""Garbage collection in the data directory, after a transaction or a crash.

Two kinds of empty file say what may be deleted:

- `voices/ID/.unsettled` marks a directory that a transaction changes. Unlisted audio is deleted
  only there, so an old or corrupt manifest never costs a recording.
- `voices/ID.removed` and `voices/ID.RECORDING.removed` are tombstones. Creating one commits a
  removal without allocating a block, so a removal succeeds on a full disk.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from spkstream.runtime.files import PARTIAL_PREFIX, sync_directory, write_atomically
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.manifest import Person, Recording

DIRTY_MARKER = ".unsettled"
_TOMBSTONE_SUFFIX = ".removed"
_ID_GLOB = "[0-9a-f]" * 16
_MAX_PARTIAL_DEPTH = 2


def mark_dirty(home: DataDirectory, person: Person) -> None:
    """Allow the audio of `person` that the manifest does not list to be deleted."""
    write_atomically(home.audio / person.id / DIRTY_MARKER, b"")


def write_tombstone(home: DataDirectory, person: Person, recording: Recording | None) -> None:
    """Commit the removal of `recording`, or of `person` if `recording` is None."""
    stem = f"{person.id}.{recording.id}" if recording else person.id
    write_atomically(home.audio / f"{stem}{_TOMBSTONE_SUFFIX}", b"")


def list_tombstones(home: DataDirectory) -> list[Path]:
    """Return the tombstones of removals that the manifest may not reflect yet."""
    return [
        path
        for pattern in (_ID_GLOB, f"{_ID_GLOB}.{_ID_GLOB}")
        for path in home.audio.glob(f"{pattern}{_TOMBSTONE_SUFFIX}")
    ]


def apply_tombstones(people: Sequence[Person], tombstones: Sequence[Path]) -> list[Person]:
    """Return `people` without the people and recordings that `tombstones` remove."""
    if not tombstones:
        return list(people)
    stems = {path.stem for path in tombstones}
    return [
        person.replace_recordings(
            recording
            for recording in person.recordings
            if f"{person.id}.{recording.id}" not in stems
        )
        for person in people
        if person.id not in stems
    ]


def collect_garbage(home: DataDirectory, people: Sequence[Person]) -> None:
    """Delete partial files, and the audio and derived data that `people` no longer includes."""
    for depth in range(_MAX_PARTIAL_DEPTH + 1):
        for path in home.path.glob(f"{'*/' * depth}{PARTIAL_PREFIX}*"):
            path.unlink()
    tombstoned_ids = {path.name.partition(".")[0] for path in list_tombstones(home)}
    person_ids = {person.id for person in people}
    for root in (home.cache, home.adaptation):
        for directory in root.glob(_ID_GLOB):
            if directory.name not in person_ids - tombstoned_ids:
                shutil.rmtree(directory)
    listed_paths = {
        home.audio / person.get_relative_path(recording)
        for person in people
        for recording in person.recordings
    }
    for directory in home.audio.glob(_ID_GLOB):
        if directory.name in tombstoned_ids or (directory / DIRTY_MARKER).exists():
            for path in set(directory.glob("*.flac")) - listed_paths:
                path.unlink()
            sync_directory(directory)
            (directory / DIRTY_MARKER).unlink(missing_ok=True)
        if directory.name not in person_ids:
            with suppress(OSError):  # not empty
                directory.rmdir()
