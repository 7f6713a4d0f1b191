import stat
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spkstream.config.document import remove_table, update_table
from spkstream.config.editing import ConfigEditor
from spkstream.config.loading import load_config
from spkstream.config.rooms import normalise_room_name
from spkstream.errors import SpkstreamError

CONFIG = """\
# Our flat
instance = "flat"

# The one above the cooker
[rooms.kitchen]
input = "mic:USB"  # the white one
channel = 2

# The broker in the cupboard
[mqtt]
url = "mqtt://127.0.0.1"
prefix = "voices"

# Outside
[rooms.porch]
input = "rtsp://viewer@127.0.0.1/stream"
password = "camera-secret"
location_bias_db = -5

# The end
"""
LAYOUTS = {
    "sections": CONFIG,
    "dotted keys": '[rooms]\nkitchen.input = "mic:USB"\nporch.input = "mic"\nkitchen.channel = 2\n',
    "top-level dotted keys": 'rooms.kitchen.input = "mic:USB"\n# c\nrooms.porch.input = "mic"\n',
    "inline rooms": '[rooms]\nkitchen = { input = "mic:USB" }\n# c\nporch = { input = "mic" }',
    "one inline table": 'rooms = { kitchen = { input = "mic:USB" }, porch = { input = "mic" } }\n',
    "quoted, no last newline": '[rooms.porch]\n[ rooms . "kitchen" ] # c\ninput = "mic:USB"',
}


def list_comment_lines(text):
    return [line for line in text.splitlines() if line.startswith("#")]


@pytest.fixture
def config_path(tmp_path):
    (path := tmp_path / "config.toml").write_text(CONFIG)
    return path


@settings(max_examples=150, deadline=None)
@given(
    st.sampled_from(list(LAYOUTS.values())),
    st.lists(
        st.tuples(
            st.sampled_from(["kitchen", "porch", "hall"]),
            st.none()
            | st.fixed_dictionaries(
                {"input": st.text(st.characters(categories=["L", "P", "S"]), max_size=8)},
                optional={"channel": st.none() | st.integers(1, 3), "allow": st.just(["::1"])},
            ),
        ),
        max_size=4,
    ),
)
def test_edits_change_only_their_keys_and_keep_comments(text, edits):
    expected, comments = tomllib.loads(text), list_comment_lines(text)
    rooms = expected["rooms"]
    for name, values in edits:
        if values is not None:
            text = update_table(text, ("rooms", name), values)
            merged = rooms.get(name, {}) | values
            rooms[name] = {key: value for key, value in merged.items() if value is not None}
        elif name in rooms and len(rooms) > 1:
            text = remove_table(text, ("rooms", name))
            del rooms[name]
    assert tomllib.loads(text) == expected
    assert list_comment_lines(text) == comments


def test_a_new_key_goes_above_the_next_sections_comment(config_path):
    editor = ConfigEditor(config_path)
    editor.set_mqtt("mqtt://127.0.0.1", {"username": "ada"})
    editor.save()
    assert 'username = "ada"\n\n# Outside\n[rooms.porch]' in config_path.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_keeps_its_line_endings(config_path, encoding):
    text = CONFIG.replace('"flat"', "\u201cflat\u201d").replace("\n", "\r\n")
    config_path.write_bytes(text.encode(encoding))
    editor = ConfigEditor(config_path)
    editor.add_room("hall", {"input": "mic"})
    editor.save()
    expected = f'{CONFIG}\n[rooms.hall]\ninput = "mic"\n'.replace("\n", "\r\n")
    assert config_path.read_bytes() == expected.encode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Living Room", "living_room"), (" Küche ", "kuche"), ("Ada's", "ada_s"), ("a-1", "a-1")],
)
def test_a_room_name_becomes_an_area_id(text, expected):
    assert normalise_room_name(text) == expected


@pytest.mark.parametrize("text", ["", "!!", "кухня", "x" * 65])
def test_an_unusable_room_name_is_refused(text):
    with pytest.raises(SpkstreamError, match="up to 64"):
        normalise_room_name(text)


def test_a_new_input_drops_the_password_and_keeps_the_other_keys(config_path):
    editor = ConfigEditor(config_path)
    with pytest.raises(SpkstreamError, match="exists"):
        editor.add_room("Porch", {"input": "mic"})
    editor.add_room("Porch", {"input": "rtsp://viewer@127.0.0.2/"}, replace=True)
    expected = {"input": "rtsp://viewer@127.0.0.2/", "location_bias_db": -5}
    assert editor.table["rooms"]["porch"] == expected


@pytest.mark.parametrize(
    ("url", "username", "expected_password"),
    [
        ("mqtt://127.0.0.1:1883", None, "p@ss"),
        ("mqtt://127.0.0.1", "ben", None),
        ("mqtt://127.0.0.2", "ada", None),
    ],
)
def test_a_password_is_kept_for_the_same_broker_and_user_only(
    tmp_path, url, username, expected_password
):
    editor = ConfigEditor(tmp_path / "config.toml", 'mqtt.url = "mqtt://ada:p%40ss@127.0.0.1"\n')
    editor.set_mqtt(url, {"username": username})
    assert editor.table["mqtt"].get("password") == expected_password
    assert editor.validate().mqtt.username == (username or "ada")


def test_removing_the_broker_removes_its_login_and_keeps_its_prefix(config_path):
    editor = ConfigEditor(config_path)
    editor.set_mqtt("mqtt://ada:secret@127.0.0.1", {})
    editor.remove_mqtt()
    assert editor.table["mqtt"] == {"prefix": "voices"}


def test_the_last_room_cannot_be_removed(config_path):
    editor = ConfigEditor(config_path)
    editor.remove_room("kitchen")
    with pytest.raises(SpkstreamError, match="only room"):
        editor.remove_room("porch")


@pytest.mark.parametrize(("source", "expected"), [("mic:USB", ["home", "hall"]), ("mic", ["hall"])])
def test_the_implicit_room_stays_unless_its_microphone_is_taken(tmp_path, source, expected):
    editor = ConfigEditor(tmp_path / "new/config.toml")
    editor.add_room("hall", {"input": source}, keep_default_room=True)
    editor.save()
    assert list(load_config(editor.path).rooms) == expected
    editor.revert()
    assert not editor.path.exists()


def test_the_mode_and_a_link_are_kept_and_a_password_makes_the_file_private(config_path):
    config_path.chmod(0o644)
    (link := config_path.with_name("link.toml")).symlink_to(config_path)
    for password, expected_mode in ((None, 0o644), ("secret", 0o640)):
        editor = ConfigEditor(link)
        editor.set_mqtt("mqtt://ada@127.0.0.1", {"password": password})
        editor.save()
        assert stat.S_IMODE(config_path.stat().st_mode) == expected_mode
    assert link.is_symlink()


def test_an_invalid_a_concurrent_or_a_read_only_edit_changes_nothing(config_path):
    invalid, concurrent = ConfigEditor(config_path), ConfigEditor(config_path)
    invalid.add_room("hall", {"input": "mic", "rate": 1})
    with pytest.raises(SpkstreamError, match=r"rooms\.hall\.rate"):
        invalid.save()
    config_path.write_text(edited := f"{CONFIG}# by hand\n")
    with pytest.raises(SpkstreamError, match="changed meanwhile"):
        concurrent.save()
    config_path.chmod(0o400)
    with pytest.raises(SpkstreamError, match="permission denied"):
        ConfigEditor(config_path).save()
    assert config_path.read_text() == edited
