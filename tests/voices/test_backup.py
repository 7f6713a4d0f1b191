import io
import json
import os
import shutil
import time
import tomllib
from functools import partial
from itertools import count, groupby
from pathlib import Path

import pytest

from spkstream.errors import SpkstreamError
from spkstream.progress import ignore_progress
from spkstream.voices.backup import REPLACED_ENTRIES, restore_backup, write_backup
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.history import HistoryDatabase, Interval
from spkstream.voices.store import Addition, VoiceStore
from tests.voices.builders import count_recordings, make_recording, read_tree
from tests.voices.faults import PAGE_BYTES, fill_disk, mount_small_disk, run_and_kill
from tests.voices.test_transfer import EXPORT, make_zip, read_members


def create_installation(directory, name):
    """Return a home with one person and a token, and the path of its configuration."""
    home, config_path = DataDirectory(directory / "home"), directory / "config.toml"
    VoiceStore(home).add([Addition(name, [make_recording(name)])])
    (home.path / "web-token").write_text(f"{name}'s token")
    config_path.write_text(f'# {name}\'s comment\n[rooms.{name.lower()}]\ninput = "mic"\n')
    return home, config_path


def create_backup(home, config_path, report=ignore_progress):
    buffer = io.BytesIO()
    write_backup(buffer, home, config_path, report)
    return buffer.getvalue()


def restore(content, home, config_path):
    return restore_backup(io.BytesIO(content), "it", home, config_path, ignore_progress)


def read_state(home, config_path):
    config = config_path.read_text()  # first, as a starting daemon does
    return config, count_recordings(home), (home.path / "web-token").read_text()


@pytest.fixture
def source(tmp_path):
    return create_installation(tmp_path / "source", "Ada")


@pytest.fixture
def target(tmp_path):
    return create_installation(tmp_path / "target", "Ben")


def test_a_restore_reproduces_every_file(synthetic_installation, source, target):
    (home, config_path), original = target, synthetic_installation.home
    for name in ("muted/hall", "models/choice.txt", "mqtt-node", "mqtt-people.json", "web-token"):
        (original.path / name).parent.mkdir(exist_ok=True)
        (original.path / name).write_text(name)
    (home.path / "options.json").write_text("another program's file")
    config_path.chmod(0o644)
    restore(create_backup(original, source[1]), home, config_path)
    expected = read_tree(original.path) | {"options.json": b"another program's file"}
    assert read_tree(home.path) == expected
    assert config_path.read_text() == source[1].read_text()
    assert config_path.stat().st_mode & 0o777 == 0o644


def test_every_documented_path_is_replaced_or_is_a_lock():
    page = (Path(__file__).parents[2] / "docs/storage.md").read_text().partition("\n## ")[0]
    entries = {
        line.split("`")[1].partition("/")[0] for line in page.splitlines() if line.startswith("| `")
    }
    assert entries - set(REPLACED_ENTRIES) == {"control.sock", "lock"}


def test_the_history_is_restored(source, target):
    database, now_s = HistoryDatabase(source[0]), time.time()
    database.configure(True, retention_days=7)
    database.write([Interval(int(1000 * now_s), "unusual-room", "turn", 0, 900, "guest")])
    restore(create_backup(*source), *target)
    assert HistoryDatabase(target[0]).get_settings() == {"enabled": True, "retention_days": 7}
    assert b"unusual-room" in HistoryDatabase(target[0]).path.read_bytes()


def test_secrets_move_into_the_home_and_the_home_key_stays_local(source, target, tmp_path):
    password_path, notes = tmp_path / "password", []
    password_path.write_text("secret")
    source[1].write_text(
        f'home = "/elsewhere"\n[mqtt]  # kept\npassword_file = "{password_path}"\n'
        f'ca_file = "{tmp_path}/missing.pem"\n'
    )
    content = create_backup(*source, notes.append)
    assert any("missing.pem: No such file" in note.text for note in notes)
    restore(content, *target)
    assert tomllib.loads(target[1].read_text())["mqtt"]["password_file"] == str(password_path)
    password_path.unlink()
    for _ in range(2):  # the second backup names a secret inside the home
        restore(content, *target)
        content = create_backup(*target)
        config = tomllib.loads(target[1].read_text())
        restored_path = Path(config["mqtt"]["password_file"])
        assert (
            restored_path.is_relative_to(target[0].path) and restored_path.read_text() == "secret"
        )
    assert "home" not in config and "# kept" in target[1].read_text()
    assert not password_path.exists()


def test_a_backup_without_a_configuration_keeps_the_current_one(synthetic_installation, target):
    expected = target[1].read_text()
    restore(synthetic_installation.create_actions().create_backup(), *target)
    assert (count_recordings(target[0]), target[1].read_text()) == ({"Ada": 1, "Ben": 1}, expected)


def test_a_repacked_backup_is_restored_and_stays_inside_the_home(source, target, tmp_path):
    members = read_members(create_backup(*source))
    members |= {"home/cache/../../outside": b"", "home/control.sock": b"", "secrets/../x": b""}
    restore(make_zip({f"backup/{name}": content for name, content in members.items()}), *target)
    assert read_tree(tmp_path / "target") == read_tree(tmp_path / "source")


def test_an_invalid_backup_names_its_cause_and_changes_nothing(source, target, tmp_path):
    content, expected = create_backup(*source), read_tree(tmp_path / "target")
    newer = read_members(content) | {"backup.json": json.dumps({"format": 99})}
    flac_offset = content.index(b"fLaC") + 20_000
    for cause, invalid in [
        ("is damaged", content[: len(content) // 2]),
        ("is damaged", content[:flac_offset] + bytes(50) + content[flac_offset + 50 :]),
        ("speakers import", EXPORT),
        ("Upgrade spkstream", make_zip(newer)),
    ]:
        with pytest.raises(SpkstreamError, match=cause):
            restore(invalid, *target)
        assert read_tree(tmp_path / "target") == expected


def test_a_kill_at_any_write_leaves_the_old_installation_or_the_new(source, target, tmp_path):
    content, states = create_backup(*source), []
    for call_index in count():
        directory = Path(shutil.copytree(tmp_path / "target", tmp_path / str(call_index)))
        copy = DataDirectory(directory / "home"), directory / "config.toml"
        if not run_and_kill(partial(restore, content, *copy), call_index):
            break
        states.append(read_state(*copy))
        assert not (copy[0].path / ".restore").exists()
    assert [state for state, _ in groupby(states)] == [read_state(*target), read_state(*source)]


def test_a_full_disk_leaves_the_old_installation(source, tmp_path):
    content = create_backup(*source)
    with mount_small_disk(tmp_path / "disk") as disk:
        home, config_path = create_installation(disk, "Ben")
        target = home, Path(shutil.move(config_path, tmp_path))  # `resolve` cannot cross /proc
        expected = read_state(*target)
        for free_page_count in count():
            fill_disk(disk, free_page_count * PAGE_BYTES)
            try:
                restore(content, *target)
                break
            except SpkstreamError as error:
                assert "No space left" in str(error) or "more than is free" in str(error)
            assert read_state(*target) == expected
        assert free_page_count > 0
        assert read_state(*target) == read_state(*source)


def test_a_configuration_from_a_word_processor_is_restored(source, target):
    source[1].write_text("[rooms.hall]\r\ninput = \u201cmic\u201d\r\n", encoding="utf-16")
    restore(create_backup(*source), *target)
    assert tomllib.loads(target[1].read_text()) == {"rooms": {"hall": {"input": "mic"}}}


@pytest.mark.skipif(os.geteuid(), reason="needs root")
def test_what_root_restores_belongs_to_the_owner_of_the_home(source, target):
    os.chown(target[0].path, 1234, 1234)
    restore(create_backup(*source), *target)
    restored = [path for path in target[0].path.rglob("*") if path != target[0].write_lock]
    assert {path.stat().st_uid for path in restored} == {1234}
