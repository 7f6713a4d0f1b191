"""Prints progress, tables and results. Names are always plain text, never markup."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import typer

from spkstream.progress import Progress, ProgressCallback

if TYPE_CHECKING:
    from rich.live import Live

METER_FLOOR_DB = -70.0


def format_bar(fraction: float, width: int = 20) -> str:
    filled_width = round(width * min(1.0, max(0.0, fraction)))
    return "█" * filled_width + "·" * (width - filled_width)


def format_level_meter(level_db: float) -> str:
    return f"{format_bar(1 - level_db / METER_FLOOR_DB, 14)} {level_db:4.0f} dB"


def create_live_area(*, stderr: bool = False) -> "Live":
    """Create a redrawn area at the bottom of the terminal. Printed lines scroll above it."""
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    return Live(console=console, auto_refresh=False, transient=True, redirect_stdout=not stderr)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that prints notes to standard error, and on a terminal a progress bar."""
    area: Live | None = None

    def report(progress: Progress) -> None:
        nonlocal area
        if progress.fraction is None:
            print(progress.text, file=sys.stderr)
        elif sys.stderr.isatty():
            area = area or stack.enter_context(create_live_area(stderr=True))
            level = (
                ""
                if progress.level_db is None
                else f"   level {format_level_meter(progress.level_db)}"
            )
            area.update(f"{format_bar(progress.fraction)} {progress.text}{level}", refresh=True)

    with ExitStack() as stack:
        yield report


def print_results(
    results: Sequence[Any], as_json: bool, format_result: Callable[[Any], str]
) -> None:
    for result in results:
        typer.echo(json.dumps(result) if as_json else format_result(result))


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip(heading, *rows, strict=True)]
    for row in (heading, *rows):
        typer.echo("  ".join(map(set_cell_size, row, widths)).rstrip())
