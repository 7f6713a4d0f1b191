"""URLs and sender allowlists."""

from ipaddress import ip_network
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.config.rooms import RoomSettings
from spkstream.runtime.network import Address, Url, is_sender_allowed, parse_url
from tests.support.json_strategies import SHORT_TEXT

RTSP = {"rtsp": 554}


@given(
    SHORT_TEXT,
    SHORT_TEXT,
    st.sampled_from(["cam", "cam-1.local", "10.0.0.7", "::1"]),
    st.integers(1, 65535),
)
def test_a_url_gives_back_its_parts(user, password, host, port):
    address, login = Address(host, port), f"{quote(user, safe='')}:{quote(password, safe='')}"
    url = parse_url(f"RTSP://{login}@{address}/a?b=c", RTSP)
    assert url == Url("rtsp", address, "/a?b=c", user, password)


@given(st.text("@/?#:[]. 1a", max_size=5))
def test_an_unescaped_password_is_taken_whole_or_refused_and_never_shown(middle):
    try:
        url = parse_url(f"rtsp://me:7{middle}s3cret@cam/a", RTSP)
    except ValueError as error:
        assert "s3cret" not in str(error) and "%40" in str(error)
    else:
        assert (url.address, url.password) == (("cam", 554), f"7{middle}s3cret")


def test_a_long_wrong_host_is_refused_without_backtracking():
    with pytest.raises(ValueError, match="HOST:PORT"):
        parse_url("a." * 5000 + "a" * 5000 + "!", RTSP)


@given(st.ip_addresses(v=4), st.integers(0, 32))
def test_a_sender_is_admitted_by_its_network_in_either_notation(address, bits):
    allow = RoomSettings(allow=f"{address}/{bits}").allow
    assert is_sender_allowed(allow, str(address)) and is_sender_allowed(allow, f"::ffff:{address}")
    assert not is_sender_allowed([ip_network(address)], str(type(address)(int(address) ^ 1)))
    assert is_sender_allowed([], str(address)) == address.is_loopback
