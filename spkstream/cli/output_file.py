"""Writes a file that the user named."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from spkstream.errors import SpkstreamError
from spkstream.runtime.files import open_atomically


@contextmanager
def open_output_file(path: Path, force: bool) -> Iterator[BinaryIO]:
    """Write `path` atomically and owner-only. Only `force` replaces an existing regular file."""
    if os.path.lexists(path) and not (force and path.is_file()):
        raise SpkstreamError(f"{path} exists. Choose another name, or replace a file with --force.")
    try:
        with open_atomically(path.absolute()) as file:
            yield file
    except OSError as error:
        raise SpkstreamError(f"Cannot write {path}: {error.strerror}.") from None
