"""Two daemons of one household, with one broker and one pair of CURVE keys."""

import json
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from harness.audio import make_white_noise, read_demo_voice
from harness.devices import LOW_STRICTNESS, UdpSender, make_monologue
from harness.installation import Installation
from harness.waiting import TIMEOUT_S, reserve_port, wait_until
from spkstream import Subscriber
from spkstream.errors import SpkstreamError
from spkstream.protocol.curve import CurveKey, generate_keys
from spkstream.services.mqtt.person_keys import derive_person_key
from spkstream.services.zeromq import Publisher


def start_machine(stack, installation, key_directory, broker, watcher):
    """Every machine has the same host name and the same room name."""
    board, endpoint = stack.enter_context(UdpSender()), f"tcp://127.0.0.1:{reserve_port()}"
    installation.write_config(
        f'{LOW_STRICTNESS}rooms.home.input = "{board.url}"\nweb.listen = false\n{broker.section}'
        f'[zeromq]\npublish = "{endpoint}"\nkey_file = "{key_directory / "daemon.key"}"'
    )
    process = stack.enter_context(installation.popen("run"))
    stack.callback(process.kill)
    node_path = installation.home.path / "mqtt-node"
    wait_until(node_path.exists, "the daemon")
    node = node_path.read_text().strip()
    watcher.wait_until_latest(f"spkstream/{node}/status", "online")
    return SimpleNamespace(installation=installation, board=board, endpoint=endpoint, node=node)


@pytest.fixture(scope="module")
def key_directory(module_installation):
    assert "key_file" in module_installation.run("keys", "keys")
    return module_installation.directory / "keys"


@pytest.fixture(scope="module")
def machines(module_installation, key_directory, model, broker, _watcher, tmp_path_factory):
    """Both know Ada. Tests must not change their enrolments."""
    other = Installation(tmp_path_factory.mktemp("other"), model)
    archive = module_installation.create_actions().export_voices(["Ada"])
    other.create_actions().import_voices(archive)
    with ExitStack() as stack:
        yield [
            start_machine(stack, installation, key_directory, broker, _watcher)
            for installation in (module_installation, other)
        ]


def test_a_person_is_in_one_room_of_all_the_machines(machines, watcher, corpus):
    topic = f"spkstream/people/{derive_person_key('Ada')}"
    speech = make_monologue(corpus, "Ada")
    distant_speech = speech * 0.3 + make_white_noise(31)[::-1]
    for near, far in machines, machines[::-1]:
        with near.board.playing(speech), far.board.playing(distant_speech):
            watcher.wait_for(topic, node=near.node, room="home")
            watcher.wait_until_latest(f"spkstream/{far.node}/rooms/home/state", speaker="Ada")
        for machine in machines:
            watcher.wait_until_latest(f"spkstream/{machine.node}/rooms/home/state", speech=False)
        watcher.wait_until_latest(f"spkstream/{near.node}/rooms/home/state", people=["Ada"])
        watcher.wait_until_latest(f"spkstream/{far.node}/rooms/home/state", people=[])
    nodes = [location["node"] for location in watcher.payloads(topic) if location["node"]]
    assert nodes == sorted(nodes, key=[machine.node for machine in machines].index)


def test_one_key_subscribes_to_every_machine_and_no_other_key_does(machines, key_directory):
    endpoints = [machine.endpoint for machine in machines]
    key = (key_directory / "subscriber.key").read_text()
    other_key = " ".join([*generate_keys()["subscriber"].split()[:2], key.split()[2]])
    with (
        Subscriber(*endpoints) as without_key,
        Subscriber(*endpoints, key=other_key) as with_only_the_public_key,
        Subscriber(*endpoints, key=key) as subscriber,
    ):
        boots, deadline = set(), time.time() + 1
        while len(boots) < 2 or time.time() < deadline:
            boots.add(subscriber.receive(TIMEOUT_S).boot)
        for unauthorised in without_key, with_only_the_public_key:
            with pytest.raises(TimeoutError):
                unauthorised.receive(0.1)


def test_listen_uses_the_configured_key(machines):
    with machines[0].installation.popen("listen", "--json", stdout=subprocess.PIPE) as listener:
        line = listener.stdout.readline()
        listener.kill()
    assert json.loads(line)["room"] == "home"


def test_a_person_has_one_device_through_a_rename_until_no_machine_knows_them(
    key_directory, isolated_broker, isolated_watcher, tmp_path_factory
):
    def list_person_devices():
        """Returns the name and the availability nodes of each."""
        retained = isolated_broker.retained()
        devices = [json.loads(retained[topic]) for topic in retained if "_person_" in topic]
        return [
            (
                device["device"]["name"],
                {
                    source["topic"].split("/")[1]
                    for source in device["components"]["room"]["availability"]
                },
            )
            for device in devices
        ]

    def enrol_and_start(name):
        installation = Installation(tmp_path_factory.mktemp("machine"))
        installation.enrol({name: read_demo_voice("Ada")})
        return start_machine(stack, installation, key_directory, isolated_broker, isolated_watcher)

    with ExitStack() as stack:
        first = enrol_and_start("Ada")
        first.installation.send_request("rename", name="Ada", new_name="Mum")
        wait_until(lambda: list_person_devices() == [("Mum", {first.node})])
        second = enrol_and_start("Mum")
        wait_until(lambda: list_person_devices() == [("Mum", {first.node, second.node})])
        first.installation.send_request("remove", name="Mum")
        wait_until(lambda: list_person_devices() == [("Mum", {second.node})])
        second.installation.send_request("remove", name="Mum")
        wait_until(lambda: derive_person_key("Ada") not in str(isolated_broker.retained()))


def test_keys_are_private_and_never_overwritten(module_installation, key_directory):
    expected = CurveKey.parse((key_directory / "daemon.key").read_text())
    assert "exists" in module_installation.run_failing("keys", "keys")
    assert CurveKey.parse((key_directory / "daemon.key").read_text()) == expected
    assert {path.stat().st_mode & 0o777 for path in key_directory.iterdir()} == {0o600}


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]"])
def test_publishing_beyond_loopback_needs_a_key(host):
    with pytest.raises(SpkstreamError, match="spkstream keys"):
        Publisher(f"tcp://{host}:{reserve_port()}", lossless=False)
