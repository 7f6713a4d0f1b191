"""`spkstream identify`"""

import math
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spkstream.cli.display import print_results
from spkstream.cli.options import ConfigFile, JsonFlag
from spkstream.errors import SpkstreamError

if TYPE_CHECKING:
    from spkstream.pipeline.recogniser import Recogniser

MIN_FILES_PER_WORKER = 2


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("identify")(identify_speakers)


def identify_speakers(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="One utterance each.")],
    as_json: JsonFlag = False,
    start_s: Annotated[
        float | None,
        typer.Option(
            "--start",
            metavar="SECONDS",
            help="The utterance runs from here to the end; what comes before is room noise.",
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Say who speaks in each file."""
    if start_s is not None and not 0 <= start_s < math.inf:
        raise SpkstreamError("--start takes seconds, from 0 up.")
    if not _get_recogniser().voices:
        typer.echo("Nobody is enrolled. Run `spkstream enroll NAME` first.", err=True)
        raise typer.Exit(1)
    failed = False
    for result in _identify_files(files, start_s):
        if "warning" in result:
            typer.echo(f"Warning: {result['warning']}", err=True)
        if "error" in result:
            typer.echo(f"Error: {result['error']}", err=True)
            failed = True
        if as_json or "error" not in result:  # there is one JSON line for each file
            print_results([result], as_json, _format_result)
    raise typer.Exit(failed)


@cache
def _get_recogniser() -> "Recogniser":
    """Load once in each process. A forked worker inherits its parent's."""
    from spkstream.voices.loading import load_recogniser

    return load_recogniser()


def _identify_files(files: Sequence[str], start_s: float | None) -> Iterator[dict[str, Any]]:
    """Yield the results in order. Workers are processes, since scoring holds the GIL."""
    identify_file = partial(_identify_file, start_s=start_s)
    worker_count = min(os.cpu_count() or 1, len(files) // MIN_FILES_PER_WORKER)
    if worker_count < 2:
        yield from map(identify_file, files)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # The system libraries of macOS are not safe to use after a fork.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(worker_count, context, _initialise_worker) as pool:
        yield from pool.map(identify_file, files)


def _initialise_worker() -> None:
    """Exit without a traceback on Ctrl-C, and when the parent is killed."""
    import multiprocessing

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _identify_file(file: str, start_s: float | None) -> dict[str, Any]:
    from spkstream.codec.decoding import decode_recording
    from spkstream.voices.identification import identify_chunks, serialise_answer

    result: dict[str, Any] = {"file": file, "speaker": None, "posteriors": {}, "ignored": False}
    chunks = decode_recording(Path(file), file, on_warning=lambda text: result.update(warning=text))
    try:
        result.update(serialise_answer(identify_chunks(_get_recogniser(), chunks, file, start_s)))
    except SpkstreamError as error:
        result["error"] = str(error)
    return result


def _format_result(result: dict[str, Any]) -> str:
    from spkstream.protocol.text import format_speaker

    speaker = format_speaker(result["speaker"], result["posteriors"], result["ignored"])
    return f"{result['file']}: {speaker}"
