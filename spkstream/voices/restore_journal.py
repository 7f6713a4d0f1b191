"""A write-ahead journal that makes a restore atomic across the home and the configuration file.

The backup is unpacked into `.restore/new`. A marker file then names the phase:

| Marker | After a crash |
|---|---|
| none | The journal is deleted |
| `prepared` | Committed if the configuration file already has the new content; else deleted |
| `committed` | The old entries are moved into `.restore/old` |
| `cleared` | The new entries are moved into the home |
"""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from spkstream.runtime.files import make_private_directory, sync_directory, write_atomically


class RestoreJournal:
    """The journal of the data directory `home_path`. Changes need that directory's write lock."""

    def __init__(self, home_path: Path) -> None:
        self._home_path, self._path = home_path, home_path / ".restore"
        self.staging_directory = self._path / "new"

    def exists(self) -> bool:
        """Return whether a restore is running or was interrupted."""
        return os.path.isdir(self._path)  # noqa: PTH112 (Path.is_dir raises PermissionError)

    def prepare(self, entries: Sequence[str], config: tuple[Path, bytes] | None) -> None:
        """Declare the staging directory complete.

        Args:
            entries: The names in the home that the staged ones replace.
            config: The path and new content of the configuration file, whose replacement is then
                the commit. With None, this call is the commit.
        """
        condition = config and [str(config[0]), _compute_digest(config[1])]
        record = {"entries": entries, "config": condition}
        write_atomically(self._path / "prepared", json.dumps(record).encode())

    def recover(self) -> None:
        """Complete a committed restore, or delete an uncommitted one."""
        if not self.exists():
            return
        prepared, committed, cleared = (
            self._path / name for name in ("prepared", "committed", "cleared")
        )
        if prepared.exists():
            condition = json.loads(prepared.read_bytes())["config"]
            if condition is None or _has_digest(Path(condition[0]), condition[1]):
                _move(prepared, committed)
            else:
                prepared.unlink()
        if committed.exists():
            make_private_directory(self._path / "old")
            for name in json.loads(committed.read_bytes())["entries"]:
                if os.path.lexists(self._home_path / name):
                    _move(self._home_path / name, self._path / "old" / name)
            _move(committed, cleared)
        if cleared.exists():
            for path in sorted(self.staging_directory.iterdir()):
                _move(path, self._home_path / path.name)
            cleared.unlink()
        sync_directory(self._path)
        shutil.rmtree(self._path)


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _has_digest(path: Path, digest: str) -> bool:
    return path.is_file() and _compute_digest(path.read_bytes()) == digest


def _move(source: Path, destination: Path) -> None:
    source.replace(destination)
    sync_directory(destination.parent)
