"""Homes and exports as releases wrote them. Never alter one: a new format adds a directory.

Each holds the demo's synthetic voices, and no cache.
"""

import shutil

import pytest

from harness.audio import read_demo_voice
from spkstream.voices import mutes
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.manifest import FORMAT_VERSION
from tests.voices.builders import STORED_DIRECTORY

EXPECTED_PEOPLE = [("Zoë", False, 2, False), ("Ben", True, 1, False)]
each_format = pytest.mark.parametrize(
    "directory", [f"format-{index + 1}" for index in range(FORMAT_VERSION)]
)


def describe_people(installation):
    keys = "name", "ignored", "recordings", "damaged"
    return [
        tuple(person[key] for key in keys) for person in installation.create_actions().list_people()
    ]


@each_format
def test_a_stored_home_opens_whole(installation, directory):
    shutil.copytree(STORED_DIRECTORY / directory / "home", installation.home.path)
    assert describe_people(installation) == EXPECTED_PEOPLE
    assert mutes.is_muted(installation.home, "bedroom")
    recogniser, _, backend_set = RecogniserLoader(installation.build_config(recognition={})).load()
    assert backend_set.model.name == "none"
    ada, ben = (recogniser.identify(read_demo_voice(name, 16)[-96_000:]) for name in ("Ada", "Ben"))
    assert ada.posteriors["Zoë"] > 0.5 > ben.posteriors["Zoë"]


@each_format
def test_a_stored_export_is_imported_whole(installation, directory):
    installation.create_actions().import_voices(
        (STORED_DIRECTORY / directory / "export.zip").read_bytes()
    )
    assert describe_people(installation) == EXPECTED_PEOPLE[1:]


@each_format
def test_a_stored_recording_has_no_date_and_keeps_its_id_through_an_export(installation, directory):
    shutil.copytree(STORED_DIRECTORY / directory / "home", installation.home.path)
    actions = installation.create_actions()
    expected = actions.list_recordings("Zoë")
    assert [(item["created_at"], item["source"]) for item in expected] == [(None, None)] * 2
    content = actions.export_voices(["Zoë"])
    actions.remove_person("Zoë")
    actions.import_voices(content)
    assert [item["id"] for item in actions.list_recordings("Zoë")] == [
        item["id"] for item in expected
    ]
