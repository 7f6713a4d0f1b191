"""A real Home Assistant. docs/smart-home/install.md has the command that enables these tests.

The module shares one Home Assistant. Each test has its own daemon, whose entities are then deleted.
"""

import asyncio
import base64
import json
import os
import runpy
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from wyoming.asr import Transcript
from wyoming.audio import AudioStop
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    encode_pcm,
    make_conversation,
    read_corpus_audio,
)
from harness.devices import Assistant, UdpSender, WyomingServer, make_monologue
from harness.servers import PASSWORD, USER
from harness.waiting import reserve_port, wait_until

PYTHON = os.environ.get("SPKSTREAM_TEST_HOME_ASSISTANT")
pytestmark = pytest.mark.skipif(not PYTHON, reason="SPKSTREAM_TEST_HOME_ASSISTANT is not set")

HOME_ASSISTANT_DIRECTORY = Path(__file__).parents[2] / "home-assistant"
SPEAKER, COMMAND_SPEAKER = "sensor.spkstream_hall_speaker", "sensor.spkstream_hall_command_speaker"
MUTE, MEDIA = "switch.spkstream_hall_mute", "switch.spkstream_hall_media_playing"
GUEST_PRESENT = "binary_sensor.spkstream_hall_guest_present"
ADA_ROOM, BEN_ROOM = "sensor.spkstream_ada_room", "sensor.spkstream_ben_room"
PLAYERS = {"hall": "Hall", "lounge": "Living Room"}
SATELLITE = {"satellite": "puck", "speaker": COMMAND_SPEAKER}
UNKNOWN_REPLY, REFUSAL = "I don't know who is speaking.", "Not now. Ask an adult."


def build_event_action(text):
    return [{"event": "test", "event_data": {"text": text}}]


def format_hour(offset_hours):
    """Home Assistant's time zone is UTC here."""
    return time.strftime("%H:%M:%S", time.gmtime(time.time() + 3600 * offset_hours))


def build_limits_inputs(sentence, from_offset_hours, until_offset_hours):
    return SATELLITE | {
        "sentences": [sentence],
        "children": [BEN_ROOM],
        "allowed_from": format_hour(from_offset_hours),
        "allowed_until": format_hour(until_offset_hours),
        "command": build_event_action(sentence),
    }


def list_automations():
    greeting = build_event_action("{{ name }} in {{ room }}")
    blueprint_inputs = [
        ("greet_a_person", {"person": ADA_ROOM, "room": "Living Room", "greeting": greeting}),
        ("answer_by_speaker", SATELLITE | {"answers": {"Ada": "Hi Ada"}}),
        ("follow_a_media_player", {"players": ["media_player.hall"], "switch": MEDIA}),
        (
            "follow_me_music",
            {"person": BEN_ROOM, "players": [f"media_player.{name}" for name in PLAYERS]},
        ),
        (
            "guest_while_away",
            {
                "rooms": [GUEST_PRESENT],
                "residents": ["person.ada"],
                "alert": build_event_action("guest in {{ room }}"),
            },
        ),
        ("limits_for_a_child", build_limits_inputs("start a game", 2, 4)),
        ("limits_for_a_child", build_limits_inputs("tell a story", -2, 2)),
    ]
    return [
        {"alias": f"{name} {index}", "use_blueprint": {"path": f"{name}.yaml", "input": inputs}}
        for index, (name, inputs) in enumerate(blueprint_inputs)
    ]


class WhoAmIServer(WyomingServer):
    """Transcribes all audio as "who am I", with an English model as Assist requires."""

    async def handle(self, handler, event):
        attribution = Attribution("", "")
        if Describe.is_type(event.type):
            model = AsrModel("model", attribution, True, None, None, ["en"])
            program = AsrProgram("whisper", attribution, True, None, None, [model])
            await handler.write_event(Info(asr=[program]).event())
        elif AudioStop.is_type(event.type):
            await handler.write_event(Transcript("who am I").event())
        return True


class HomeAssistant:
    """A client for home_assistant_host.py."""

    def __init__(self, process, log_path):
        self._process, self.log_path = process, log_path

    def call(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        assert reply, self.log_path.read_text()
        return json.loads(reply)

    def wait_for_state(self, entity_id, state, **attributes):
        """`state` None is a deleted entity. Returns the attributes."""
        expected = {"state": state, **attributes}

        def get_if_matching():
            time.sleep(0.05)
            actual = self.call("get_states").get(entity_id, {"state": None})
            return expected.items() <= actual.items() and actual

        return wait_until(get_if_matching, f"{entity_id} to be {expected}")

    def call_service(self, service, entity_id, **data):
        self.call("call_service", entity_id.split(".")[0], service, {"entity_id": entity_id} | data)

    def list_entities(self):
        return {entity_id for entity_id in self.call("get_states") if ".spkstream_" in entity_id}

    def pop_event_texts(self):
        return [event["text"] for event in self.call("pop_events")]


@pytest.fixture(scope="module")
def _hass(broker, tmp_path_factory):
    directory, pipe = tmp_path_factory.mktemp("home-assistant"), subprocess.PIPE
    shutil.copytree(HOME_ASSISTANT_DIRECTORY / "blueprints", directory / "blueprints/automation")
    (directory / "configuration.yaml").touch()
    command = [PYTHON, "-P", Path(__file__).with_name("home_assistant_host.py")]
    login = {"broker": "127.0.0.1", "port": broker.port, "username": USER, "password": PASSWORD}
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True) as process,
    ):
        try:
            hass = HomeAssistant(process, directory / "log")
            hass.call("start", str(directory), login | {"protocol": "5"}, list_automations())
            for name, area_name in PLAYERS.items():
                hass.call("add_player", name, area_name)
            yield hass
        finally:
            process.kill()


@pytest.fixture
def hass(_hass, broker, watcher):
    """Fails a test during which Home Assistant logs an error, or anything about MQTT."""
    log_offset = len(_hass.log_path.read_text())
    _hass.call("set_state", "person.ada", "home")
    _hass.pop_event_texts()
    yield _hass
    log_text = _hass.log_path.read_text()[log_offset:]
    _hass.call("remove_wyoming_entries")
    for name in PLAYERS:
        _hass.call_service("media_pause", f"media_player.{name}")
    for topic in broker.retained():
        watcher.publish(topic, "", retain=True)
    wait_until(lambda: not _hass.list_entities(), "the entities to be deleted")
    assert "ERROR" not in log_text and "homeassistant.components.mqtt" not in log_text, log_text


@pytest.fixture
def home(hass, corpus_installation, broker):
    """Two rooms with microphones, and a proxy in the hall. `start()` starts the daemon."""
    with UdpSender() as hall, UdpSender() as living_room, WhoAmIServer() as server:
        port, daemons = reserve_port(), []

        def start(has_proxy=True, fade_s=300):
            proxy = (
                f'rooms.hall.proxy = ":{port}"\n'
                f'[wyoming]\nupstream = "127.0.0.1:{server.port}"\nwait_s = 60\n'
            )
            corpus_installation.write_config(
                f'instance = "pi"\nweb.listen = false\npresence.fade_s = {fade_s}\n'
                f'rooms.living-room.input = "{living_room.url}"\nrooms.hall.input = "{hall.url}"\n'
                f"{proxy if has_proxy else ''}{broker.section}"
            )
            daemons.append(corpus_installation.start_daemon())
            for entity_id in SPEAKER, "sensor.spkstream_living_room_speaker", ADA_ROOM, BEN_ROOM:
                hass.wait_for_state(entity_id, "none")
            return daemons[-1]

        yield SimpleNamespace(
            start=start,
            installation=corpus_installation,
            hall=hall,
            living_room=living_room,
            port=port,
        )
        for daemon in daemons:
            daemon.close()


def make_command(corpus, speaker):
    return make_conversation(corpus, speaker, turn_s=3, pause_s=0.4)


def test_entities_follow_the_mute_the_daemons_exit_and_the_proxys_removal(hass, home):
    daemon = home.start()
    hass.wait_for_state(COMMAND_SPEAKER, "none", kind="none")
    hass.wait_for_state(GUEST_PRESENT, "off")
    hass.wait_for_state("binary_sensor.spkstream_hall_speech", "off")
    hass.wait_for_state("sensor.spkstream_hall_status", "listening")
    assert "event.spkstream_hall_turn" in hass.list_entities()

    hass.call_service("turn_on", MUTE)
    daemon.wait_for("status", state="muted")
    hass.wait_for_state(SPEAKER, "unavailable")
    hass.call_service("turn_off", MUTE)
    hass.wait_for_state(SPEAKER, "none")

    daemon.close()
    for entity_id in SPEAKER, COMMAND_SPEAKER, MUTE, ADA_ROOM:
        hass.wait_for_state(entity_id, "unavailable")
    home.start(has_proxy=False)
    hass.wait_for_state(COMMAND_SPEAKER, None)


def test_every_blueprint_has_an_enabled_automation(hass):
    states = hass.call("get_states")
    enabled = {
        entity_id.removeprefix("automation.").rpartition("_")[0]
        for entity_id in states
        if entity_id.startswith("automation.") and states[entity_id]["state"] == "on"
    }
    assert enabled == {path.stem for path in (HOME_ASSISTANT_DIRECTORY / "blueprints").iterdir()}


def test_an_entity_of_0_2_0_survives_the_upgrade_and_a_rename_and_is_greeted(
    hass, home, watcher, corpus
):
    topic, device_id = "spkstream/people/ada-fdee430d", "spkstream_person_ada-fdee430d"
    sensor = {"platform": "sensor", "unique_id": f"{device_id}_room", "state_topic": topic}
    sensor |= {"default_entity_id": ADA_ROOM, "value_template": "{{ value_json.room }}"}
    device = {"device": {"identifiers": [device_id], "name": "Ada"}, "components": {"room": sensor}}
    device |= {"origin": {"name": "spkstream"}}
    location = {"name": "Ada", "room": "none", "node": None, "last_heard": None}
    watcher.publish(topic, json.dumps(location), retain=True)
    watcher.publish(f"homeassistant/device/{device_id}/config", json.dumps(device), retain=True)
    hass.wait_for_state(ADA_ROOM, "none")

    home.start()
    home.installation.send_request("rename", name="Ada", new_name="Zoë")
    hass.wait_for_state(ADA_ROOM, "none", name="Zoë", friendly_name="Zoë Room")
    with home.living_room.playing(make_monologue(corpus, "Ada")):
        speaker = "sensor.spkstream_living_room_speaker"
        hass.wait_for_state(speaker, "Zoë", kind="person", speakers=["Zoë"])
        hass.wait_for_state(ADA_ROOM, "living-room", area="living_room")
    hass.wait_for_state("sensor.spkstream_living_room_people", "1", people=["Zoë"])
    hass.wait_for_state(speaker, "none")
    states = hass.call("get_states")
    assert states["event.spkstream_living_room_turn"]["speaker"] == "Zoë"
    assert states["sensor.spkstream_ada_last_heard"]["state"].startswith(time.strftime("%Y"))
    assert not [name for name in hass.list_entities() if "zoe" in name or name.endswith("_2")]
    assert hass.pop_event_texts() == ["Zoë in living-room"]


def test_assist_answers_a_member_even_after_a_rename_and_not_the_television(hass, home, corpus):
    def run_pipeline(speaker, device_id="puck"):
        pcm = base64.b64encode(encode_pcm(make_command(corpus, speaker))).decode()
        return hass.call("run_pipeline", pcm, device_id)

    home.start()
    assert hass.call("add_assistant", home.port) == "whisper (hall)"
    assert run_pipeline("Ada") == "Hi Ada"
    assert run_pipeline("Ada", "another device") != "Hi Ada"
    assert run_pipeline("guest") == UNKNOWN_REPLY

    television = read_corpus_audio(corpus, READERS["guest"], ENROLMENT_RECORDING, 20)
    home.installation.enrol({"TV": television}, ignored=True)
    home.installation.send_request("rename", name="Ada", new_name="Mum")
    hass.wait_for_state(ADA_ROOM, "none", name="Mum")
    assert run_pipeline("guest") == "stt-no-text-recognized"
    hass.wait_for_state(COMMAND_SPEAKER, "none", kind="ignored", dropped=True)
    assert run_pipeline("Ada") == "Hi Ada"
    assert run_pipeline("Ben") == UNKNOWN_REPLY


def test_a_child_is_limited_to_the_allowed_hours_even_after_a_rename(hass, home, corpus):
    home.start()
    home.installation.send_request("rename", name="Ben", new_name="Junior")
    hass.wait_for_state(BEN_ROOM, "none", name="Junior")
    for speaker, sentence, expected in [
        ("Ada", "start a game", "Done."),
        ("Ben", "start a game", REFUSAL),
        ("guest", "start a game", REFUSAL),
        ("Ben", "tell a story", "Done."),
    ]:
        with Assistant(home.port) as assistant:
            assistant.command(make_command(corpus, speaker))
        assert hass.call("converse", sentence, "puck") == expected
        assert hass.pop_event_texts() == ([sentence] if expected == "Done." else [])


def test_music_follows_a_person_from_a_room_in_which_it_plays(hass, home, corpus):
    home.start()
    item = {"media_content_id": "library://track/1", "media_content_type": "music"}
    hass.call_service("play_media", "media_player.hall", **item)
    hass.wait_for_state(MEDIA, "on")
    with home.hall.playing(make_monologue(corpus, "Ben")):
        hass.wait_for_state(BEN_ROOM, "hall")
    hass.wait_for_state(SPEAKER, "none")
    assert hass.call("get_states")["media_player.hall"]["state"] == "playing"
    with home.living_room.playing(make_monologue(corpus, "Ben")):
        hass.wait_for_state("media_player.lounge", "playing", **item)
    hass.wait_for_state("media_player.hall", "paused")
    hass.wait_for_state(MEDIA, "off")


def test_a_guest_raises_the_alert_only_while_nobody_is_home(hass, home, corpus):
    home.start(fade_s=2)
    for resident_state, expected in ("home", []), ("not_home", ["guest in Hall"]):
        hass.wait_for_state(SPEAKER, "none")
        hass.wait_for_state(GUEST_PRESENT, "off")
        hass.call("set_state", "person.ada", resident_state)
        with home.hall.playing(make_monologue(corpus, "guest")):
            hass.wait_for_state(GUEST_PRESENT, "on")
            assert hass.pop_event_texts() == expected


def test_the_add_on_lists_only_administrators(hass):
    module = runpy.run_path(HOME_ASSISTANT_DIRECTORY / "addon/administrators.py")
    port = reserve_port()
    token = hass.call("serve_websocket_api", port)
    owner_id = hass.call("add_user", "Ada", "system-admin")
    administrator_id = hass.call("add_user", "Ben", "system-admin")
    user_id = hass.call("add_user", "Cy", "system-users")
    url = f"http://127.0.0.1:{port}/core/websocket"
    listed_ids = asyncio.run(module["fetch_administrator_ids"](url, token))
    assert {owner_id, administrator_id, user_id} & set(listed_ids) == {owner_id, administrator_id}
