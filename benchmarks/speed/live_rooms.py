"""Streams rooms to a daemon over UDP in real time, and measures the delay of each message."""

import math
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import NamedTuple

from harness.audio import encode_pcm
from harness.installation import Installation
from harness.waiting import wait_until
from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE, FloatArray
from spkstream.protocol.client import Subscriber

BLOCK_S = BLOCK_SAMPLES / SAMPLE_RATE
PHASE_COUNT = 10  # real microphones are not synchronised
SETTLE_S = 0.5


class StreamResult(NamedTuple):
    delays_ms: list[float]
    """From the sending of the sample at each posterior's or turn's `t` to its receipt."""
    lost_s: float
    degradation_level: int
    """The highest level that any room reached."""


def _reserve_udp_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(count)]
        for udp_socket in sockets:
            udp_socket.bind(("127.0.0.1", 0))
        return [udp_socket.getsockname()[1] for udp_socket in sockets]


class LiveRooms:
    def __init__(self, installation: Installation, count: int) -> None:
        self._installation, self._ports = installation, _reserve_udp_ports(count)
        rooms = (f'[rooms.{n}]\ninput = "udp://127.0.0.1:{x}"\n' for n, x in enumerate(self._ports))
        installation.write_config("".join(rooms))
        self.daemon = installation.start_daemon()
        self._send_times_s: list[list[float]] = [[] for _ in self._ports]
        time.sleep(SETTLE_S)

    def stream_audio(self, audio: Sequence[FloatArray]) -> StreamResult:
        """`audio` has one array of equal length for each room. Calls must follow without a gap."""
        delays_ms, degradation_level = [], 0
        with (
            Subscriber(self.daemon.endpoint, types=["posterior", "turn", "status"]) as subscriber,
            ThreadPoolExecutor(1) as pool,
        ):
            sending = pool.submit(self._send_streams, list(map(encode_pcm, audio)))
            end_time_s = math.inf
            while time.monotonic() < end_time_s + SETTLE_S:
                if sending.done():
                    end_time_s = min(end_time_s, time.monotonic())
                with suppress(TimeoutError):
                    message = subscriber.receive(BLOCK_S)
                    if message.type == "status":
                        degradation_level = max(degradation_level, message.economy)
                    else:
                        send_time_s = self._send_times_s[int(message.room)][
                            round(message.t / BLOCK_S) - 1
                        ]
                        delays_ms.append(1e3 * (time.monotonic() - send_time_s))
            sending.result()
        wait_until(self._is_drained)  # a block that is being processed is in no status field
        received_s = sum(
            x["t"] + x["lag_s"] - x["dropped_s"] for x in self._installation.send_request("status")
        )
        return StreamResult(
            delays_ms,
            round(sum(map(len, self._send_times_s)) * BLOCK_S - received_s, 1),
            degradation_level,
        )

    def _is_drained(self) -> bool:
        """Whether no room's clock has advanced for one block."""
        before = [x["t"] for x in self._installation.send_request("status")]
        time.sleep(BLOCK_S)
        return before == [x["t"] for x in self._installation.send_request("status")]

    def _send_streams(self, streams: Sequence[bytes]) -> None:
        block_bytes, start_s = 2 * BLOCK_SAMPLES, time.monotonic()
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for tick in range(len(streams[0]) // block_bytes * PHASE_COUNT):
                block, phase = divmod(tick, PHASE_COUNT)
                for room in range(phase, len(streams), PHASE_COUNT):
                    time.sleep(max(0, start_s + tick * BLOCK_S / PHASE_COUNT - time.monotonic()))
                    self._send_times_s[room].append(time.monotonic())
                    data = streams[room][block * block_bytes : (block + 1) * block_bytes]
                    sender.sendto(data, ("127.0.0.1", self._ports[room]))
