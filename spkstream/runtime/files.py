"""Owner-only directories, lock files and atomic writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_PREFIX = ".partial-"


@contextmanager
def open_lock_file(path: Path) -> Iterator[int]:
    """Yield a descriptor of `path` for `flock`, creating the file if necessary."""
    make_private_directory(path.parent)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        inherit_owner(descriptor, path.parent)
        yield descriptor
    finally:
        os.close(descriptor)


def make_private_directory(path: Path) -> None:
    """Create `path` and its parents with mode 0700. An existing directory keeps its mode."""
    if not path.is_dir():
        make_private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        inherit_owner(path, path.parent)
        sync_directory(path.parent)


def inherit_owner(file: int | Path, directory: Path) -> None:
    """As root, give `file` the owner of `directory`, so that the service user can read it."""
    if os.geteuid() == 0:
        owner = directory.stat()
        with suppress(OSError):
            os.chown(file, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(file, int))


def sync_directory(path: Path) -> None:
    """Make the creations, renames and deletions in the directory `path` durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def open_atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield an owner-only temporary file that replaces `path` if the block does not raise.

    Readers see the old content or the new; with `durable`, even after a power failure.
    """
    make_private_directory(path.parent)
    descriptor, partial_path = tempfile.mkstemp(prefix=PARTIAL_PREFIX, dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            inherit_owner(descriptor, path.parent)
            yield file
            file.flush()
            if durable:
                os.fsync(descriptor)
        Path(partial_path).replace(path)
    finally:
        with suppress(FileNotFoundError):
            Path(partial_path).unlink()
    if durable:
        sync_directory(path.parent)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` with `content`; see `open_atomically`."""
    with open_atomically(path, durable=durable) as file:
        file.write(content)
