"""`spkstream backup` and `spkstream restore`"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from spkstream.cli.display import show_progress
from spkstream.cli.options import ConfigFile, ForceFlag, YesFlag
from spkstream.cli.output_file import open_output_file
from spkstream.cli.prompts import confirm_on_terminal, is_interactive
from spkstream.errors import SpkstreamError
from spkstream.voices.data_directory import DataDirectory


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("backup")(back_up_installation)
    app.command("restore")(restore_installation)


def back_up_installation(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The ZIP file to write.")],
    force: ForceFlag = False,
    config: ConfigFile = None,
) -> None:
    """Save the voices, model, history, configuration and secrets in one file."""
    from spkstream.config.loading import load_config, resolve_config_path
    from spkstream.voices.backup import write_backup
    from spkstream.voices.models import ModelSource

    settings = load_config()
    home, config_path = DataDirectory(settings.home), resolve_config_path()
    if not (config_path or home.path.exists()):
        raise SpkstreamError(f"There is nothing to back up: {home.path} does not exist.")
    with open_output_file(path, force) as file, show_progress() as report:
        people = write_backup(file, home, config_path, report)
    typer.echo(
        f"Wrote {path}, with {_format_voice_count(len(people))}. It holds recordings and secrets, "
        "so keep it private."
    )
    with suppress(SpkstreamError):  # the model file is missing, which the backup does not need
        model = ModelSource.from_setting(home, settings.recognition.model)
        if model.path and not model.on_hub:
            typer.echo(f"The model {model.path} is not in it. Copy that separately.", err=True)


def restore_installation(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="From `spkstream backup`.")],
    assume_yes: YesFlag = False,
    config: ConfigFile = None,
) -> None:
    """Replace this installation with a backup. The daemon must be stopped."""
    from spkstream.config.loading import get_default_config_path, load_config, resolve_config_path
    from spkstream.voices.backup import restore_backup

    config_path = resolve_config_path() or get_default_config_path()
    # The file that --config names need not exist yet.
    home = DataDirectory(
        load_config(config_path if config_path.exists() else Path(os.devnull)).home
    )
    try:
        file = path.open("rb")
    except OSError as error:
        raise SpkstreamError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        if home.manifest.exists():
            if not (assume_yes or is_interactive()):
                raise SpkstreamError(f"{home.path} has voices. Add --yes to replace them.")
            question = f"Replace the voices, history and configuration here with those in {path}?"
            confirm_on_terminal(question, assume_yes)
        with show_progress() as report:
            people = restore_backup(file, str(path), home, config_path, report)
    typer.echo(f"Restored {_format_voice_count(len(people))} into {home.path}.")


def _format_voice_count(count: int) -> str:
    return f"{count} voice{'' if count == 1 else 's'}"
