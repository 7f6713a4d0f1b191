"""`spkstream evaluate`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from spkstream.cli.display import print_table, show_progress
from spkstream.cli.options import ConfigFile, JsonFlag
from spkstream.cli.plotting import validate_plot_path
from spkstream.errors import SpkstreamError


def register_commands(app: typer.Typer) -> None:
    app.command("evaluate")(evaluate)


def evaluate(
    audio: Annotated[
        Path,
        typer.Argument(help="A directory with a subdirectory for each speaker, or one recording."),
    ],
    rttm: Annotated[
        Path | None, typer.Argument(help="Who spoke when. Default: beside the recording.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw a timeline and a DET curve.")
    ] = None,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Measure the errors on audio whose speakers you know."""
    from spkstream.evaluation import metrics, runner
    from spkstream.voices.loading import load_recogniser

    if plot:
        validate_plot_path(plot)
    if not audio.exists():
        raise SpkstreamError(f"There is no file or directory {audio}.")
    if rttm and audio.is_dir():
        raise SpkstreamError(f"An RTTM file describes one recording, and {audio} is a directory.")
    recogniser = load_recogniser()
    if not recogniser.names:
        raise SpkstreamError("Nobody is enrolled. Run `spkstream enroll NAME` first.")
    with show_progress() as report:
        if audio.is_dir():
            evaluation = runner.evaluate_directory(recogniser, audio, report)
        else:
            labels = rttm or audio.with_suffix(".rttm")
            evaluation = runner.evaluate_recording(recogniser, audio, labels, report)
    result: dict[str, Any] = {
        "trials": len(evaluation.trials),
        "guests": evaluation.guest_labels,
        "percent": metrics.compute_error_rates(evaluation.trials),
        "confusions": metrics.count_confusions(evaluation.trials, recogniser.names),
    }
    if as_json:
        typer.echo(json.dumps(result))
    else:
        _print_result(result, [*recogniser.names, "guest", "no answer"])
    if plot:
        from spkstream.evaluation.plots import save_evaluation_plot

        save_evaluation_plot(plot, evaluation.trials, evaluation.hypothesis)
    elif not as_json:
        typer.echo("\nAdd --plot FILE.png for a timeline and a DET curve.")


def _print_result(result: dict[str, Any], answers: list[str]) -> None:
    typer.echo(f"{result['trials']} turns")
    if result["guests"]:
        typer.echo(f"Not enrolled, so taken as guests: {', '.join(result['guests'])}")
    for name, percent in result["percent"].items():
        if percent is not None:
            typer.echo(f"{name.replace('_', ' '):20}{percent:6.1f}%")
    typer.echo()
    rows = [
        [reference, *map(str, counts.values())]
        for reference, counts in result["confusions"].items()
    ]
    print_table(["spoke \\ answer", *answers], rows)
