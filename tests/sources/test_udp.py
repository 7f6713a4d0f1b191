import asyncio
import socket
import threading
import time
from contextlib import closing, contextmanager
from itertools import count

from harness.audio import encode_pcm, read_demo_voice
from harness.waiting import TIMEOUT_S, reserve_port
from spkstream.sources import udp

PACKET_S = 0.02


@contextmanager
def send_speech(port, sample_rate):
    """Send a loop of one demo voice in real time."""
    data, stopped = encode_pcm(read_demo_voice("Ada", 6), sample_rate), threading.Event()
    packet_bytes = 2 * round(PACKET_S * sample_rate)

    def send_packets():
        started_at = time.monotonic()
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for index in count():
                if stopped.wait(started_at + index * PACKET_S - time.monotonic()):
                    return
                offset = index * packet_bytes % len(data)
                sender.sendto(data[offset : offset + packet_bytes], ("127.0.0.1", port))

    threading.Thread(target=send_packets, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def test_a_wrong_rate_is_reported_with_the_rate_to_set_and_no_guest_is_claimed(
    synthetic_installation,
):
    ports = {8_000: reserve_port(), 22_050: reserve_port()}
    synthetic_installation.write_config(
        "".join(
            f'[rooms.r{rate}]\ninput = "udp://127.0.0.1:{port}"\n' for rate, port in ports.items()
        )
    )
    daemon = synthetic_installation.start_daemon()
    with send_speech(ports[8_000], 8_000), send_speech(ports[22_050], 22_050):
        for rate in ports:
            daemon.wait_for(
                "status",
                lambda status, rate=rate: f"Set rate = {rate} " in (status.reason or ""),
                room=f"r{rate}",
                state="no-audio",
            )
        assert {message.type for message in daemon.messages} <= {"status", "presence"}
    with send_speech(ports[8_000], 16_000):
        daemon.wait_for("status", room="r8000", state="listening")


def test_a_burst_arrives_whole_and_in_order_in_bounded_parts(monkeypatch):
    monkeypatch.setattr(udp, "MAX_DATAGRAMS_PER_POLL", 4)

    async def receive_parts(receiver, sender):
        with closing(udp._DatagramReader(receiver)) as reader:
            parts = [await reader.receive(0.01)]
            for number in range(10):
                sender.sendto(bytes([number]), receiver.getsockname())
            return parts + [await reader.receive(TIMEOUT_S) for _ in range(3)]

    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        receiver.bind(("127.0.0.1", 0))
        receiver.setblocking(False)
        parts = asyncio.run(receive_parts(receiver, sender))
    numbers = [[data[0] for data, _ in part] for part in parts]
    assert numbers == [[], [0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
