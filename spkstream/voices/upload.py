"""Files that a caller sends in blocks, so that neither side holds a large one in memory."""

import io
import os
import tempfile
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, BinaryIO

from spkstream.errors import SpkstreamError
from spkstream.runtime.files import make_private_directory
from spkstream.voices.data_directory import DataDirectory

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_UPLOAD_BYTES = 1 << 30


def open_temporary_file(home: DataDirectory) -> BinaryIO:
    """Open an unlinked file in `home`, since the system's temporary directory may be in memory."""
    make_private_directory(home.path)
    return tempfile.TemporaryFile(dir=home.path)


class Upload:
    """The concatenated content of several files, in a temporary file that dies with the object."""

    def __init__(self, home: DataDirectory) -> None:
        self._file = open_temporary_file(home)

    def append(self, block: bytes) -> None:
        """Add `block` to the end."""
        if self._file.tell() + len(block) > MAX_UPLOAD_BYTES:
            raise SpkstreamError("An upload holds 1 GB at most. Give fewer or smaller files.")
        self._file.write(block)
        self._file.flush()

    def split(self, sizes_bytes: Sequence[int]) -> list[BinaryIO]:
        """Return a reader for each of the consecutive files. Each may be used by another thread."""
        if min(sizes_bytes, default=0) < 0 or sum(sizes_bytes) != self._file.tell():
            raise SpkstreamError("The upload is incomplete. Try again.")
        return [
            io.BufferedReader(_RangeReader(self._file, end - size, size))
            for size, end in zip(sizes_bytes, accumulate(sizes_bytes), strict=True)
        ]


class _RangeReader(io.RawIOBase):
    """Reads `size` bytes of `file` from `start`, without using the file's own position."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)[: max(0, self._size - self._position)]
        count = os.preadv(self._file.fileno(), [view], self._start + self._position)
        self._position += count
        return count
