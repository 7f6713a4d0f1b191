"""The command line that the benchmarks share."""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from threadpoolctl import threadpool_limits

from spkstream import SpkstreamError


def resolve_path(text: str) -> Path:
    return Path(text).resolve()


def create_parser(usage: str, *, with_model: bool = True) -> argparse.ArgumentParser:
    """Return a parser for CORPUS and, with `with_model`, MODEL. `usage` is a module docstring."""
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=resolve_path, help="a directory as in docs/papers.md")
    if with_model:
        parser.add_argument("model", type=resolve_path, help="the speaker model, an ONNX file")
    return parser


def parse_parts(parser: argparse.ArgumentParser, parts: Collection[str]) -> argparse.Namespace:
    """Parse the command line, with any number of `parts` as the last arguments."""
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    arguments = parser.parse_intermixed_args()
    if unknown := sorted(set(arguments.parts) - set(parts)):
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(parts)}")
    arguments.parts = arguments.parts or list(parts)
    return arguments


def run_main(main: Callable[[], None]) -> None:
    """Call `main` with one BLAS thread, and exit with the message of a `SpkstreamError`."""
    try:
        with threadpool_limits(1):  # it affects only the libraries that are already loaded
            main()
    except SpkstreamError as error:
        sys.exit(str(error))
