"""Export and import."""

import io
import json
import zipfile
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.audio import READERS, TEST_RECORDING, read_corpus_audio
from harness.installation import Installation
from spkstream.errors import ConfirmationRequiredError, SpkstreamError
from spkstream.progress import ignore_progress
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.people import MAX_PEOPLE
from spkstream.voices.store import Addition
from spkstream.voices.transfer import read_export
from tests.support.strategies import corrupt_bytes
from tests.voices.builders import (
    STORED_DIRECTORY,
    count_recordings,
    make_recording,
    make_request,
    read_tree,
)

EXPORT = (STORED_DIRECTORY / "format-1/export.zip").read_bytes()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def parse_export(content):
    enrolments = read_export(content, "it", DataDirectory(STORED_DIRECTORY), ignore_progress)
    return [
        enrolment._replace(recordings=[item.recording for item in enrolment.recordings])
        for enrolment in enrolments
    ]


@cache
def parse_intact_export():
    return parse_export(EXPORT)


def test_an_import_gives_the_same_person_and_is_idempotent(synthetic_installation, tmp_path):
    source, target = synthetic_installation.create_actions(), Installation(tmp_path / "other")
    for _ in range(2):
        target.create_actions().import_voices(source.export_voices(["ben"]))
    assert target.create_actions().store.read_people() == source.store.read_people()[1:]


@pytest.mark.parametrize("same_id", [True, False], ids=["by_id", "by_recording"])
def test_an_import_finds_a_renamed_person_and_keeps_their_flag(synthetic_installation, same_id):
    notes = []
    actions = synthetic_installation.create_actions(notes.append)
    content = actions.export_voices()
    if not same_id:
        actions.remove_person("Ada")
        actions.store.add([Addition("Ada", [make_recording("Ada", 6)])])
    actions.rename_person("Ada", "Mum")
    actions.set_ignored("Mum")
    expected = actions.store.read_people()
    actions.import_voices(content)
    assert actions.store.read_people() == expected
    assert [note.text for note in notes if note.fraction is None] == [
        "Ada is enrolled here as Mum.",
        "Mum stays ignored, unlike in the export.",
    ]


def test_an_import_reverts_neither_a_move_nor_a_merge(synthetic_installation):
    actions, extra = synthetic_installation.create_actions(), make_recording("Ben")
    actions.store.add([Addition("Ada", [extra])])
    content = actions.export_voices()
    actions.move_recording("Ada", extra.recording.id, "Ben")
    actions.import_voices(content)
    assert count_recordings(synthetic_installation.home) == {"Ada": 1, "Ben": 2}
    actions.merge_people("Ada", "Ben")
    actions.import_voices(content)
    assert count_recordings(synthetic_installation.home) == {"Ben": 3}


def test_another_person_with_the_same_name_is_not_merged_silently(
    corpus_installation, corpus, tmp_path
):
    other = Installation(tmp_path / "other").create_actions()
    other.enrol(
        [make_request("Ada", read_corpus_audio(corpus, READERS["guest"], TEST_RECORDING, 8))]
    )
    expected = read_tree(corpus_installation.home.path)
    with pytest.raises(ConfirmationRequiredError, match="does not sound like Ada"):
        corpus_installation.create_actions().import_voices(other.export_voices())
    assert read_tree(corpus_installation.home.path) == expected


@pytest.mark.parametrize("archiver", ["macos", "windows", "powershell", "nested"])
def test_a_repacked_export_reads_the_same(archiver):
    members = read_members(EXPORT)
    prefixed = {f"export/{name}": content for name, content in members.items()}
    metadata = {"export/": b"", "export/.DS_Store": b"\0", "__MACOSX/export/._voices.json": b"\0"}
    repacked = {
        "macos": metadata | prefixed,
        "windows": prefixed | {"export/desktop.ini": b""},
        "powershell": {name.replace("/", "\\"): content for name, content in prefixed.items()},
        "nested": {"export.zip": EXPORT, "__MACOSX/._export.zip": b"\0"},
    }[archiver]
    assert parse_export(make_zip(repacked)) == parse_intact_export()


@settings(max_examples=40)
@given(corrupt_bytes(EXPORT, st.integers(0, 400) | st.integers(len(EXPORT) - 220, len(EXPORT) - 1)))
def test_a_corrupt_export_is_refused_or_reads_the_same(content):
    try:
        assert parse_export(content) == parse_intact_export()
    except SpkstreamError as error:
        assert str(error).startswith(("it is damaged", "it unpacks to over"))


def test_an_export_of_too_many_people_is_refused_before_any_audio_is_read():
    (person,) = json.loads(read_members(EXPORT)["voices.json"])["people"]
    people = [person | {"id": f"{key:016x}", "name": f"P{key}"} for key in range(MAX_PEOPLE + 1)]
    with pytest.raises(SpkstreamError, match=f"{MAX_PEOPLE} voices at most"):
        parse_export(make_zip({"voices.json": json.dumps({"format": 1, "people": people})}))


def test_an_export_whose_id_is_a_path_is_refused(installation):
    manifest = json.dumps({"format": 1, "people": [{"id": "../outside", "name": "Eve"}]})
    with pytest.raises(SpkstreamError, match="is damaged"):
        installation.create_actions().import_voices(make_zip({"voices.json": manifest}))
    assert list(installation.directory.iterdir()) == []
