"""One daemon with a room for item kind of source on the network."""

import asyncio
import time
from contextlib import ExitStack, aclosing
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from harness.audio import make_conversation
from harness.daemon import list_turn_speakers
from harness.devices import LOW_STRICTNESS, Camera, Microphone, UdpSender
from harness.servers import PASSWORD, USER, Mediamtx
from harness.waiting import wait_until
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources.registry import open_source

CAMERAS = {"aac": ("aac", 48_000), "g711": ("pcm_mulaw", 8_000)}
WORKING_ROOMS = ["udp", "wyoming", *CAMERAS]


@pytest.fixture(scope="module")
def _network(module_installation, corpus):
    if not Mediamtx.installed():
        pytest.skip("needs mediamtx")
    conversation = make_conversation(corpus, "Ada", "Ben", pause_s=1.2)
    with ExitStack() as stack:
        server = stack.enter_context(Mediamtx(module_installation.directory))
        address = f"127.0.0.1:{server.port}"
        for room, encoding in CAMERAS.items():
            stack.enter_context(Camera(f"rtsp://{address}/{room}", *encoding, conversation))
        board, refused_board = (stack.enter_context(UdpSender("127.0.0.2")) for _ in range(2))
        microphone = stack.enter_context(Microphone(conversation))
        (module_installation.directory / "camera").write_text(f"\ufeff{PASSWORD}\r\n")
        module_installation.env["CREDENTIALS_DIRECTORY"] = str(module_installation.directory)
        module_installation.write_config(f"""
            {LOW_STRICTNESS}
            [rooms]
            aac.input = "rtsp://{USER}:{quote(PASSWORD)}@{address}/aac"
            g711 = {{ input = "rtsp://{USER}@{address}/g711", password_file = "camera" }}
            locked.input = "rtsp://{USER}:s3cret-typo@{address}/aac?key=s3cret"
            wyoming.input = "wyoming://127.0.0.1:{microphone.port}"
            udp = {{ input = "{board.url}", allow = ["127.0.0.2"] }}
            guarded = {{ input = "{refused_board.url}", allow = ["127.0.0.3"] }}
        """)
        daemon = module_installation.start_daemon()
        yield SimpleNamespace(
            daemon=daemon,
            server=server,
            board=board,
            microphone=microphone,
            conversation=conversation,
        )


@pytest.fixture
def network(_network, module_installation):
    """The shared daemon, with every input working, whatever the previous test did."""
    wait_for_rooms(module_installation, WORKING_ROOMS, "listening")
    _network.daemon.skip_received()
    return _network


def wait_for_rooms(module_installation, rooms, state, reason=""):
    def is_reached():
        statuses = [
            item for item in module_installation.send_request("status") if item["room"] in rooms
        ]
        time.sleep(0.2)
        return all(item["state"] == state and reason in (item["reason"] or "") for item in statuses)

    wait_until(is_reached, f"{rooms} to be {state} {reason}")


def collect_states(daemon, room, since):
    daemon.wait_for("status", lambda status: status.time > time.time() - 1)
    statuses = (item for item in daemon.messages if item.type == "status" and item.room == room)
    return {item.state for item in statuses if item.time > since}


@pytest.mark.parametrize("room", WORKING_ROOMS)
def test_each_source_gives_the_right_names(network, room):
    def list_speakers():
        return list_turn_speakers(item for item in network.daemon.messages if item.room == room)

    if room == "udp":
        network.board.queue_audio(network.conversation)
    network.daemon.wait_for("status", lambda _: {"Ada", "Ben"} <= set(list_speakers()))


def test_a_wrong_password_and_a_refused_sender_are_named_as_the_cause(network, module_installation):
    wait_for_rooms(module_installation, ["locked"], "no-audio", "refuses the login")
    wait_for_rooms(module_installation, ["guarded"], "no-audio", "127.0.0.2 is refused")
    assert collect_states(network.daemon, "guarded", 0) == {"no-audio"}


def test_a_cameras_certificate_must_be_trusted_or_waived(network, monkeypatch):
    async def read_first_chunk(**settings):
        url = f"rtsps://{USER}@127.0.0.1:{network.server.tls_port}/g711"
        source = open_source(RoomSettings(input=url, password=PASSWORD, **settings))
        async with aclosing(source.stream()) as chunks:
            return len(await anext(chunks))

    with pytest.raises(SpkstreamError, match="verify_certificate"):
        asyncio.run(read_first_chunk())
    assert asyncio.run(read_first_chunk(verify_certificate=False))
    monkeypatch.setenv("SSL_CERT_FILE", str(network.server.certificate))
    assert asyncio.run(read_first_chunk())


def test_cameras_recover_after_their_server_is_killed(network, module_installation):
    started_at = time.time()
    network.server.kill()
    wait_for_rooms(module_installation, CAMERAS, "no-audio", "Connection refused")
    network.server.start()
    wait_for_rooms(module_installation, CAMERAS, "listening")
    assert collect_states(network.daemon, "udp", started_at) == {"listening"}


def test_every_source_recovers_after_a_stall(network, module_installation):
    with network.server.frozen():
        network.board.unplugged = network.microphone.frozen = True
        wait_for_rooms(module_installation, WORKING_ROOMS, "no-audio")
    network.board.unplugged = network.microphone.frozen = False
    wait_for_rooms(module_installation, WORKING_ROOMS, "listening")
    recovered_at = time.time()
    network.daemon.wait_for(
        "posterior", lambda item: item.time > recovered_at and item.speaker, room="aac"
    )


def test_a_flood_stops_its_own_room_only(network, module_installation):
    started_at = time.time()
    network.board.speed = network.microphone.speed = 20
    wait_for_rooms(module_installation, ["udp", "wyoming"], "no-audio", "faster than real time")
    network.board.speed = network.microphone.speed = 1
    wait_for_rooms(module_installation, ["udp", "wyoming"], "listening")
    assert collect_states(network.daemon, "aac", started_at) == {"listening"}


def test_no_password_is_logged_or_published(network, module_installation):
    wait_for_rooms(module_installation, ["locked"], "no-audio", "refuses the login")
    network.daemon.wait_for("status", room="locked")
    messages = network.daemon.messages
    assert "refuses the login" in network.daemon.log
    assert "s3cret" not in network.daemon.log + "".join(item.to_json() for item in messages)
