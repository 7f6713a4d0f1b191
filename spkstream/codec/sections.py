"""Finds the recordings in a file whose headers describe only a part of it.

FFmpeg stops at the end that the first header declares. That loses the rest of files joined with
`cat`, and of a WAV or AIFF file whose recorder was interrupted before it updated the header.
"""

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SCAN_BYTES = 1 << 20
MAX_SIGNATURE_BYTES = 64
MIN_SECTION_BYTES = 1024  # the streams of one multiplexed Ogg file all begin within this distance
MAX_HEADER_CHUNKS = 64
_ID3_TAG = rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}[A-Z][A-Z0-9]{2}"
# Each is long enough never to occur by chance in audio data.
_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"RIFF....WAVE",
        rb"RF64....WAVE",
        rb"riff\x2e\x91\xcf\x11",  # Wave64
        rb"FORM....AIF[FC]",
        rb"caff\x00\x01\x00\x00desc",
        rb"\.snd\x00\x00\x00",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"OggS\x00\x02\x00{8}",
        rb"\x00\x00\x00.ftyp",  # MP4
        rb"\x1a\x45\xdf\xa3.{,32}?\x42\x82.(?:webm|matroska)",
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF
        _ID3_TAG,
    )
]
_PCM_WAV_HEADER = re.compile(
    rb"(?:RIFF|RF64)....WAVE.*?fmt ....(?:[\x01\x03]\x00|\xfe\xff)", re.DOTALL
)
_MPEG_FRAME = re.compile(rb"\xff[\xe0-\xff]")
_TAG = re.compile(rb"\x00?(?:ID3[\x02-\x04]|TAG|APETAGEX)")
_CHUNK_ID = re.compile(rb"[ -~]{4}")


class _Patch(NamedTuple):
    offset: int
    data: bytes


class FileSection(io.RawIOBase):
    """A read-only view of `file` from byte `start` to `end`, with a corrected audio length."""

    def __init__(self, file: BinaryIO, start: int, end: int, name: str) -> None:
        self.name = name
        """FFmpeg recognises headerless formats by its suffix."""
        self.size = end - start
        self._file, self._start, self._position = file, start, 0
        self._patch: _Patch | None = None
        self._patch = _find_length_patch(self)

    @property
    def is_pcm_wav(self) -> bool:
        return bool(_PCM_WAV_HEADER.match(self.read_at(0, MIN_SECTION_BYTES)))

    def read_at(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes, without moving the position."""
        if offset >= self.size:
            return b""
        self._file.seek(self._start + offset)
        data = self._file.read(min(size, self.size - offset))
        if self._patch and -len(self._patch.data) < self._patch.offset - offset < len(data):
            patched = bytearray(data)
            for index, value in enumerate(self._patch.data, self._patch.offset - offset):
                if 0 <= index < len(data):
                    patched[index] = value
            return bytes(patched)
        return data

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.read_at(self._position, len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        if origin + offset < 0:
            return -1  # PyAV passes this to FFmpeg; an exception would surface in a later call
        self._position = origin + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def split_sections(file: BinaryIO, name: str = "") -> Iterator[FileSection]:
    """Yield one section for each recording in the seekable `file`; usually that is all of it."""
    size = file.seek(0, io.SEEK_END)
    for start, end in pairwise(_find_boundaries(file, size)):
        yield FileSection(file, start, end, name)


def _find_boundaries(file: BinaryIO, size: int) -> Iterator[int]:
    """Yield 0, each offset at which the file's own signature occurs again, and `size`."""
    file.seek(0)
    header = file.read(MAX_SIGNATURE_BYTES)
    signature = next((signature for signature in _SIGNATURES if signature.match(header)), None)
    if _MPEG_FRAME.match(header):  # no tag, but a later part may have one
        signature = re.compile(_ID3_TAG, re.DOTALL)
    yield (boundary := 0)
    for offset in range(0, size, SCAN_BYTES) if signature else ():
        assert signature
        file.seek(offset)
        for match in signature.finditer(file.read(SCAN_BYTES + MAX_SIGNATURE_BYTES)):
            if offset + match.start() >= boundary + MIN_SECTION_BYTES:
                yield (boundary := offset + match.start())
    yield size


def _find_length_patch(section: FileSection) -> _Patch | None:
    """Return a new size field for the audio chunk of a WAV or AIFF file, if it is too small.

    FFmpeg's `ignore_length` covers WAV only, and would decode trailing tags as loud noise.
    """
    magic = section.read_at(0, 4)
    if magic not in (b"RIFF", b"RF64", b"FORM"):
        return None
    byte_order: Literal["big", "little"] = "big" if magic == b"FORM" else "little"
    offset = 12
    for _ in range(MAX_HEADER_CHUNKS):
        if section.read_at(offset, 4) in (b"data", b"SSND"):
            break
        chunk_bytes = int.from_bytes(section.read_at(offset + 4, 4), byte_order)
        offset += 8 + chunk_bytes + chunk_bytes % 2
    else:
        return None
    field_offset, field_bytes = (28, 8) if magic == b"RF64" else (offset + 4, 4)
    start = offset + 8
    end = start + int.from_bytes(section.read_at(field_offset, field_bytes), byte_order)
    # Not every writer pads a chunk of odd size.
    if any(_is_end_of_audio(section, candidate, byte_order) for candidate in (end, end + end % 2)):
        return None
    actual_bytes = min(section.size - start, 256**field_bytes - 1)
    return _Patch(field_offset, actual_bytes.to_bytes(field_bytes, byte_order))


def _is_end_of_audio(
    section: FileSection, offset: int, byte_order: Literal["big", "little"]
) -> bool:
    """Whether the file ends at `offset`, or a tag or a well-formed chunk begins there."""
    header = section.read_at(offset, 8)
    if len(header) < 8 or _TAG.match(header):
        return True
    chunk_end = offset + 8 + int.from_bytes(header[4:], byte_order)
    return bool(_CHUNK_ID.match(header)) and chunk_end <= section.size
