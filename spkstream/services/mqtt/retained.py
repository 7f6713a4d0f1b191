"""Publishes a daemon's retained topics, and clears those that it no longer owns."""

from collections.abc import Collection

from spkstream.services.mqtt.connection import MqttConnection
from spkstream.services.mqtt.payloads import RetainedTopicIndex
from spkstream.services.mqtt.topics import Topics

MAX_PEERS = 64


class RetainedTopics:
    """Valid for the lifetime of one connection."""

    def __init__(self, connection: MqttConnection, topics: Topics, boot: str) -> None:
        self.owned: set[str] = set()
        """The topics that this daemon listed, in this run or an earlier one, and did not clear."""
        self._connection, self._topics, self._boot = connection, topics, boot
        self._payloads: dict[str, str] = {}
        self._peer_topics: dict[str, frozenset[str]] = {}

    def receive_index(self, node: str, index: RetainedTopicIndex | None) -> None:
        """Records the topics that `node` owns. `index` is None if it was cleared."""
        if node == self._topics.node:
            self.owned.update(filter(self._topics.is_clearable, index.topics if index else ()))
        elif index is None:
            self._peer_topics.pop(node, None)
        elif node in self._peer_topics or len(self._peer_topics) < MAX_PEERS:
            self._peer_topics[node] = frozenset(index.topics)

    def find_peer_owners(self, topic: str) -> list[str]:
        return [node for node, topics in self._peer_topics.items() if topic in topics]

    def set_owned(self, topics: Collection[str]) -> None:
        """Publishes the index. Call it before writing `topics`, so that a crash orphans none.

        A topic that is no longer listed is cleared once no other daemon owns it.
        """
        self.owned.update(topics)
        for topic in sorted(self.owned.difference(topics)):
            self._payloads.pop(topic, None)
            if not self.find_peer_owners(topic):
                self._connection.publish(topic, "", retain=True)
                self.owned.remove(topic)
        index = RetainedTopicIndex(boot=self._boot, topics=sorted(topics))
        self.publish_if_changed(self._topics.format_node_topic("ledger"), index.model_dump_json())

    def publish_if_changed(self, topic: str, payload: str) -> None:
        if self._payloads.get(topic) != payload:
            self._payloads[topic] = payload
            self._connection.publish(topic, payload, retain=True)

    def republish_all(self) -> None:
        for topic, payload in self._payloads.items():
            self._connection.publish(topic, payload, retain=True)
