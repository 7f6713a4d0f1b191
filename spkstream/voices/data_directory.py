"""The paths in the data directory, which the docs call the home, and its write lock."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from spkstream.errors import SpkstreamError
from spkstream.runtime.files import open_lock_file
from spkstream.voices.restore_journal import RestoreJournal


@dataclass(frozen=True)
class DataDirectory:
    """The directory `path`, which need not exist yet. docs/storage.md describes its entries."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "voices.json"

    @property
    def manifest_copy(self) -> Path:
        return self.path / "voices.copy.json"

    @property
    def audio(self) -> Path:
        return self.path / "voices"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def adaptation(self) -> Path:
        return self.path / "adaptation"

    @property
    def models(self) -> Path:
        return self.path / "models"

    @property
    def muted(self) -> Path:
        return self.path / "muted"

    @property
    def control_socket(self) -> Path:
        return self.path / "control.sock"

    @property
    def write_lock(self) -> Path:
        return self.path / "lock"

    @property
    def daemon_lock(self) -> Path:
        return self.path / "daemon.lock"

    def get_change_stamp(self) -> tuple[object, ...]:
        """Return a value that differs after any change to the voices or the model."""
        statuses = []
        for path in (self.manifest, self.audio, self.models):
            with suppress(OSError):
                statuses.append(path.stat())
        return tuple((status.st_ino, status.st_mtime_ns) for status in statuses)

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Exclude every other writer, thread or process. The lock is not re-entrant.

        An `OSError` in the block is raised as `SpkstreamError`.
        """
        try:
            with open_lock_file(self.write_lock) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                RestoreJournal(self.path).recover()
                yield
        except OSError as error:
            raise self.make_write_error(error) from None

    def complete_restore(self) -> None:
        """Wait for a running restore, or complete or roll back an interrupted one."""
        if RestoreJournal(self.path).exists():
            with self.lock_for_writing():
                pass

    def make_write_error(self, error: OSError) -> SpkstreamError:
        """Return the user-facing error for a failed write in this directory."""
        return SpkstreamError(
            f"Cannot write in {self.path}: {error.strerror}. "
            "Check its free space and permissions, or set SPKSTREAM_HOME."
        )
