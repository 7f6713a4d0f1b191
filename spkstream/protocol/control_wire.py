"""The control socket's framing: a 4-byte big-endian length, then a msgpack map.

A connection carries one request, `{action, arguments}`. The daemon answers with any number of
`{progress}`, and then `{result}` or `{error}`. An error that the user may override also has a
`confirmation_id`.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgpack

from spkstream.errors import SpkstreamError

HEADER = struct.Struct(">I")
MAX_FRAME_BYTES = 1 << 30
REPLY_TIMEOUT_S = 30.0  # a busy daemon sends keepalives more often than this
_MAX_ADDRESS_BYTES = 100  # a Unix socket's path holds 104 to 108


def encode_frame(**fields: Any) -> bytes:
    body = msgpack.packb(fields, unicode_errors="surrogateescape")
    check_frame_size(len(body))
    return HEADER.pack(len(body)) + body


def decode_frame(body: bytes) -> Any:
    return msgpack.unpackb(body, unicode_errors="surrogateescape")


def check_frame_size(size_bytes: int) -> int:
    if size_bytes > MAX_FRAME_BYTES:
        raise SpkstreamError("That is over 1 GB at once. Give fewer or smaller files.")
    return size_bytes


@contextmanager
def open_socket_address(path: Path) -> Iterator[str]:
    """Yield an address for the socket at `path` that fits `sun_path`, however long `path` is."""
    if len(bytes(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory_descriptor}/{path.name}"
    finally:
        os.close(directory_descriptor)
