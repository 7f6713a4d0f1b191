"""The setup actions, with a real file and a stub for the reload."""

import asyncio
import json

import pytest

from harness.waiting import reserve_port
from spkstream.config.loading import load_config
from spkstream.daemon.setup import SetupActions
from spkstream.errors import SpkstreamError
from spkstream.services.mqtt.connection import check_broker

CONFIG = """\
[rooms.hall]
input = "mic"

[rooms.porch]
input = "rtsp://viewer:secret-1@127.0.0.1:8554/secret-2?key=secret-3"

[mqtt]
url = "mqtt://ada:secret-4@127.0.0.1"
"""


@pytest.fixture
def config_path(tmp_path):
    (path := tmp_path / "config.toml").write_text(CONFIG)
    return path


def perform(config_path, action, *, muted=(), reload_error=None, **arguments):
    async def reload(rollback):
        if reload_error:
            raise SpkstreamError(reload_error)

    actions = SetupActions(
        config_path, lambda: load_config(config_path), muted.__contains__, reload, check_broker
    )
    return asyncio.run(actions.get_actions()[action](**arguments))


def test_the_setup_holds_no_secret(config_path):
    setup = perform(config_path, "get_setup")
    assert [room["input"] for room in setup["rooms"]] == ["mic", "rtsp://127.0.0.1:8554"]
    assert setup["mqtt"] == {
        "url": "mqtt://127.0.0.1:1883",
        "username": "ada",
        "has_password": True,
    }
    assert "secret-" not in json.dumps(setup)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"input": "talk.wav"}, "takes a file"),
        ({"input": " -"}, "takes a file"),
        ({"input": "mic"}, "hall already uses"),
        ({"input": "udp://0.0.0.0:5005"}, "list who may send"),
        ({"input": "wyoming://127.0.0.1"}, "needs a port"),
        ({"input": 'mic:a"\n[web]'}, "control characters"),
        ({}, "needs an input"),
        ({"input": "mic:USB", "reload_error": "port in use"}, "port in use"),
    ],
)
def test_a_refused_room_leaves_the_file_unchanged(config_path, arguments, cause):
    with pytest.raises(SpkstreamError, match=cause):
        perform(config_path, "add_room", name="attic", **arguments)
    assert config_path.read_text() == CONFIG


def test_an_unreachable_broker_is_not_saved(config_path):
    with pytest.raises(SpkstreamError, match=r"127\.0\.0\.1"):
        perform(config_path, "set_mqtt", url=f"mqtt://127.0.0.1:{reserve_port()}")
    assert config_path.read_text() == CONFIG


def test_a_microphone_is_listed_and_measured_unless_it_is_muted(
    config_path, microphone, monkeypatch
):
    for variable, value in microphone.env.items():
        monkeypatch.setenv(variable, value)
    devices = perform(config_path, "list_microphones")
    assert {device["input"]: device["room"] for device in devices} == {
        "mic": "hall",
        "mic:pulse": None,
    }
    updates = []
    level = perform(config_path, "measure_input", input="mic", seconds=0.5, report=updates.append)
    assert (len(updates), "silence" in level["warning"]) == (5, True)
    with pytest.raises(SpkstreamError, match="hall is muted"):
        perform(config_path, "measure_input", input="mic:pulse", muted=["hall"])
