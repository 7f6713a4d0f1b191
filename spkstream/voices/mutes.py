"""Persists which rooms are muted, so that a restart does not open a microphone.

A mute is an empty file. Creating one is atomic and needs no data block, so it takes no lock and
succeeds on a full disk, provided that the directory exists.
"""

from spkstream.runtime.files import make_private_directory, open_lock_file, sync_directory
from spkstream.voices.data_directory import DataDirectory


def is_muted(data_directory: DataDirectory, room: str) -> bool:
    return (data_directory.muted / room).exists()


def create_mute_directory(data_directory: DataDirectory) -> None:
    """Allocate the directory while the disk has space. Raises `OSError`."""
    make_private_directory(data_directory.muted)


def save_mute(data_directory: DataDirectory, room: str, muted: bool) -> None:
    path = data_directory.muted / room
    try:
        if muted:
            with open_lock_file(path):  # creates it empty and owner-only
                sync_directory(path.parent)
        elif path.exists():
            path.unlink()
            sync_directory(path.parent)
    except OSError as error:
        raise data_directory.make_write_error(error) from None
