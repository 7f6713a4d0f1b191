"""`spkstream model`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import run_action
from spkstream.cli.display import print_results, show_progress
from spkstream.cli.options import ConfigFile, JsonFlag, create_command_group
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress
from spkstream.voices.models import NO_MODEL, NO_MODEL_HINT


def register_commands(app: typer.Typer) -> None:
    group = create_command_group()
    group.callback(invoke_without_command=True)(show_by_default)
    group.command("show")(show_model)
    group.command("fetch")(fetch_model)
    group.command("set")(set_model)
    group.command("calibrate")(calibrate_model)
    app.add_typer(group, name="model")


def show_by_default(
    context: typer.Context, as_json: JsonFlag = False, config: ConfigFile = None
) -> None:
    """Show, fetch, set or calibrate the speaker model."""
    if context.invoked_subcommand is None:
        show_model(as_json)


def show_model(as_json: JsonFlag = False, config: ConfigFile = None) -> None:
    """Show the model and the scorers in use."""
    print_results([run_action("model")], as_json, _format_summary)


def fetch_model(as_json: JsonFlag = False, config: ConfigFile = None) -> None:
    """Download the model from Hugging Face, unless it is present."""
    print_results([run_action("fetch_model")], as_json, _format_summary)


def set_model(
    name: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A path, OWNER/REPOSITORY/FILE.onnx, `default` or `none`."
        ),
    ],
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Use another model. Nobody needs to enrol again."""
    path = Path(name).expanduser()  # a daemon has a different working directory
    is_path = path.is_file() and name.lower() not in (NO_MODEL, "default")
    print_results(
        [run_action("set_model", name=str(path.absolute()) if is_path else name)],
        as_json,
        _format_summary,
    )


def calibrate_model(
    corpus: Annotated[
        Path,
        typer.Argument(
            metavar="CORPUS",
            help="Speech by people outside the household: a subdirectory for each.",
        ),
    ],
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Fit the scoring to a model other than the default."""
    if not corpus.is_dir():
        raise SpkstreamError(
            f"{corpus} is not a directory. Give one with a subdirectory for each speaker."
        )
    if (path := run_action("model")["path"]) is None:
        raise SpkstreamError("There is no model to calibrate. Run `spkstream model set` first.")
    from spkstream.calibration.calibrate import calibrate
    from spkstream.voices.arrays import pack_arrays
    from spkstream.voices.loading import open_network

    network = open_network(Path(path))
    with show_progress() as report:
        arrays = calibrate(corpus, network, lambda text, fraction: report(Progress(text, fraction)))
    summary = run_action(
        "save_calibration", fingerprint=network.fingerprint, content=pack_arrays(arrays)
    )
    print_results([summary], as_json, _format_summary)


def _format_summary(summary: dict[str, Any]) -> str:
    lines = [f"Model: {summary['model']}", f"Scorers: {', '.join(summary['scorers'])}"]
    if summary["model"] == NO_MODEL:
        lines.append("Only the built-in scorers run. `spkstream model set default` adds a model.")
    elif summary["path"] is None:
        lines.append(f"It is not downloaded. {NO_MODEL_HINT}")
    elif not summary["calibrated"]:
        lines.append("It runs on cautious settings until `spkstream model calibrate CORPUS`.")
    return "\n".join(lines)
