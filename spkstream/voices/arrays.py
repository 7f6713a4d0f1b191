"""Named arrays on disk. Nothing is pickled, and the ZIP checksums detect corruption."""

import io
import zipfile
from pathlib import Path

import numpy as np

from spkstream.scorers.protocol import Arrays

_MEMBER_COUNT = slice(-12, -10)  # in a ZIP file's last record, which `zipfile` does not check


def pack_arrays(arrays: Arrays) -> bytes:
    """Serialise `arrays` as an uncompressed, reproducible .npz file."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def load_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return the arrays in the .npz file `path`, or None if it is missing or corrupt."""
    try:
        content = path.read_bytes()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # Read whole, since a checksum is tested only at the member's end.
            members = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
        if len(members) != int.from_bytes(content[_MEMBER_COUNT], "little"):
            return None
        return {
            name.removesuffix(".npy"): np.load(member, allow_pickle=False)
            for name, member in members.items()
        }
    except Exception:  # corruption raises anything from BadZipFile to a tokenizer's error
        return None
