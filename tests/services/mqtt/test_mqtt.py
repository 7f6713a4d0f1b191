"""One daemon and a real broker. Each test has its own of both."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

from harness.audio import read_demo_voice
from harness.devices import LOW_STRICTNESS, UdpSender, make_monologue
from harness.waiting import wait_until
from spkstream.services.mqtt.person_keys import derive_person_key

STATUS_TOPIC, ROOM_TOPIC = "spkstream/pi/status", "spkstream/pi/rooms/hall"
STATE_TOPIC = f"{ROOM_TOPIC}/state"
ADA_KEY = "ada-fdee430d"  # as 0.2.0 derived it, so existing entities have it in their unique ids
ADA_TOPIC = f"spkstream/people/{ADA_KEY}"


@pytest.fixture
def broker(isolated_broker):
    return isolated_broker


@pytest.fixture
def watcher(isolated_watcher):
    return isolated_watcher


@pytest.fixture
def board():
    with UdpSender() as board:
        yield board


@pytest.fixture
def start_daemon(board, broker, watcher):
    def start_daemon(installation, fade_s=300):
        installation.write_config(
            f'{LOW_STRICTNESS}instance = "pi"\npresence.fade_s = {fade_s}\nweb.listen = false\n'
            f'rooms.hall.input = "{board.url}"\n{broker.section}'
        )
        watcher.skip()
        daemon = installation.start_daemon()
        watcher.wait_for(STATUS_TOPIC, "online")
        return daemon

    return start_daemon


def get_devices(broker):
    """Returns each discovered device's components, by device name."""
    devices = (json.loads(text) for topic, text in broker.retained().items() if "/device/" in topic)
    return {device["device"]["name"]: device["components"] for device in devices}


def test_discovery_describes_each_room_and_person_and_is_resent_for_home_assistant(
    start_daemon, synthetic_installation, broker, watcher
):
    start_daemon(synthetic_installation)
    devices, retained = get_devices(broker), broker.retained()
    assert devices.keys() == {"Hall", "Ada", "Ben"}
    assert devices["Ada"].keys() == {"room", "last_heard"}
    assert devices["Ada"]["room"]["unique_id"] == f"spkstream_person_{ADA_KEY}_room"
    speaker = devices["Hall"]["speaker"]
    assert speaker["unique_id"] == "spkstream_room_hall_pi_spkstream-db50fbb1_speaker"
    assert speaker["options"] == ["Ada", "Ben", "guest", "none"]
    assert devices["Hall"].pop("command_speaker") == {"platform": "sensor"}
    entities = [entity for components in devices.values() for entity in components.values()]
    assert len({entity["unique_id"] for entity in entities}) == len(entities)
    for entity in entities:
        assert (entity["state_topic"] in retained) != (entity["platform"] == "event")
        assert STATUS_TOPIC in [source["topic"] for source in entity["availability"]]

    watcher.skip()
    watcher.publish("homeassistant/status", "online")
    watcher.wait_for(f"homeassistant/device/spkstream_person_{ADA_KEY}/config")


def test_speech_updates_the_states_until_presence_expires(
    start_daemon, corpus_installation, board, watcher, corpus
):
    start_daemon(corpus_installation, fade_s=3)
    with board.playing(make_monologue(corpus, "Ada")):
        watcher.wait_for(
            STATE_TOPIC, speaker="Ada", kind="person", speakers=["Ada"], speech=True, people=["Ada"]
        )
        watcher.wait_until_latest(ADA_TOPIC, room="hall", node="pi")
    watcher.wait_for(f"{ROOM_TOPIC}/turn", event_type="person", speaker="Ada", person_key=ADA_KEY)
    watcher.wait_until_latest(STATE_TOPIC, kind="none", speakers=[], speech=False, people=[])
    watcher.wait_until_latest(ADA_TOPIC, room="none", node=None)
    assert watcher.payloads(ADA_TOPIC)[-1]["last_heard"]
    assert all(state != next_state for state, next_state in pairwise(watcher.payloads(STATE_TOPIC)))


def test_a_rename_keeps_the_location_and_the_unique_ids_even_if_the_broker_loses_them(
    start_daemon, synthetic_installation, broker, watcher
):
    location = {"name": "Ada", "room": "attic", "node": "other", "last_heard": "2100-01-01T00:00Z"}
    watcher.publish(ADA_TOPIC, json.dumps(location), retain=True)
    daemon, new_name = start_daemon(synthetic_installation), "Zoë/#+ {{ 1 }}"
    unique_id = get_devices(broker)["Ada"]["room"]["unique_id"]
    synthetic_installation.send_request("rename", name="Ada", new_name=new_name)
    watcher.wait_for(ADA_TOPIC, name=new_name, room="attic")
    assert get_devices(broker).keys() == {"Hall", new_name, "Ben"}
    assert get_devices(broker)[new_name]["room"]["unique_id"] == unique_id

    daemon.stop()
    for topic in broker.retained():
        watcher.publish(topic, "", retain=True)
    start_daemon(synthetic_installation)
    assert get_devices(broker)[new_name]["room"]["unique_id"] == unique_id


def test_all_is_resent_after_the_broker_restarts_or_freezes_and_zeromq_has_no_gap(
    start_daemon, corpus_installation, board, broker, watcher, corpus
):
    daemon = start_daemon(corpus_installation)
    expected_devices = get_devices(broker)
    broker.kill()
    broker.start()
    watcher.wait_for(STATUS_TOPIC, "online")
    assert get_devices(broker) == expected_devices
    loss_count = daemon.log.count("Lost the MQTT broker")
    with broker.frozen():
        with board.playing(make_monologue(corpus, "Ben")):
            daemon.wait_for("location", speaker="Ben")
        wait_until(lambda: daemon.log.count("Lost the MQTT broker") > loss_count, "the keepalive")
    watcher.wait_for(STATUS_TOPIC, "offline")
    watcher.wait_for(STATUS_TOPIC, "online")
    watcher.wait_until_latest(f"spkstream/people/{derive_person_key('Ben')}", room="hall")
    sequence_numbers = defaultdict(list)
    for message in daemon.messages:
        sequence_numbers[message.topic].append(message.seq)
    for numbers in sequence_numbers.values():
        assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_removing_a_person_clears_their_topics_and_their_stored_key(
    start_daemon, synthetic_installation, broker
):
    start_daemon(synthetic_installation)
    keys_path = synthetic_installation.home.path / "mqtt-people.json"
    assert "ben" in keys_path.read_text()
    synthetic_installation.send_request("remove", name="Ben")
    wait_until(lambda: "ben" not in str(broker.retained()).lower(), "Ben's topics to be cleared")
    assert "ben" not in keys_path.read_text()


def test_sigkill_sends_the_will_and_a_restart_keeps_the_mute_and_ignores_retained_commands(
    start_daemon, synthetic_installation, broker, watcher
):
    installation = synthetic_installation
    killed = start_daemon(installation)
    watcher.publish(f"{ROOM_TOPIC}/media/set", "ON")
    watcher.wait_for(STATE_TOPIC, media_playing=True)
    watcher.publish(f"{ROOM_TOPIC}/mute/set", "OFF", retain=True)
    watcher.publish(f"{ROOM_TOPIC}/mute/set", "ON")
    watcher.wait_for(STATE_TOPIC, state="muted", muted=True)
    wait_until((installation.home.muted / "hall").exists, "the mute to be saved")
    killed.close()
    watcher.wait_for(STATUS_TOPIC, "offline")

    installation.create_actions().remove_person("Ada")
    installation.enrol({"李明": read_demo_voice("Ada")})
    daemon = start_daemon(installation)
    assert "Ignored" in daemon.log
    assert installation.send_request("status")[0]["state"] == "muted"
    assert get_devices(broker).keys() == {"Hall", "Ben", "李明"}
    assert ADA_KEY not in str(broker.retained())

    watcher.publish(f"{ROOM_TOPIC}/mute/set", "OFF")
    watcher.wait_for(STATE_TOPIC, state="listening", muted=False)
    daemon.stop()
    assert broker.retained()[STATUS_TOPIC] == "offline"
    assert "s3cret" not in killed.log + daemon.log
