"""Confirmation prompts."""

import sys

import typer


def is_interactive() -> bool:
    """Return whether a user can see a prompt on standard error and answer it."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def confirm_on_terminal(question: str, assume_yes: bool) -> None:
    """Ask `question` before a destructive action, and abort unless the answer is yes.

    Nothing is asked with `assume_yes`, or in a script.
    """
    if not assume_yes and is_interactive():
        typer.confirm(question, abort=True, err=True)
