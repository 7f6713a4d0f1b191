"""Export and import: a ZIP file of a manifest and the FLAC files that it lists."""

import io
import zipfile
from collections.abc import Sequence

from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.voices.archive import CORRUPTION_ERRORS, Archive, open_archive
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.enrolment import PreparedEnrolment, encode_recording, scan_audio
from spkstream.voices.manifest import Person, decode_manifest, encode_manifest
from spkstream.voices.names import validate_name
from spkstream.voices.people import (
    find_person,
    require_person,
    validate_duration,
    validate_people_count,
)
from spkstream.voices.store import VoiceStore

MAX_UNPACKED_BYTES = 1 << 30
MAX_MANIFEST_BYTES = 1 << 24
MANIFEST_NAME = "voices.json"


def export_voices(store: VoiceStore, names: Sequence[str]) -> bytes:
    """Return an export of the people called `names`, or of everyone if it is empty."""
    everyone = store.read_people()
    people = list(dict.fromkeys(require_person(everyone, name) for name in names)) or everyone
    if not people:
        raise SpkstreamError("Nobody is enrolled, so there is nothing to export.")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(MANIFEST_NAME, encode_manifest(people))
        for person in people:
            for recording in person.recordings:
                name = f"voices/{person.get_relative_path(recording)}"
                archive.writestr(name, store.read_flac(person, recording))
    return buffer.getvalue()


def read_export(
    content: bytes, label: str, home: DataDirectory, report: ProgressCallback
) -> list[PreparedEnrolment]:
    """Parse an export that messages call `label`. `home` holds temporary files.

    Members are read by name and their audio is encoded again, so no member name becomes a path.
    """
    try:
        archive = open_archive(io.BytesIO(content), MANIFEST_NAME, label)
        if archive.size_bytes > MAX_UNPACKED_BYTES:
            raise SpkstreamError(f"{label} unpacks to over 1 GB. Export fewer people at once.")
        people = decode_manifest(archive.read_member(MANIFEST_NAME, MAX_MANIFEST_BYTES), label)
        validate_people_count(len(people))
        enrolments = []
        for index, person in enumerate(people):
            report(Progress(f"Reading {validate_name(person.name)}", index / len(people)))
            enrolments.append(_read_person(archive, person, label, home, report))
        return enrolments
    except (*CORRUPTION_ERRORS, OSError):
        raise SpkstreamError(
            f"{label} is damaged, or was not made by `spkstream speakers export`. "
            "Nothing was changed."
        ) from None


def match_import(
    enrolment: PreparedEnrolment, people: Sequence[Person], report: ProgressCallback
) -> PreparedEnrolment:
    """Direct an imported person to the one of `people` who is the same, if there is one.

    People match by id, else by a shared recording, else by name. The enrolled person keeps their
    name and `ignored` flag, and a recording that was moved to someone else stays there.
    """
    imported_ids = {item.recording.id for item in enrolment.recordings}
    same_id = [item for item in people if enrolment.person_id in (item.id, *item.merged_ids)]
    same_audio = [item for item in people if item.recording_ids & imported_ids]
    target = (
        next(iter(same_id), None)
        or find_person(same_audio, enrolment.name)
        or max(same_audio, key=lambda item: len(item.recording_ids & imported_ids), default=None)
        or find_person(people, enrolment.name)
    )
    if target is None:
        return enrolment
    if find_person([target], enrolment.name) is None:
        report(Progress(f"{enrolment.name} is enrolled here as {target.name}."))
    if target.ignored != enrolment.ignored:
        state = "ignored" if target.ignored else "a member"
        report(Progress(f"{target.name} stays {state}, unlike in the export."))
    moved_ids = {key for item in same_audio for key in item.recording_ids} - target.recording_ids
    recordings = [item for item in enrolment.recordings if item.recording.id not in moved_ids]
    return PreparedEnrolment(target.name, recordings)


def _read_person(
    archive: Archive, person: Person, label: str, home: DataDirectory, report: ProgressCallback
) -> PreparedEnrolment:
    name, recordings, duration_s = validate_name(person.name), [], 0.0
    for recording in {recording.id: recording for recording in person.recordings}.values():
        member_name = f"voices/{person.get_relative_path(recording)}"
        flac = archive.read_member(member_name, MAX_UNPACKED_BYTES)
        audio = scan_audio(flac, f"{name}'s recording in {label}", report)
        duration_s += audio.duration_s
        validate_duration(name, duration_s)
        recordings.append(encode_recording(audio, home, recording.created_at, recording.source))
    if not any(item.recording.speech_s for item in recordings):
        raise SpkstreamError(f"{label} holds no speech for {name}.")
    return PreparedEnrolment(name, recordings, person.ignored, person_id=person.id)
