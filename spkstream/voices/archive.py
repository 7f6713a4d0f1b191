"""Reads a ZIP file that spkstream wrote, also after an archiver unpacked and repacked it."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO

from spkstream.errors import SpkstreamError
from spkstream.voices.audio_files import is_metadata_path

CORRUPTION_ERRORS = zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError
MAX_NESTED_BYTES = 1 << 30


class Archive:
    """The files of a ZIP archive, by their paths relative to the directory of an index file."""

    def __init__(self, zip_file: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> None:
        self._zip_file, self.members = zip_file, members

    @property
    def size_bytes(self) -> int:
        """The declared size of the members once unpacked."""
        return sum(member.file_size for member in self.members.values())

    def open_member(self, name: str) -> IO[bytes]:
        """Open a member. It yields no more than its declared size, and its CRC is verified."""
        member = self.members[name]
        # `zipfile` bounds the output of only these two methods.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} has compression method {member.compress_type}")
        return self._zip_file.open(member)

    def read_member(self, name: str, max_bytes: int) -> bytes:
        """Return the content of a member, or raise `ValueError` if it exceeds `max_bytes`."""
        size_bytes = self.members[name].file_size
        if size_bytes > max_bytes:
            raise ValueError(f"{name} exceeds {max_bytes} bytes")
        with self.open_member(name) as file:
            return file.read(size_bytes + 1)


def open_archive(file: IO[bytes], index_name: str, label: str) -> Archive:
    """Open the ZIP `file`, rooted at the shallowest directory that contains `index_name`.

    If its only member is another ZIP file, that one is opened. A corrupt archive raises one of
    `CORRUPTION_ERRORS`. Messages call it `label`.
    """
    archive = _list_members(file)
    if len(archive.members) == 1 and (name := min(archive.members)).lower().endswith(".zip"):
        archive = _list_members(io.BytesIO(archive.read_member(name, MAX_NESTED_BYTES)))
    paths = [PurePosixPath(name) for name in archive.members]
    roots = [path.parent for path in paths if path.name == index_name]
    root = min(roots, key=lambda path: len(path.parts))
    if sum(len(path.parts) == len(root.parts) for path in roots) > 1:
        raise SpkstreamError(f"{label} contains several {index_name} files. Give one at a time.")
    archive.members = {
        str(path.relative_to(root)): member
        for path, member in zip(paths, archive.members.values(), strict=True)
        if path.is_relative_to(root)
    }
    return archive


def _list_members(file: IO[bytes]) -> Archive:
    zip_file = zipfile.ZipFile(file)  # it holds no resource but `file`, which the caller owns
    members = {member.filename.replace("\\", "/"): member for member in zip_file.infolist()}
    return Archive(
        zip_file,
        {
            name: member
            for name, member in members.items()
            if not (name.endswith("/") or is_metadata_path(PurePosixPath(name)))
        },
    )
