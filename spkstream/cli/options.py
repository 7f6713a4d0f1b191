"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer


def create_command_group(*, no_args_is_help: bool = False) -> typer.Typer:
    """Return an empty command group with the project's help settings."""
    return typer.Typer(
        no_args_is_help=no_args_is_help,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # importing rich would double the time that `--help` takes
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _set_config_path(path: Path | None) -> Path | None:
    # The environment variable makes the option apply both before and after a subcommand.
    if path:
        os.environ["SPKSTREAM_CONFIG"] = str(path)
    return path


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"spkstream {version('spkstream')}")
        raise typer.Exit


ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", callback=_set_config_path, help="The configuration file."
    ),
]
"""`load_config()` reads it, so a command only has to declare it."""
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
ForceFlag = Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Confirm without a prompt.")]
VersionFlag = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
]
