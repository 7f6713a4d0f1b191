"""`spkstream speakers`"""

import io
import time
import zipfile
from pathlib import Path
from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import check_total_size, read_file, run_action, run_confirmable
from spkstream.cli.display import print_results, print_table
from spkstream.cli.enroll import format_warnings
from spkstream.cli.options import ConfigFile, ForceFlag, JsonFlag, YesFlag, create_command_group
from spkstream.cli.output_file import open_output_file
from spkstream.cli.prompts import confirm_on_terminal, is_interactive
from spkstream.errors import SpkstreamError
from spkstream.voices.audio_files import is_metadata_path

group = create_command_group()
Name = Annotated[str, typer.Argument(metavar="NAME")]
NewName = Annotated[str, typer.Argument(metavar="NEW_NAME")]
Names = Annotated[list[str] | None, typer.Argument(metavar="NAME", help="By default, everyone.")]
RecordingId = Annotated[
    str, typer.Argument(metavar="ID", help="From `speakers recordings`, or its first 4 characters.")
]
NO_PEOPLE_MESSAGE = "Nobody is enrolled. Run `spkstream enroll NAME`."


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.add_typer(group, name="speakers")


@group.callback(invoke_without_command=True)
def list_by_default(
    context: typer.Context, as_json: JsonFlag = False, config: ConfigFile = None
) -> None:
    """List the enrolled people, or change them."""
    if context.invoked_subcommand is None:
        list_people(as_json)


@group.command("list")
def list_people(as_json: JsonFlag = False, config: ConfigFile = None) -> None:
    """List the enrolled people."""
    people = run_action("people")
    if as_json:
        print_results(people, as_json, str)
    elif people:
        print_table(("Name", "Speech", "Recordings", ""), list(map(_format_person_row, people)))
    else:
        typer.echo(NO_PEOPLE_MESSAGE)


@group.command("check")
def check_voices(names: Names = None, as_json: JsonFlag = False, config: ConfigFile = None) -> None:
    """Look for poor enrolments, and for people who are easily confused."""
    people = run_action("check_voices", names=names or [])
    if not (people or as_json):
        typer.echo(NO_PEOPLE_MESSAGE)
    print_results(people, as_json, _format_check)


@group.command("recordings")
def list_recordings(name: Name, as_json: JsonFlag = False, config: ConfigFile = None) -> None:
    """List a person's recordings."""
    recordings = run_action("list_recordings", name=name)
    if as_json:
        print_results(recordings, as_json, str)
    else:
        header = "ID", "Date", "Speech", "Source", ""
        print_table(header, list(map(_format_recording_row, recordings)))


@group.command("play")
def play_recording(
    name: Name,
    recording_id: RecordingId,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save it as FLAC instead of playing it.")
    ] = None,
    force: ForceFlag = False,
    config: ConfigFile = None,
) -> None:
    """Play a recording on the default output device."""
    flac = run_action("read_recording", name=name, recording_id=recording_id)
    if output:
        with open_output_file(output, force) as file:
            file.write(flac)
        typer.echo(f"Wrote {output}.")
    else:
        _play_audio(flac)


@group.command("remove")
def remove_person(name: Name, assume_yes: YesFlag = False, config: ConfigFile = None) -> None:
    """Erase a person's recordings, and all that was learnt from them."""
    _confirm_change(f"Erase {name} and all their recordings?", assume_yes, name)
    typer.echo(f"Removed {run_action('remove', name=name)['name']}.")


@group.command("remove-recording")
def remove_recording(
    name: Name, recording_id: RecordingId, assume_yes: YesFlag = False, config: ConfigFile = None
) -> None:
    """Erase one recording, and what was learnt from it."""
    _confirm_change(f"Erase recording {recording_id} of {name}?", assume_yes, name)
    result = run_action("remove_recording", name=name, recording_id=recording_id)
    _print_repair("Removed the recording.", result)


@group.command("move-recording")
def move_recording(
    name: Name,
    recording_id: RecordingId,
    new_name: NewName,
    assume_yes: YesFlag = False,
    config: ConfigFile = None,
) -> None:
    """Give one recording to another person, who may be new."""
    _confirm_change(f"Move recording {recording_id} from {name} to {new_name}?", assume_yes, name)
    result = run_action("move_recording", name=name, recording_id=recording_id, new_name=new_name)
    _print_repair("Moved the recording.", result)


@group.command("merge")
def merge_people(
    name: Name,
    new_name: Annotated[str, typer.Argument(metavar="INTO", help="The person who remains.")],
    assume_yes: YesFlag = False,
    config: ConfigFile = None,
) -> None:
    """Make two people one: NAME's recordings go to INTO."""
    question = f"Give every recording of {name} to {new_name}, and remove {name}?"
    _confirm_change(question, assume_yes, name, new_name)
    _print_repair(f"Merged {name}.", run_action("merge", name=name, new_name=new_name))


@group.command("rename")
def rename_person(name: Name, new_name: NewName, config: ConfigFile = None) -> None:
    """Give a person another name."""
    typer.echo(f"Renamed {name} to {run_action('rename', name=name, new_name=new_name)['name']}.")


@group.command("ignore")
def ignore_person(name: Name, config: ConfigFile = None) -> None:
    """Stop naming a voice and counting it as present."""
    typer.echo(f"{run_action('set_ignored', name=name, ignored=True)['name']} is ignored.")


@group.command("unignore")
def unignore_person(name: Name, config: ConfigFile = None) -> None:
    """Make an ignored voice a member."""
    typer.echo(f"{run_action('set_ignored', name=name, ignored=False)['name']} is a member.")


@group.command("export")
def export_voices(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The ZIP file to write.")],
    names: Names = None,
    force: ForceFlag = False,
    config: ConfigFile = None,
) -> None:
    """Save voices in one file, for another installation."""
    content = run_action("export_voices", names=names or [])
    with open_output_file(path, force) as file:
        file.write(content)
    typer.echo(f"Wrote {path}. It holds recordings of these voices, so keep it private.")


@group.command("import")
def import_voices(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="From `speakers export`, zipped or unpacked.")
    ],
    assume_yes: YesFlag = False,
    config: ConfigFile = None,
) -> None:
    """Add the voices in an export. An enrolled person gains the recordings that they lack."""
    directory = path.parent if path.name == "voices.json" and path.is_file() else path
    content = _pack_export(directory) if directory.is_dir() else read_file(path)
    for person in run_confirmable(
        lambda: run_action("import_voices", content=content, label=str(path), confirmed=assume_yes),
        assume_yes,
    ):
        summary = f"Imported {person['name']}: {person['speech_s']:.1f} s of speech."
        typer.echo(summary + format_warnings(person))


@group.command("reset")
def reset_adaptation(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="By default, everyone.")
    ] = None,
    assume_yes: YesFlag = False,
    config: ConfigFile = None,
) -> None:
    """Forget how voices have adapted to rooms. Enrolments stay."""
    subject = f"what they learnt of {name or 'every voice'}"
    _confirm_change(f"Make the rooms forget {subject}?", assume_yes, *filter(None, [name]))
    run_action("reset_adaptation", name=name)
    typer.echo(f"The rooms have forgotten {subject}.")


def _confirm_change(question: str, assume_yes: bool, *names: str) -> None:
    """Ask `question` on a terminal, after failing for any of `names` that is not enrolled."""
    if is_interactive() and not assume_yes:
        for name in names:
            run_action("list_recordings", name=name)
    confirm_on_terminal(question, assume_yes)


def _pack_export(directory: Path) -> bytes:
    """Zip the manifests and FLAC files of an unpacked export."""
    manifests = [*directory.glob("voices.json"), *directory.glob("*/voices.json")]
    paths = [
        path
        for manifest in manifests
        for path in (manifest, *manifest.parent.glob("voices/*/*.flac"))
        if not is_metadata_path(path.relative_to(directory))
    ]
    check_total_size(paths)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in paths:
            archive.writestr(path.relative_to(directory).as_posix(), read_file(path))
    return buffer.getvalue()


def _play_audio(flac: bytes) -> None:
    from spkstream.audio.framing import SAMPLE_RATE
    from spkstream.codec.decoding import decode_recording

    hint = "Save it with --output FILE, and play that."
    try:
        import sounddevice
    except OSError:
        raise SpkstreamError(f"PortAudio is not installed. {hint}") from None
    try:
        with sounddevice.OutputStream(SAMPLE_RATE, channels=1, dtype="float32") as stream:
            for chunk in decode_recording(flac, "The recording", chunk_s=0.2):
                stream.write(chunk)
    except sounddevice.PortAudioError as error:
        raise SpkstreamError(f"Cannot play audio: {error.args[0]}. {hint}") from None


def _format_person_row(person: dict[str, Any]) -> tuple[str, ...]:
    flags = ", ".join(flag for flag in ("ignored", "damaged") if person[flag])
    return person["name"], f"{person['speech_s']:.0f} s", str(person["recordings"]), flags


def _format_recording_row(recording: dict[str, Any]) -> tuple[str, ...]:
    created_at = recording["created_at"]
    return (
        recording["id"],
        time.strftime("%Y-%m-%d %H:%M", time.localtime(created_at)) if created_at else "unknown",
        f"{recording['speech_s']:.0f} s",
        recording["source"] or "unknown",
        "damaged" if recording["damaged"] else "",
    )


def _format_check(person: dict[str, Any]) -> str:
    status = " damaged. Enrol them again." if person["damaged"] else " good."
    return f"{person['name']}:{format_warnings(person) or status}"


def _print_repair(message: str, result: dict[str, Any]) -> None:
    totals = (
        f"{item['name']} has {item['speech_s']:.0f} s of speech." for item in result["people"]
    )
    typer.echo(" ".join([message, *totals]))
