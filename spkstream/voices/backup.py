"""Backs up and restores a whole installation as one ZIP file.

| Member | Content |
|---|---|
| `backup.json` | The format version |
| `home/` | The entries of the data directory |
| `config.toml` | The configuration file, if there is one |
| `secrets/KEY` | The file that the configuration's dotted KEY names |
"""

import fcntl
import json
import os
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.runtime.files import make_private_directory, open_atomically, open_lock_file
from spkstream.voices import history
from spkstream.voices.archive import CORRUPTION_ERRORS, Archive, open_archive
from spkstream.voices.audio_files import is_metadata_path
from spkstream.voices.backup_config import (
    SECRETS_DIRECTORY,
    plan_config_restore,
    read_config_members,
    write_config,
)
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.manifest import Person, decode_manifest, encode_manifest
from spkstream.voices.restore_journal import RestoreJournal
from spkstream.voices.store import VoiceStore
from spkstream.voices.transfer import MANIFEST_NAME, MAX_MANIFEST_BYTES

FORMAT_VERSION = 1
INDEX_MEMBER = "backup.json"
# The home may be shared with other programs, so only these entries are ever copied or replaced.
COPIED_ENTRIES = (
    "adaptation",
    "cache",
    "command-policy.json",
    "models",
    "mqtt-node",
    "mqtt-people.json",
    "muted",
    "web-token",
)
RESTORED_ENTRIES = (*COPIED_ENTRIES, MANIFEST_NAME, "voices", history.FILE_NAME)
REPLACED_ENTRIES = (
    *RESTORED_ENTRIES,
    "voices.copy.json",
    f"{history.FILE_NAME}-journal",
    SECRETS_DIRECTORY,
)


def write_backup(
    file: BinaryIO, home: DataDirectory, config_path: Path | None, report: ProgressCallback
) -> list[Person]:
    """Write a backup to `file`, also while a daemon runs. Return the people in it.

    Args:
        config_path: The configuration to include, with the files that it names, or None.
    """
    members = read_config_members(config_path, report) if config_path else {}
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive, _lock_for_reading(home):
        people = VoiceStore(home).read_people()
        members[INDEX_MEMBER] = json.dumps({"format": FORMAT_VERSION}).encode()
        members[f"home/{MANIFEST_NAME}"] = encode_manifest(people)
        for name, content in members.items():
            archive.writestr(name, content)
        paths = list(_list_copied_files(home, people))
        for index, path in enumerate(paths):
            report(Progress("Writing the backup", index / len(paths)))
            archive.write(path, f"home/{path.relative_to(home.path).as_posix()}")
        if (database_path := home.path / history.FILE_NAME).exists():
            _write_database(archive, database_path, report)
    return people


def restore_backup(
    file: BinaryIO, label: str, home: DataDirectory, config_path: Path, report: ProgressCallback
) -> list[Person]:
    """Replace `home` and the configuration at `config_path` with a backup, atomically.

    A backup without a configuration leaves `config_path` unchanged. Messages call `file` `label`.

    Returns:
        The restored people.
    """
    try:
        archive = open_archive(file, INDEX_MEMBER, label)
        _validate_format(archive, label)
        manifest = archive.read_member(f"home/{MANIFEST_NAME}", MAX_MANIFEST_BYTES)
        people = decode_manifest(manifest, label)
        config, secrets = plan_config_restore(archive, home, config_path)
        with _exclude_daemon(home), home.lock_for_writing():
            if archive.size_bytes > shutil.disk_usage(home.path).free:
                raise SpkstreamError(
                    f"{label} unpacks to {archive.size_bytes / 1e6:.1f} MB, more than is free in "
                    f"{home.path}. Nothing was changed."
                )
            journal = RestoreJournal(home.path)
            try:
                _extract(archive, secrets, journal.staging_directory, report)
                journal.prepare(REPLACED_ENTRIES, config and (config.path, config.content))
                if config:
                    write_config(config)
            finally:
                journal.recover()
    except CORRUPTION_ERRORS:
        raise SpkstreamError(
            f"{label} is damaged, or was not made by `spkstream backup`; for an export, use "
            "`spkstream speakers import`. Nothing was changed."
        ) from None
    VoiceStore(home).recover()  # writes the manifest's copy
    return people


@contextmanager
def _lock_for_reading(home: DataDirectory) -> Iterator[None]:
    """Exclude writers. Unlike `lock_for_writing`, it leaves an `OSError` in the block as it is."""
    home.complete_restore()
    try:
        descriptor = os.open(home.write_lock, os.O_RDONLY)
    except FileNotFoundError:  # nothing was ever written, or it is a copy without the lock file
        yield
        return
    except OSError as error:
        raise SpkstreamError(
            f"Cannot read {home.path}: {error.strerror}. Run this as the user who owns it."
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _exclude_daemon(home: DataDirectory) -> Iterator[None]:
    try:
        with open_lock_file(home.daemon_lock) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except BlockingIOError:
        raise SpkstreamError(
            f"A daemon is running on {home.path}. Stop it, restore, and start it again."
        ) from None
    except OSError as error:
        raise home.make_write_error(error) from None


def _list_copied_files(home: DataDirectory, people: list[Person]) -> Iterator[Path]:
    paths = [
        home.audio / person.get_relative_path(recording)
        for person in people
        for recording in person.recordings
    ]
    for name in COPIED_ENTRIES:
        paths += [home.path / name, *sorted((home.path / name).rglob("*"))]
    for path in paths:
        if path.is_file() and not is_metadata_path(path.relative_to(home.path)):
            yield path


def _write_database(archive: zipfile.ZipFile, path: Path, report: ProgressCallback) -> None:
    """Add a consistent copy of a SQLite file that the daemon may be writing."""
    with tempfile.NamedTemporaryFile() as copy:
        try:
            with (
                closing(sqlite3.connect(path, history.BUSY_TIMEOUT_S)) as source,
                closing(sqlite3.connect(copy.name)) as destination,
            ):
                source.backup(destination)
        except sqlite3.Error as error:
            report(Progress(f"Cannot copy {path}: {error}. The backup has no history."))
        else:
            archive.write(copy.name, f"home/{path.name}", zipfile.ZIP_DEFLATED)


def _validate_format(archive: Archive, label: str) -> None:
    match json.loads(archive.read_member(INDEX_MEMBER, MAX_MANIFEST_BYTES)):
        case {"format": int(version)} if version <= FORMAT_VERSION:
            return
        case {"format": int(version)}:
            raise SpkstreamError(
                f"{label} is in format {version}, from a newer spkstream; this one reads format "
                f"{FORMAT_VERSION}. Upgrade spkstream. Nothing was changed."
            )
    raise ValueError("the `format` key is missing")


def _extract(
    archive: Archive, secrets: list[str], directory: Path, report: ProgressCallback
) -> None:
    """Unpack the home, and the members called `secrets`, into `directory`."""
    destinations = {name: directory / name for name in secrets}
    for name in archive.members:
        # `Archive` omits names with a hidden component, so none contains `..`.
        match PurePosixPath(name).parts:
            case ("home", entry, *parts) if entry in RESTORED_ENTRIES:
                destinations[name] = directory.joinpath(entry, *parts)
    make_private_directory(directory)
    for index, (name, destination) in enumerate(destinations.items()):
        report(Progress("Unpacking the backup", index / len(destinations)))
        with archive.open_member(name) as source, open_atomically(destination) as file:
            shutil.copyfileobj(source, file)
