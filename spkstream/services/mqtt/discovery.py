"""Home Assistant's discovery payloads: one device for each room, and one for each person."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any, get_args

from spkstream.daemon.node import slugify
from spkstream.events import GUEST
from spkstream.protocol.messages import State
from spkstream.services.mqtt.payloads import NONE_STATE
from spkstream.services.mqtt.rooms import VOICE_KINDS
from spkstream.services.mqtt.topics import Topics

ORIGIN = {"name": "spkstream", "sw_version": version("spkstream")}
JsonObject = dict[str, Any]


def _build_device(
    device_id: str, device_info: JsonObject, entity_prefix: str, components: dict[str, JsonObject]
) -> JsonObject:
    """Home Assistant uses `default_entity_id` only when it first sees a `unique_id`."""
    for key, component in components.items():
        component.setdefault("name", key.replace("_", " ").capitalize())
        component["unique_id"] = f"{device_id}_{key}"
        component["default_entity_id"] = f"{component['platform']}.spkstream_{entity_prefix}_{key}"
    device_info = {"identifiers": [device_id], "manufacturer": "spkstream"} | device_info
    return {"device": device_info, "origin": ORIGIN, "components": components}


def _build_state_config(topic: str, expression: str) -> JsonObject:
    """Templates also receive the empty payload that clears a topic, and must not fail on it."""
    template = f"{{{{ (value_json.{expression}) if value else None }}}}"
    return {"state_topic": topic, "value_template": template}


def _build_attributes_config(topic: str, *fields: str, **expressions: str) -> JsonObject:
    """A retained payload from an earlier release may lack some of `fields`."""
    expressions = {field: f"value_json.get('{field}')" for field in fields} | expressions
    pairs = ", ".join(f"'{name}': {expression}" for name, expression in expressions.items())
    template = f"{{{{ ({{{pairs}}} if value else {{}}) | tojson }}}}"
    return {"json_attributes_topic": topic, "json_attributes_template": template}


def build_room_device(
    topics: Topics, room: str, names: Iterable[str], command_expire_after_s: int | None
) -> JsonObject:
    """Returns the discovery payload of a room.

    Args:
        topics: This daemon's topic names.
        room: The room's name.
        names: The members' names, which are the options of the speaker sensors.
        command_expire_after_s: The command sensor's expiry, or None if the room has no such sensor.
    """
    state_topic = topics.format_room_topic(room, "state")
    command_topic = topics.format_room_topic(room, "command")
    node_status = {"topic": topics.format_node_topic("status")}
    room_status = {
        "topic": state_topic,
        "value_template": (
            "{{ 'online' if value and value_json.state == 'listening' else 'offline' }}"
        ),
    }
    while_running = {"availability": [node_status]}
    while_listening = {"availability": [node_status, room_status], "availability_mode": "all"}
    enum_sensor = {"platform": "sensor", "device_class": "enum"}
    speaker_sensor = enum_sensor | {
        "options": [*names, GUEST, NONE_STATE],
        "icon": "mdi:account-voice",
    }

    def build_flag(platform: str, field: str, **options: str) -> JsonObject:
        state_config = _build_state_config(state_topic, f"{field} and 'ON' or 'OFF'")
        return {"platform": platform, **state_config, **options}

    def build_switch(field: str, name: str, icon: str) -> JsonObject:
        set_topic = topics.format_room_topic(room, f"{name}/set")
        return build_flag("switch", field, command_topic=set_topic, icon=icon) | while_running

    components: dict[str, JsonObject] = {
        "speaker": speaker_sensor
        | _build_state_config(state_topic, "speaker")
        | _build_attributes_config(state_topic, "kind", "speakers")
        | while_listening,
        "speech": build_flag("binary_sensor", "speech", device_class="sound") | while_listening,
        "guest_present": build_flag("binary_sensor", "guest", device_class="occupancy")
        | while_listening,
        "people": {"platform": "sensor", "icon": "mdi:account-multiple"}
        | _build_state_config(state_topic, "people | length")
        | _build_attributes_config(state_topic, "people")
        | while_listening,
        "turn": {"platform": "event", "event_types": list(VOICE_KINDS)}
        | {"state_topic": topics.format_room_topic(room, "turn")}
        | while_listening,
        "mute": build_switch("muted", "mute", "mdi:microphone-off"),
        "media_playing": build_switch("media_playing", "media", "mdi:television"),
        "status": enum_sensor
        | {"options": list(get_args(State)), "entity_category": "diagnostic"}
        | _build_state_config(state_topic, "state")
        | while_running,
    }
    if command_expire_after_s:
        attributes = "command_id", "confidence", "kind", "person_key", "dropped"
        components["command_speaker"] = (
            speaker_sensor
            | {"expire_after": command_expire_after_s}
            | _build_state_config(command_topic, "speaker")
            | _build_attributes_config(command_topic, *attributes)
            | while_running
        )
    title = room.replace("_", " ").replace("-", " ").strip().capitalize() or room
    device_info = {"name": title, "model": "Room", "suggested_area": title}
    device_id = topics.format_room_device_id(room)
    device = _build_device(device_id, device_info, slugify(room) or "room", components)
    # Sending only its platform removes a component: the room may have had a proxy before.
    components.setdefault("command_speaker", {"platform": "sensor"})
    return device


def build_person_device(
    topics: Topics, name: str, person_key: str, nodes: Sequence[str]
) -> JsonObject:
    """Returns the discovery payload of a person, which every daemon that knows them sends.

    The entities are available while any daemon in `nodes` is online.
    """
    state_topic = topics.format_person_topic(person_key)
    sensor = {
        "platform": "sensor",
        "availability": [
            {"topic": topics.format_node_topic("status", node)} for node in sorted(nodes)
        ],
        "availability_mode": "any",
    }
    area = "(value_json.room | slugify) if value_json.node else None"
    components = {
        "room": sensor
        | {"icon": "mdi:home-account"}
        | _build_state_config(state_topic, "room")
        | _build_attributes_config(
            state_topic, "name", "node", area=area, person_key=f"'{person_key}'"
        ),
        "last_heard": sensor
        | {"device_class": "timestamp"}
        | _build_state_config(state_topic, "last_heard"),
    }
    device_id = topics.format_person_device_id(person_key)
    device_info = {"name": name, "model": "Person"}
    return _build_device(device_id, device_info, slugify(name) or slugify(person_key), components)
