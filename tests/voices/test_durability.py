"""No voice is lost to a kill, a full disk, a concurrent writer, or an old manifest."""

import errno
import os
import shutil
from functools import partial
from itertools import count, groupby

import pytest

from harness.audio import join_with_pauses, read_demo_voice
from spkstream.errors import SpkstreamError
from spkstream.voices import store as store_module
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.recovery import DIRTY_MARKER
from spkstream.voices.store import Addition, VoiceStore
from spkstream.voices.undo import Snapshot, UndoRecord
from tests.voices.builders import count_recordings, make_recording, make_request
from tests.voices.faults import FORK, PAGE_BYTES, fill_disk, mount_small_disk, run_and_kill

INITIAL_STATE = {"Ada": 1, "Ben": 2}


def get_recordings():
    return [make_recording("Ben"), make_recording("Ben", 3)]


def create_store(path):
    store = VoiceStore(DataDirectory(path))
    store.add([Addition("Ada", [make_recording("Ada")]), Addition("Ben", get_recordings())])
    return store


def add_recordings(*names):
    return lambda store: store.add([Addition(name, get_recordings()) for name in names])


def remove_recording(store):
    store.remove_recording("Ben", make_recording("Ben").recording.id)


def move_recording(new_name):
    return lambda store: store.move_recording("Ben", make_recording("Ben").recording.id, new_name)


# Each change, and the number of recordings by name after it.
CHANGES = {
    "add_person": (add_recordings("Cy"), {"Ada": 1, "Ben": 2, "Cy": 2}),
    "import": (add_recordings("Ada", "Cy"), {"Ada": 3, "Ben": 2, "Cy": 2}),
    "rename": (lambda store: store.rename("Ben", "Bo"), {"Ada": 1, "Bo": 2}),
    "remove": (lambda store: store.remove("Ben"), {"Ada": 1}),
    "remove_recording": (remove_recording, {"Ada": 1, "Ben": 1}),
    "move": (move_recording("Ada"), {"Ada": 2, "Ben": 1}),
    "move_to_new_person": (move_recording("Cy"), {"Ada": 1, "Ben": 1, "Cy": 1}),
    "merge": (lambda store: store.merge("Ben", "Ada"), {"Ada": 3}),
}


@pytest.fixture
def small_disk(tmp_path):
    with mount_small_disk(tmp_path / "disk") as disk:
        yield disk


def list_garbage(store):
    home = store.home
    listed = {
        home.audio / person.get_relative_path(recording)
        for person in store.read_people()
        for recording in person.recordings
    }
    files = {path for path in home.path.rglob("*") if path.is_file()}
    return files - listed - {home.manifest, home.manifest_copy, home.write_lock}


def assert_atomic(original, change, read_state, expected_states):
    """Kill `change` at each write, on a copy of `original`, and then retry or recover."""
    old_state, new_state = expected_states
    states, garbage_count = [], 0
    for call_index in count():
        path = shutil.copytree(original.home.path, original.home.path.with_name(str(call_index)))
        store = VoiceStore(DataDirectory(path))
        if not run_and_kill(partial(change, store), call_index):
            break
        states.append(read_state(store.home))
        garbage_count += bool(list_garbage(store))
        if states[-1] == old_state:
            change(store)
        else:
            store.recover()
        assert read_state(store.home) == new_state
        assert not list_garbage(store)
    assert [state for state, _ in groupby(states)] == [old_state, new_state]
    assert garbage_count


@pytest.mark.parametrize("name", CHANGES)
def test_a_kill_at_any_write_leaves_the_old_state_or_the_new(tmp_path, name):
    change, new_state = CHANGES[name]
    store = create_store(tmp_path / "original")
    assert_atomic(store, change, count_recordings, [INITIAL_STATE, new_state])


def test_a_kill_while_ignoring_leaves_the_old_state_or_the_new(tmp_path):
    assert_atomic(
        create_store(tmp_path / "original"),
        lambda store: store.set_ignored("Ben", True),
        lambda home: [person.ignored for person in VoiceStore(home).read_people()],
        [[False, False], [False, True]],
    )


@pytest.mark.parametrize("name", ["remove", "remove_recording", "merge"])
def test_a_kill_during_an_undo_leaves_the_old_state_or_the_new(tmp_path, name):
    (change, changed_state), store = CHANGES[name], create_store(tmp_path / "original")
    ben = store.read_people()[1]
    snapshot = Snapshot.capture(store, ben, ben.recordings)
    change(store)
    record = UndoRecord(snapshot, store.read_people())
    assert_atomic(store, record.revert, count_recordings, [changed_state, INITIAL_STATE])


def test_concurrent_processes_lose_no_enrolment(installation):
    def enrol_five(prefix):
        for index in range(5):
            add_recordings(f"{prefix}{index}")(VoiceStore(installation.home))

    get_recordings()  # cached before the fork
    writers = [FORK.Process(target=enrol_five, args=(prefix,)) for prefix in "AB"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    expected = {f"{prefix}{index}": 2 for prefix in "AB" for index in range(5)}
    assert count_recordings(installation.home) == expected


@pytest.mark.parametrize("name", CHANGES)
def test_a_full_disk_leaves_the_old_state_and_never_prevents_a_removal(small_disk, name):
    (change, new_state), store = CHANGES[name], create_store(small_disk / "home")
    for free_page_count in count():
        fill_disk(small_disk, free_page_count * PAGE_BYTES)
        try:
            change(store)
            break
        except SpkstreamError as error:
            assert "No space left" in str(error)
        assert count_recordings(store.home) == INITIAL_STATE
        assert not list_garbage(store)
    assert count_recordings(store.home) == new_state
    assert not list_garbage(store)
    assert (free_page_count == 0) == name.startswith("remove")


def test_a_removal_holds_when_another_program_takes_the_freed_space(tmp_path, monkeypatch):
    def fail_with_enospc(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store = create_store(tmp_path)
    ben = store.read_people()[1]
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "write_atomically", fail_with_enospc)
        remove_recording(store)
        store.remove("Ben")
        assert count_recordings(store.home) == {"Ada": 1}
        assert not (store.home.audio / ben.id).exists()
    store.add([Addition("Ben", get_recordings(), person_id=ben.id)])
    assert count_recordings(store.home) == INITIAL_STATE
    assert not list_garbage(store)


def test_a_daemon_on_a_full_disk_starts_listens_mutes_and_removes(
    synthetic_installation, small_disk
):
    installation = synthetic_installation
    installation.home = DataDirectory(shutil.copytree(installation.home.path, small_disk / "home"))
    installation.env["SPKSTREAM_HOME"] = str(installation.home.path)
    fill_disk(small_disk)
    daemon = installation.start_daemon("--input", "-")
    with pytest.raises(SpkstreamError, match="No space left"):
        request = make_request("Cy", read_demo_voice("Ben", 3))
        installation.send_request("enrol", enrolments=[request], confirmed=True)
    daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 3)))
    assert daemon.wait_for("turn").posteriors.keys() == {"Ada", "Ben", "guest"}
    installation.send_request("mute")
    daemon.wait_for("status", state="muted")
    installation.send_request("remove", name="Ben")
    daemon.wait_for("status", enrolled=1)
    daemon.stop()


def test_an_old_manifest_deletes_no_recording(tmp_path):
    store = create_store(tmp_path)
    old_manifest = store.home.manifest.read_bytes()
    add_recordings("Cy")(store)
    new_manifest, expected = store.home.manifest.read_bytes(), count_recordings(store.home)
    store.home.manifest.write_bytes(old_manifest)
    store.rename("Ada", "Ava")
    store.home.manifest.write_bytes(new_manifest)
    assert count_recordings(store.home) == expected
    assert not list(store.home.audio.glob(f"*/{DIRTY_MARKER}"))


def test_a_corrupt_manifest_is_repaired_from_its_copy(tmp_path):
    store = create_store(tmp_path)
    expected = store.home.manifest.read_bytes()
    store.home.manifest.write_bytes(b"[" * 100_000)
    store.recover()
    assert store.home.manifest.read_bytes() == expected


@pytest.mark.skipif(os.geteuid(), reason="needs root")
def test_what_root_writes_belongs_to_the_owner_of_the_home(tmp_path):
    os.chown(tmp_path, 1234, 1234)
    create_store(tmp_path)
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {1234}
