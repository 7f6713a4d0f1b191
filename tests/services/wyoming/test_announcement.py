"""Zeroconf, in a private network namespace, so that nothing is sent to a real network."""

import json
import subprocess
import sys
from ipaddress import ip_network

import pytest

from harness.waiting import TIMEOUT_S
from spkstream.services.wyoming.announcement import list_announced_hosts

NAMESPACE_SETUP = (
    "ip link set lo up multicast on && ip address add 192.0.2.1/24 dev lo && "
    "ip address add 172.17.0.1/16 dev lo && ip route add 224.0.0.0/4 dev lo"
)
BROWSER_SCRIPT = """
import json, queue, subprocess, sys, zeroconf

changes = queue.Queue()
with zeroconf.Zeroconf(interfaces=["192.0.2.1"]) as client:
    handlers = [lambda name, state_change, **_: changes.put((state_change.name, name))]
    zeroconf.ServiceBrowser(client, "_wyoming._tcp.local.", handlers)
    with subprocess.Popen([sys.executable, "-m", "spkstream", "run"]) as daemon:
        try:
            _, name = changes.get(timeout=60)
            info = client.get_service_info("_wyoming._tcp.local.", name, 20_000)
        finally:
            daemon.terminate()
    while (change := changes.get(timeout=20))[0] == "Updated":
        pass
print(json.dumps([name, info.parsed_addresses(), info.port, change]))
"""


def build_namespace_command(*command):
    script = f'{NAMESPACE_SETUP} && exec "$@"'
    return ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *command]


def test_a_port_beyond_loopback_is_announced_and_withdrawn(installation):
    if subprocess.run(build_namespace_command("true"), capture_output=True).returncode:
        pytest.skip("needs iproute2, and permission to create a network namespace")
    installation.write_config(
        'rooms.study.proxy = "127.0.0.1:10351"\nrooms.living_room.proxy = "0.0.0.0:10350"\n'
        '[wyoming]\nupstream = "127.0.0.1:10300"\nallow = ["192.0.2.10"]'
    )
    result = subprocess.run(
        build_namespace_command(sys.executable, "-c", BROWSER_SCRIPT),
        env=installation.env,
        capture_output=True,
        text=True,
        timeout=2 * TIMEOUT_S,
    )
    assert result.returncode == 0, result.stderr
    name, addresses, port, last_change = json.loads(result.stdout)
    assert name.startswith("spkstream-living_room-")
    assert (addresses, port) == (["192.0.2.1"], 10350)
    assert last_change == ["Removed", name]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_never_announced(host):
    assert list_announced_hosts(host, [ip_network("0.0.0.0/0")]) == []
