"""The add-on's entry point: converts its options to a configuration file, and runs the daemon."""

import argparse
import asyncio
import json
import os
import signal
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import tomlkit
from administrators import maintain_administrators_file

from spkstream.runtime.files import write_atomically

# Both are fixed on the Supervisor's network.
INGRESS_ADDRESS, HOME_ASSISTANT_ADDRESS = "172.30.32.2", "172.30.32.1"
DEFAULT_PROXY_PORT = 10350
Table = dict[str, Any]


def fetch_broker_settings(supervisor_url: str, token: str) -> Table:
    """Returns the `[mqtt]` section for the Supervisor's broker, or an empty one."""
    request = urllib.request.Request(
        f"{supervisor_url}/services/mqtt", headers={"Authorization": f"Bearer {token}"}
    )
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            service = json.load(response)["data"]
    except OSError as error:
        print(
            f"The Supervisor offers no MQTT broker ({error}), so there will be no entities. "
            "Start the Mosquitto add-on or set mqtt_url, and restart this one.",
            file=sys.stderr,
        )
        return {}
    url = f"{'mqtts' if service.get('ssl') else 'mqtt'}://{service['host']}:{service['port']}"
    return {"url": url, "username": service.get("username"), "password": service.get("password")}


def build_rooms(options: Table) -> Table:
    """Returns the `[rooms]` section."""
    rooms = {room["name"]: dict(room) for room in options["rooms"]}
    if not rooms or len(rooms) < len(options["rooms"]):
        sys.exit("The `rooms` option needs at least one room, and a unique name for each.")
    if options.get("speech_to_text") and not any("proxy_port" in room for room in rooms.values()):
        next(iter(rooms.values()))["proxy_port"] = DEFAULT_PROXY_PORT
    for room in rooms.values():
        del room["name"]
        if "proxy_port" in room:
            room["proxy"] = f"0.0.0.0:{room.pop('proxy_port')}"
        for key in ("drop_commands", "drop_people"):  # the Supervisor has no optional list
            if room.get(key):
                items = (item.strip() for item in room[key].split(","))
                room[key] = [item for item in items if item and item != "none"]
    return rooms


def remove_unset_values(table: Table) -> Table:
    return {
        key: remove_unset_values(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value not in (None, "")
    }


def build_config(options: Table, home: Path, administrators_path: Path, mqtt: Table) -> Table:
    """Returns the daemon's whole configuration."""
    config = {
        "home": str(home),
        "rooms": build_rooms(options),
        "recognition": {"strictness": options.get("strictness")},
        "presence": {"fade_s": options.get("fade_s")},
        "web": {
            "listen": "0.0.0.0:8599",
            "trusted_proxy": INGRESS_ADDRESS,
            "trusted_users_file": str(administrators_path),
        },
        "mqtt": mqtt,
        "wyoming": {
            "upstream": options.get("speech_to_text"),
            "allow": [HOME_ASSISTANT_ADDRESS],
            "name_prefix": options.get("name_prefix"),
        },
    }
    return remove_unset_values(config)


async def run_daemon(
    config_path: Path, administrators_path: Path, supervisor_url: str, token: str
) -> int:
    """Runs the daemon, forwards stop signals to it, and returns its exit status."""
    daemon = await asyncio.create_subprocess_exec("spkstream", "run", "--config", config_path)
    for signal_number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(signal_number, daemon.terminate)
    websocket_url = f"{supervisor_url}/core/websocket"
    async with asyncio.TaskGroup() as group:
        polling = group.create_task(
            maintain_administrators_file(administrators_path, websocket_url, token)
        )
        exit_status = await daemon.wait()
        polling.cancel()
    return exit_status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/data"))
    parser.add_argument("--supervisor", default="http://supervisor")
    arguments = parser.parse_args()
    options = json.loads((arguments.data / "options.json").read_bytes())
    token = os.environ.pop("SUPERVISOR_TOKEN")  # the daemon must not inherit it
    mqtt = {key: options.get(f"mqtt_{key}") for key in ("url", "username", "password")}
    if not mqtt["url"]:
        mqtt = fetch_broker_settings(arguments.supervisor, token)
    config_path = arguments.data / "config.toml"
    with tempfile.TemporaryDirectory() as runtime_directory:
        administrators_path = Path(runtime_directory, "administrators")
        config = build_config(options, arguments.data / "home", administrators_path, mqtt)
        write_atomically(config_path, tomlkit.dumps(config).encode())
        config_path.chmod(0o400)  # it is generated, so the page must not offer to edit it
        return asyncio.run(
            run_daemon(config_path, administrators_path, arguments.supervisor, token)
        )


if __name__ == "__main__":
    sys.exit(main())
