"""The `--plot` option."""

from importlib.util import find_spec
from pathlib import Path

from spkstream.errors import SpkstreamError

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


def validate_plot_path(path: Path) -> None:
    """Raise `SpkstreamError`, before any audio is processed, if `path` cannot be drawn."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise SpkstreamError(f"--plot takes a file name that ends in {', '.join(IMAGE_SUFFIXES)}.")
    if not path.parent.is_dir():
        raise SpkstreamError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    if not find_spec("matplotlib"):
        raise SpkstreamError("--plot needs matplotlib. Install spkstream with its `plots` extra.")
