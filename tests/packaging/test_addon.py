"""The add-on's start script against a mock Supervisor, and the files of both images.

No image is built.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import tomllib
from asyncio import new_event_loop
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web

from harness.waiting import TIMEOUT_S, reserve_port, wait_until
from spkstream.config.loading import validate_config
from spkstream.sources.registry import open_source

PROJECT_DIRECTORY = Path(__file__).parents[2]
ADDON_DIRECTORY = PROJECT_DIRECTORY / "home-assistant/addon"
MANIFEST = yaml.safe_load((PROJECT_DIRECTORY / "config.yaml").read_text())
BROKER = {"host": "core-mosquitto", "port": 1883, "username": "addons", "password": 's3cret"\\ü😀'}
USERS = [
    {"id": "owner", "is_owner": True, "is_active": True, "group_ids": []},
    {"id": "admin", "is_owner": False, "is_active": True, "group_ids": ["system-admin"]},
    {"id": "disabled", "is_owner": False, "is_active": False, "group_ids": ["system-admin"]},
    {"id": "user", "is_owner": False, "is_active": True, "group_ids": ["system-users"]},
]
# Exits with status 7 on SIGTERM.
MOCK_DAEMON = """#!/bin/sh
[ "$1 $2" = "run --config" ] && [ -z "$SUPERVISOR_TOKEN" ] || exit 1
trap 'exit 7' TERM
echo started
while sleep 0.05; do :; done
"""


async def get_mqtt_service(request):
    if request.headers["Authorization"] != "Bearer token":
        raise web.HTTPBadRequest
    return web.json_response({"result": "ok", "data": BROKER})


async def serve_websocket(request):
    websocket = web.WebSocketResponse()
    await websocket.prepare(request)
    await websocket.send_json({"type": "auth_required"})
    if (await websocket.receive_json())["access_token"] != "token":
        await websocket.send_json({"type": "auth_invalid"})
        return websocket
    await websocket.send_json({"type": "auth_ok"})
    if (await websocket.receive_json())["type"] == "config/auth/list":
        await websocket.send_json({"id": 1, "type": "result", "success": True, "result": USERS})
    return websocket


@contextmanager
def serve_supervisor(port):
    application = web.Application()
    application.router.add_get("/services/mqtt", get_mqtt_service)
    application.router.add_get("/core/websocket", serve_websocket)
    loop, runner = new_event_loop(), web.AppRunner(application)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.close()


@pytest.fixture
def run_addon(tmp_path):
    """Starts and stops the add-on. Returns its configuration, administrators and errors."""
    (tmp_path / "spkstream").write_text(MOCK_DAEMON)
    (tmp_path / "spkstream").chmod(0o755)
    port, config_path, pipe = reserve_port(), tmp_path / "config.toml", subprocess.PIPE
    command = [sys.executable, ADDON_DIRECTORY / "start.py", "--data", tmp_path]
    command += ["--supervisor", f"http://127.0.0.1:{port}"]

    def run_addon(options, token="token"):
        (tmp_path / "options.json").write_text(json.dumps(options))
        env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SUPERVISOR_TOKEN": token}
        with subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                assert process.stdout.readline() == "started\n", process.stderr.read()
                config = validate_config(tomllib.loads(config_path.read_text()), "The add-on")
                wait_until(config.web.trusted_users_file.exists, "the list of administrators")
                administrators = config.web.trusted_users_file.read_text().split()
            finally:
                process.send_signal(signal.SIGTERM)
            errors = process.communicate(timeout=TIMEOUT_S)[1]
        assert process.returncode == 7
        assert config_path.stat().st_mode & 0o777 == 0o400
        return SimpleNamespace(config=config, administrators=administrators, errors=errors)

    with serve_supervisor(port):
        yield run_addon


def test_the_defaults_use_the_supervisors_broker_and_trust_only_administrators(run_addon):
    result = run_addon(MANIFEST["options"])
    config = result.config
    assert config.mqtt.parse_broker_url().address == ("core-mosquitto", 1883)
    assert config.mqtt.password.get_secret_value() == BROKER["password"]
    assert str(config.web.listen).endswith(f":{MANIFEST['ingress_port']}")
    assert str(config.web.trusted_proxy) == "172.30.32.2"
    assert (list(config.rooms), config.get_proxy_ports()) == (["home"], {})
    assert result.administrators == ["owner", "admin"] and MANIFEST["homeassistant_api"]


def test_the_documented_example_works(run_addon):
    text = (PROJECT_DIRECTORY / "DOCS.md").read_text()
    config = run_addon(yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])).config
    sources = {type(open_source(room)) for room in config.rooms.values()}
    assert len(sources) == 3
    assert config.get_proxy_ports() == {"kitchen": ("0.0.0.0", 10350)}


def test_every_option_reaches_the_configuration(run_addon):
    room = {"name": "a", "input": "udp://0.0.0.0:5005", "password": "p", "allow": "10.0.0.2"}
    room |= {"channel": 2, "channels": 2, "rate": 8000, "location_bias_db": 3, "proxy_port": 9}
    room |= {"verify_certificate": False, "drop_commands": "none", "drop_people": "Ben, Cy Li"}
    options = {"rooms": [room], "speech_to_text": "stt:1", "name_prefix": True, "strictness": 1}
    options |= {"fade_s": 9, "mqtt_url": "own", "mqtt_username": "me", "mqtt_password": "p"}
    schema = MANIFEST["schema"]
    assert (options.keys(), room.keys()) == (schema.keys(), schema["rooms"][0].keys())
    config = run_addon(options).config
    settings = config.rooms["a"]
    assert len(settings.model_fields_set) == len(room) - 1
    assert (settings.drop_commands, settings.drop_people) == ((), ("Ben", "Cy Li"))
    assert (config.recognition.strictness, config.presence.fade_s) == (1, 9)
    assert (config.mqtt.url, config.mqtt.username) == ("own", "me")
    assert config.wyoming.name_prefix


def test_if_the_supervisor_refuses_it_starts_with_no_broker_and_no_administrator(run_addon):
    result = run_addon(MANIFEST["options"], token="refused")
    assert result.config.mqtt.url is None and "Mosquitto" in result.errors
    assert result.administrators == [] and "administrators" in result.errors


def test_the_repository_and_a_local_copy_each_hold_one_buildable_add_on(tmp_path):
    assert yaml.safe_load((PROJECT_DIRECTORY / "repository.yaml").read_text())["name"]
    local_copy = tmp_path / "addon"
    subprocess.run([ADDON_DIRECTORY / "assemble", local_copy], check=True)
    unignored = re.findall(r"^!(.+)$", (PROJECT_DIRECTORY / ".dockerignore").read_text(), re.M)
    for directory in PROJECT_DIRECTORY, local_copy:
        # The Supervisor takes every such file outside a hidden directory for an add-on's manifest.
        manifests = [
            path
            for pattern in ("config.*", "[!.]*/**/config.*")
            for path in directory.glob(pattern)
            if path.suffix in (".yaml", ".yml", ".json")
        ]
        assert manifests == [directory / "config.yaml"]
        copy_lines = re.findall(r"^COPY (.+) \S+$", (directory / "Dockerfile").read_text(), re.M)
        assert copy_lines
        for source in " ".join(copy_lines).split():
            assert list(directory.glob(source)) and source.startswith(tuple(unignored))
    project = tomllib.loads((local_copy / "pyproject.toml").read_text())["project"]
    assert MANIFEST["version"] == project["version"]
