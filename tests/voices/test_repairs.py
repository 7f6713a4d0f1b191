"""Listing, removing and moving recordings, merging, ignoring, and undo."""

import time
import weakref

import numpy as np
import pytest

from harness.waiting import wait_until
from spkstream.codec.decoding import read_audio
from spkstream.errors import SpkstreamError
from spkstream.voices.adaptation import load_adaptation, save_adaptation
from spkstream.voices.history import HistoryDatabase, Interval
from spkstream.voices.pending import ExpiringTable
from tests.voices.builders import count_recordings, make_request, read_later_speech, read_tree


@pytest.fixture(scope="module")
def mistaken_template(_synthetic_installation, tmp_path_factory):
    installation = _synthetic_installation.copy_to(tmp_path_factory.mktemp("mistaken"))
    request = make_request("Ada", read_later_speech("Ben"), "/private/dir/wrong.wav")
    actions = installation.create_actions()
    actions.enrol([request], confirmed=True)
    states = {person["id"]: {"state": np.ones(3)} for person in actions.list_people()}
    save_adaptation(installation.home, "hall", states)
    return installation


@pytest.fixture
def actions(mistaken_template, tmp_path):
    """Ada has a second recording, which is Ben's speech. Both have adapted to a room."""
    return mistaken_template.copy_to(tmp_path).create_actions()


@pytest.fixture
def wrong_id(actions):
    return actions.list_recordings("Ada")[1]["id"]


def test_a_recording_has_its_date_its_file_name_and_its_audio(actions, wrong_id):
    _, recording = actions.list_recordings("ada")
    assert (recording["source"], recording["damaged"]) == ("wrong.wav", False)
    assert 0 <= time.time() + 1 - recording["created_at"] < 3600
    audio = read_audio(actions.read_recording("Ada", wrong_id[:4].upper()))
    assert np.corrcoef(audio, read_later_speech("Ben"))[0, 1] > 0.999


def test_a_warning_names_the_recording_at_fault(actions, wrong_id):
    (ada,) = actions.check_voices(["Ada"])
    warnings = [warning for warning in ada["warnings"] if warning["recording_id"]]
    assert warnings
    for warning in warnings:
        assert warning["recording_id"] == wrong_id
        assert f"{wrong_id} (wrong.wav)" in warning["text"]


def test_removing_a_recording_restores_the_voice_as_it_was(
    actions, wrong_id, _synthetic_installation
):
    home, (_, ben) = actions.loader.home, actions.list_people()
    result = actions.remove_recording("Ada", wrong_id)
    assert (result["undo_id"], result["reset_ids"]) == (None, [result["people"][0]["id"]])
    assert load_adaptation(home, "hall").keys() == {ben["id"]}
    files = {path: data for path, data in read_tree(home.path).items() if "adaptation" not in path}
    assert files == read_tree(_synthetic_installation.home.path)


def test_a_moved_recording_keeps_its_metadata(actions, wrong_id):
    expected = actions.list_recordings("Ada")[1] | {"name": "Ben"}
    actions.move_recording("Ada", wrong_id, "ben")
    assert count_recordings(actions.loader.home) == {"Ada": 1, "Ben": 2}
    assert actions.list_recordings("Ben")[1] == expected


def test_a_merge_keeps_the_id_of_the_target_and_records_the_other(actions):
    ada, ben = actions.list_people()
    actions.merge_people("Ada", "Ben")
    (merged,) = actions.store.read_people()
    assert (merged.id, merged.merged_ids, len(merged.recordings)) == (ben["id"], (ada["id"],), 3)
    assert not any(ada["id"] in path for path in read_tree(actions.loader.home.path))


def test_ignoring_is_reversible(actions):
    actions.set_ignored("Ben")
    assert actions.loader.load().recogniser.names == ("Ada",)
    actions.set_ignored("Ben", False)
    assert actions.loader.load().recogniser.names == ("Ada", "Ben")


def test_a_damaged_recording_can_be_removed(actions, wrong_id):
    next(actions.loader.home.audio.rglob(f"{wrong_id}.flac")).write_bytes(b"damaged")
    assert [item["damaged"] for item in actions.list_recordings("Ada")] == [False, True]
    assert not actions.remove_recording("Ada", wrong_id, undoable=True)["people"][0]["damaged"]


def test_an_invalid_repair_names_its_cause_and_changes_nothing(actions, wrong_id):
    expected, (only,) = read_tree(actions.loader.home.path), actions.list_recordings("Ben")
    for cause, method, arguments in [
        ("only recording", actions.remove_recording, ("Ben", only["id"])),
        ("does not identify", actions.remove_recording, ("Ben", wrong_id)),
        ("does not identify", actions.remove_recording, ("Ada", "")),
        ("two different people", actions.move_recording, ("Ada", wrong_id, "ADA")),
        ("reserved", actions.move_recording, ("Ada", wrong_id, "guest")),
        ("two different people", actions.merge_people, ("Ada", "ada")),
        ("Nobody named 'Bne'", actions.merge_people, ("Ada", "Bne")),
        ("too late", actions.undo_change, ("0",)),
    ]:
        with pytest.raises(SpkstreamError, match=cause):
            method(*arguments)
    assert read_tree(actions.loader.home.path) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda actions, _: actions.remove_person("Ada", undoable=True),
        lambda actions, key: actions.remove_recording("Ada", key, undoable=True),
        lambda actions, key: actions.move_recording("Ada", key, "Cy", undoable=True),
        lambda actions, _: actions.merge_people("Ada", "Ben", undoable=True),
    ],
    ids=["remove", "remove_recording", "move", "merge"],
)
def test_an_undo_restores_every_file(actions, wrong_id, change):
    def read_stored_files():
        return {key: value for key, value in read_tree(home.path).items() if "cache" not in key}

    home, (ada, _) = actions.loader.home, actions.list_people()
    expected = read_stored_files()
    undo_id = change(actions, wrong_id)["undo_id"]
    assert not (home.audio / ada["id"] / f"{wrong_id}.flac").exists()
    assert actions.undo_change(undo_id)["restored_ids"] == [ada["id"]]
    assert read_stored_files() == expected
    with pytest.raises(SpkstreamError, match="too late"):
        actions.undo_change(undo_id)


def test_an_undo_keeps_later_changes_and_refuses_to_overwrite_them(actions, wrong_id):
    first_id = actions.remove_recording("Ada", wrong_id, undoable=True)["undo_id"]
    second_id = actions.remove_person("Ada", undoable=True)["undo_id"]
    actions.rename_person("Ben", "Ada")
    with pytest.raises(SpkstreamError, match="Ada has changed since"):
        actions.undo_change(first_id)
    with pytest.raises(SpkstreamError, match="Ada is already enrolled"):
        actions.undo_change(second_id)
    actions.rename_person("Ada", "Bo")
    actions.undo_change(second_id)
    actions.undo_change(first_id)
    assert count_recordings(actions.loader.home) == {"Ada": 2, "Bo": 1}


def test_history_is_erased_with_a_person_unless_an_undo_is_possible(actions):
    def list_stored_ids():
        content = database.path.read_bytes()
        return [person_id for person_id in person_ids if person_id.encode() in content]

    person_ids = [person["id"] for person in actions.list_people()]
    database, now_ms = HistoryDatabase(actions.loader.home), int(1000 * time.time())
    database.configure(True)
    database.write(
        [Interval(now_ms, "hall", "turn", index, 9, key) for index, key in enumerate(person_ids)]
    )
    actions.remove_person("Ada", undoable=True)
    assert list_stored_ids() == person_ids
    actions.remove_person("Ben")
    assert list_stored_ids() == person_ids[:1]


def test_an_expired_value_is_freed_without_another_call():
    table, value = ExpiringTable(timeout_s=0.05, capacity=2), np.zeros(1)
    reference, key = weakref.ref(value), table.insert(value)
    del value
    wait_until(lambda: reference() is None)
    assert table.get(key) is None


def test_a_full_table_drops_its_oldest_value():
    table = ExpiringTable(timeout_s=60, capacity=2)
    keys = [table.insert(value) for value in "abc"]
    assert table.list_values() == ["b", "c"]
    for key in keys:
        table.discard(key)
