"""`spkstream unknown`: who was that?"""

import time
from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import request_daemon, run_confirmable
from spkstream.cli.display import print_results, print_table
from spkstream.cli.enroll import format_enrolment
from spkstream.cli.options import ConfigFile, JsonFlag, YesFlag, create_command_group

app = create_command_group()
VoiceId = Annotated[str, typer.Argument(metavar="ID", help="From `spkstream unknown`.")]


def register_commands(parent: typer.Typer) -> None:
    parent.add_typer(app, name="unknown")


@app.callback(invoke_without_command=True)
def list_voices(
    context: typer.Context, as_json: JsonFlag = False, config: ConfigFile = None
) -> None:
    """List the unknown voices that the daemon has heard, or name them."""
    if context.invoked_subcommand is not None:
        return
    result = request_daemon("unknown_voices")
    if as_json:
        print_results(result["voices"], as_json, str)
    elif result["voices"]:
        heading = "ID", "Turns", "Audio", "Last heard", "Rooms"
        print_table(heading, [_format_row(voice) for voice in result["voices"]])
    elif result["collecting"]:
        typer.echo("No unknown voice has been heard yet.")
    else:
        typer.echo("Unknown voices are not collected. `spkstream unknown on` starts it.")


def _format_row(voice: dict[str, Any]) -> tuple[str, ...]:
    last_heard = time.strftime("%H:%M:%S", time.localtime(voice["last_heard"]))
    rooms = ", ".join(voice["rooms"])
    return voice["id"], str(voice["turns"]), f"{voice['audio_s']:.0f} s", last_heard, rooms


@app.command("on")
def start_collecting(config: ConfigFile = None) -> None:
    """Group guests by voice, keeping their audio in memory for a while."""
    request_daemon("collect_unknown", on=True)
    typer.echo("Collecting unknown voices, in memory only, until `unknown off` or a restart.")


@app.command("off")
def stop_collecting(config: ConfigFile = None) -> None:
    """Stop, and forget every unknown voice."""
    request_daemon("collect_unknown", on=False)
    typer.echo("Unknown voices are forgotten, and no longer collected.")


@app.command("name")
def name_voice(
    voice_id: VoiceId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A new person, or a known one.")],
    assume_yes: YesFlag = False,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Enrol an unknown voice."""
    print_results(
        _enrol_voice("name_unknown", voice_id, assume_yes, name=name), as_json, format_enrolment
    )


@app.command("ignore")
def ignore_voice(
    voice_id: VoiceId,
    assume_yes: YesFlag = False,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Enrol it as a voice that never counts, such as a TV presenter's."""
    print_results(_enrol_voice("ignore_unknown", voice_id, assume_yes), as_json, format_enrolment)


@app.command("forget")
def forget_voice(voice_id: VoiceId, config: ConfigFile = None) -> None:
    """Drop it and its audio."""
    request_daemon("forget_unknown", id=voice_id)
    typer.echo(f"Forgot {voice_id}.")


def _enrol_voice(action: str, voice_id: str, assume_yes: bool, **arguments: Any) -> Any:
    people = run_confirmable(lambda: request_daemon(action, id=voice_id, **arguments), assume_yes)
    request_daemon("forget_unknown", id=voice_id)  # a confirmed enrolment does not know its voice
    return people
