"""The health check and the Prometheus metrics. Neither holds a person's name."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import get_args

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from spkstream.daemon.context import ServiceContext
from spkstream.daemon.room_controller import RoomController
from spkstream.protocol.messages import State

_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_ROOM_METRICS: dict[str, tuple[str, Callable[[RoomController], float]]] = {
    "audio_seconds_total": ("The room's clock, gaps included.", lambda room: room.worker.t),
    "dropped_seconds_total": ("Audio dropped to catch up.", lambda room: room.dropped_s),
    "turns_total": ("Turns of speech.", lambda room: room.turn_count),
    "lag_seconds": ("Audio waiting to be processed.", lambda room: room.worker.lag_s),
    "economy": ("How much work is shed, from 0.", lambda room: room.worker.degradation_level),
}


async def report_health(context: ServiceContext, request: web.Request) -> web.StreamResponse:
    """Only `no-audio` is unhealthy: a mute is the user's choice."""
    states = {name: room.state for name, room in context.rooms.items()}
    is_healthy = "no-audio" not in states.values()
    body = {"healthy": is_healthy, "rooms": states}
    return web.json_response(body, status=200 if is_healthy else 503)


def create_handler(context: ServiceContext) -> Handler:
    registry = CollectorRegistry()
    registry.register(_DaemonCollector(context))
    return make_aiohttp_handler(registry, disable_compression=True)


@dataclass(frozen=True, eq=False)
class _DaemonCollector(Collector):
    context: ServiceContext

    def collect(self) -> Iterator[Metric]:
        rooms = self.context.rooms
        states = GaugeMetricFamily(
            "spkstream_room_state", "1 for the state that a room is in.", labels=["room", "state"]
        )
        for name, room in rooms.items():
            for state in get_args(State):
                states.add_metric([name, state], room.state == state)
        yield states
        for suffix, (description, get_value) in _ROOM_METRICS.items():
            family_type = CounterMetricFamily if suffix.endswith("_total") else GaugeMetricFamily
            family = family_type(f"spkstream_room_{suffix}", description, labels=["room"])
            for name, room in rooms.items():
                family.add_metric([name], get_value(room))
            yield family
        snapshot = self.context.enrolments.snapshot
        has_model = snapshot.backend_set.network is not None
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT_BYTES
        people_count = len(snapshot.recogniser.names)
        yield GaugeMetricFamily("spkstream_people", "People enrolled.", people_count)
        yield GaugeMetricFamily("spkstream_model_loaded", "1 with a speaker model.", has_model)
        yield GaugeMetricFamily("spkstream_peak_memory_bytes", "Peak resident memory.", peak_bytes)
        yield CounterMetricFamily("process_cpu_seconds", "CPU time used.", time.process_time())
