"""Progress reporting for long-running actions."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """One progress update."""

    text: str
    fraction: float | None = None
    """Completion from 0 to 1; the update replaces the previous one. None for a persistent note."""
    level_db: float | None = None
    """The input level in dBFS, while recording."""


ProgressCallback = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """A `ProgressCallback` that discards updates."""
