"""`spkstream enroll`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from spkstream.cli.dispatch import (
    check_total_size,
    open_local_actions,
    read_blocks,
    read_file,
    request_daemon,
    run_action,
    run_confirmable,
)
from spkstream.cli.display import print_results, show_progress
from spkstream.cli.options import ConfigFile, JsonFlag
from spkstream.errors import SpkstreamError
from spkstream.protocol.control_client import NoDaemonError
from spkstream.voices.audio_files import AUDIO_SUFFIXES, list_audio_files, list_files_by_speaker
from spkstream.voices.names import validate_name
from spkstream.voices.requests import RECOMMENDED_SPEECH_S, EnrolmentRequest

UPLOAD_BLOCK_BYTES = 1 << 22


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("enroll")(enrol_people)


def enrol_people(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Who is speaking.")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Recordings of them alone, or directories of these."),
    ] = None,
    directory: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Many people: a subdirectory for each."),
    ] = None,
    room: Annotated[
        str | None,
        typer.Option("--room", metavar="ROOM", help="Record through a running daemon's room."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--input", metavar="SOURCE", help="Record from this, as in mic:USB."),
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=2, help="How much speech to record.")
    ] = RECOMMENDED_SPEECH_S,
    ignored: Annotated[
        bool | None,
        typer.Option(
            "--ignore/--no-ignore", help="A voice that never counts, such as a TV presenter's."
        ),
    ] = None,
    assume_yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help="Store it even if it sounds like someone else."),
    ] = False,
    as_json: JsonFlag = False,
    config: ConfigFile = None,
) -> None:
    """Add speech to a person, from files or else from the microphone."""
    if sum(map(bool, (files, directory, room, source))) > 1 or (name is None) == (
        directory is None
    ):
        raise SpkstreamError(
            "Give a NAME with files, --room or --input, or a NAME alone for the microphone, "
            "or --from DIR."
        )
    if directory:
        paths_by_name = list_files_by_speaker(directory)
        call = partial(_enrol_files, paths_by_name, ignored, assume_yes, allow_similar=True)
    elif name is None or Path(name).suffix.lower() in AUDIO_SUFFIXES:
        raise SpkstreamError(f"The name comes first, as in: spkstream enroll Ada {name}")
    elif files:
        paths = [
            path for file in files for path in (list_audio_files(file) if file.is_dir() else [file])
        ]
        call = partial(_enrol_files, {name: paths}, ignored, assume_yes, allow_similar=False)
    else:
        call = partial(_enrol_live, validate_name(name), room, source, seconds, ignored)
    print_results(run_confirmable(call, assume_yes), as_json, format_enrolment)


def format_enrolment(person: dict[str, Any]) -> str:
    """Format one result of the `enrol` action, with its warnings."""
    added, total = f"{person['found_s']:.1f}", f"{person['speech_s']:.1f}"
    text = f"Enrolled {person['name']}{', to be ignored' if person['ignored'] else ''}"
    text += f": {added} s of speech" + ("." if added == total else f", {total} s in all.")
    return text + format_warnings(person)


def format_warnings(person: dict[str, Any]) -> str:
    """Format the `warnings` of `person`, each on a new indented line."""
    return "".join(f"\n  Warning: {warning['text']}" for warning in person["warnings"])


def _enrol_files(
    paths_by_name: dict[str, list[Path]], ignored: bool | None, confirmed: bool, allow_similar: bool
) -> Any:
    """Stream the files in this process, or send their content to the running daemon."""
    size_bytes = check_total_size([path for paths in paths_by_name.values() for path in paths])
    options = {"confirmed": confirmed, "allow_similar": allow_similar}
    try:
        request_daemon("validate_enrolment", name=next(iter(paths_by_name)))
    except NoDaemonError:
        files_by_name = {
            name: [(str(path), path) for path in paths] for name, paths in paths_by_name.items()
        }
        with open_local_actions() as actions:
            return actions.enrol_files(files_by_name, ignored, **options)
    if size_bytes > UPLOAD_BLOCK_BYTES:
        return request_daemon("enrol_upload", **_upload(paths_by_name), ignored=ignored, **options)
    requests = [
        EnrolmentRequest(name, [(str(path), read_file(path)) for path in paths], ignored)
        for name, paths in paths_by_name.items()
    ]
    return request_daemon("enrol", enrolments=requests, **options)


def _upload(paths_by_name: dict[str, list[Path]]) -> dict[str, Any]:
    """Send the files block by block. Return the `upload_id` and `files` of `enrol_upload`."""
    upload_id, files = None, []
    for name, paths in paths_by_name.items():
        for path in paths:
            size_bytes = 0
            for block in read_blocks(path, UPLOAD_BLOCK_BYTES):
                upload_id = request_daemon("upload_block", block=block, upload_id=upload_id)
                size_bytes += len(block)
            files.append((name, str(path), size_bytes))
    return {"upload_id": upload_id, "files": files}


def _enrol_live(
    name: str, room: str | None, source: str | None, speech_s: float, ignored: bool | None
) -> Any:
    if room is None and source is None:
        room = _find_microphone_room()
    if room is None:
        recordings = [("The recording", _record_from_source(name, source, speech_s))]
        # `source` is not stored, since a URL may contain a password.
        request = EnrolmentRequest(name, recordings, ignored, source="microphone")
        return run_action("enrol", enrolments=[request])
    request_daemon("status")  # fails before the prompt if there is no daemon
    _print_instructions(name, f"in {room}", speech_s)
    return request_daemon("enrol_in_room", name=name, room=room, speech_s=speech_s, ignored=ignored)


def _find_microphone_room() -> str | None:
    """Return the running daemon's only room with a local microphone, or None."""
    try:
        rooms = [status["room"] for status in request_daemon("status") if status["source"] == "mic"]
    except NoDaemonError:
        return None
    if len(rooms) > 1:
        raise SpkstreamError(f"Say where you are with --room: {', '.join(rooms)}.")
    return next(iter(rooms), None)


def _record_from_source(name: str, source: str | None, speech_s: float) -> bytes:
    import asyncio
    from contextlib import aclosing

    from spkstream.config.loading import load_config
    from spkstream.config.rooms import RoomSettings
    from spkstream.sources.registry import open_source, parse_scheme
    from spkstream.voices.live_recording import record_speech

    configured = [
        room for room in load_config().rooms.values() if parse_scheme(room.input) == "mic"
    ]
    if source is None and len(configured) > 1:
        raise SpkstreamError(
            "Several microphones are configured. Choose one with --input mic:NAME."
        )
    settings = RoomSettings(input=source) if source else [*configured, RoomSettings()][0]

    async def read_source() -> bytes:
        async with aclosing(open_source(settings).stream()) as chunks:
            return await record_speech(chunks, speech_s, report)

    _print_instructions(name, "near the microphone", speech_s)
    with show_progress() as report:
        return asyncio.run(read_source())


def _print_instructions(name: str, location: str, speech_s: float) -> None:
    typer.echo(
        f"{name}, talk {location} for about {speech_s:.0f} s, in your usual voice: say what "
        "you did today, or read anything aloud. Nobody else should speak. Ctrl-C cancels.",
        err=True,
    )
