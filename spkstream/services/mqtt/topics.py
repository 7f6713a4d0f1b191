"""Topic names and device identifiers. Users' text reaches a topic only as a slug."""

import re
from dataclasses import dataclass

from spkstream.daemon.node import make_unique_slug, slugify

MAX_TOPIC_LENGTH = 1024


@dataclass(frozen=True)
class Topics:
    prefix: str
    discovery_prefix: str
    node: str

    def format_node_topic(self, leaf: str, node: str | None = None) -> str:
        """`node` defaults to this daemon's."""
        return f"{self.prefix}/{node or self.node}/{leaf}"

    def format_room_topic(self, room: str, leaf: str) -> str:
        return self.format_node_topic(f"rooms/{room}/{leaf}")

    def format_person_topic(self, person_key: str) -> str:
        return f"{self.prefix}/people/{person_key}"

    def format_room_device_id(self, room: str) -> str:
        return f"spkstream_room_{make_unique_slug(f'{room} {self.node} {self.prefix}')}"

    def format_person_device_id(self, person_key: str) -> str:
        return f"{slugify(self.prefix) or 'spkstream'}_person_{person_key}"

    def format_discovery_topic(self, device_id: str) -> str:
        return f"{self.discovery_prefix}/device/{device_id}/config"

    def is_clearable(self, topic: str) -> bool:
        """Whether this daemon could have written `topic`, under any discovery prefix."""
        state = rf"{re.escape(self.prefix)}/(people|{self.node}/rooms)(/[\w-]+)+"
        device = r"[\w./-]+/device/\w+_(room|person)_[\w-]+/config"
        return len(topic) < MAX_TOPIC_LENGTH and bool(re.fullmatch(f"{state}|{device}", topic))
