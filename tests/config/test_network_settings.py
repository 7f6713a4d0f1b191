"""Secrets, and the settings of brokers, proxies and network inputs."""

import pytest

from spkstream.config.loading import validate_config
from spkstream.config.rooms import RoomSettings
from spkstream.config.secrets import read_secret
from spkstream.errors import SpkstreamError
from spkstream.runtime.network import parse_url
from spkstream.sources.registry import open_source


def test_a_secret_reads_the_same_from_notepad_or_is_refused(tmp_path):
    file = tmp_path / "secret"
    file.write_bytes("pä ss\r\n".encode("utf-8-sig"))
    assert read_secret(file) == "pä ss"
    for content in "pä ss".encode("utf-16"), "pä ss".encode("cp1252"), b"", b"user\npassword":
        file.write_bytes(content)
        with pytest.raises(SpkstreamError, match="one line"):
            read_secret(file)


UPSTREAM = {"wyoming": {"upstream": "tcp://127.0.0.1:10300"}}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"mqtt": {"url": "http://me:s3cret@broker"}}, "mqtt.url: it must begin with mqtt://"),
        ({"mqtt": {"url": "mqtt://me:s3cret/@broker"}}, "%2F"),
        ({"mqtt": {"url": "broker", "password": "s3cret"}}, "needs a username"),
        ({"mqtt": {"url": "mqtt://broker", "ca_file": "ca.pem"}}, "mqtts://"),
        ({"mqtt": {"prefix": "a/#"}}, "mqtt.prefix"),
        ({"wyoming": {"upstream": "whisper"}}, "needs a port"),
        ({"wyoming": {"allow": ["kitchen.local"]}}, "list IP addresses"),
        ({"rooms": {"a": {"proxy": ":10350"}}}, "upstream"),
        ({"rooms": {"a": {"proxy": ":10300"}}} | UPSTREAM, "both a proxy and its upstream"),
        ({"rooms": {"a": {"proxy": "0.0.0.0:10350"}}} | UPSTREAM, "wyoming.allow"),
        ({"rooms": {"a": {"input": "udp://0.0.0.0:5005"}}}, "who may send"),
        ({"rooms": {"a": {"input": "udp://5005"}}}, "HOST:PORT"),
        ({"rooms": {"a": {"input": "rtsp://me:s3cret#@cam/a"}}}, "%23"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(table, expected):
    with pytest.raises(SpkstreamError, match=expected) as error:
        config = validate_config(table, "The test")
        config.get_proxy_ports()
        list(map(open_source, config.rooms.values()))
    assert "s3cret" not in str(error.value)


def test_listeners_default_to_loopback_and_a_satellite_opens_no_microphone():
    assert validate_config(UPSTREAM, "").get_proxy_ports() == {"home": ("127.0.0.1", 10350)}
    assert parse_url("udp://:5005", {"udp": None}).address == ("127.0.0.1", 5005)
    assert RoomSettings(proxy=":10350").input != RoomSettings().input
