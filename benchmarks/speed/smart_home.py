"""The delay that the Wyoming proxy adds to a command, and the delay from audio to MQTT.

The speech-to-text server answers at once, which is the worst case: a real one's work hides the
proxy's. Everything runs on loopback, in real time.
"""

import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from harness.audio import (
    ENROLMENT_RECORDING,
    MEMBERS,
    TEST_RECORDING,
    encode_pcm,
    make_white_noise,
    read_corpus_audio,
)
from harness.devices import PACKET_S, Assistant, SpeechToText, split_packets
from harness.installation import Installation
from harness.servers import Mosquitto, Watcher
from harness.waiting import reserve_port
from spkstream.audio.framing import SAMPLE_RATE, FloatArray

COMMANDS = {"short": (1.2, 3), "long": (4.0, 2)}  # seconds of speech, and how many
CLOSING_PAUSE_S = 0.7  # by default, Home Assistant ends a command after this much quiet
NODE = "spkstream/bench"


def pace_packets(audio: FloatArray) -> Iterator[FloatArray]:
    start_s = time.monotonic()
    for number, packet in enumerate(split_packets(audio), 1):
        time.sleep(max(0, start_s + number * PACKET_S - time.monotonic()))
        yield packet


def append_closing_pause(speech: FloatArray, pause_s: float = CLOSING_PAUSE_S) -> FloatArray:
    audio = np.pad(speech, (SAMPLE_RATE // 5, round(pause_s * SAMPLE_RATE)))
    return audio + make_white_noise(len(audio) / SAMPLE_RATE)


def measure_transcript_delay_s(port: int, chunks: Iterator[FloatArray]) -> float:
    with Assistant(port) as assistant:
        assistant.begin()
        assistant.stream(chunks)
        start_s = time.monotonic()
        assistant.finish()
        return time.monotonic() - start_s


def measure_mqtt_delays_s(watcher: Watcher, port: int, audio: FloatArray) -> list[float]:
    """For each change of the room's state, from the end of the last whole block of audio."""
    state, seen_count, send_times_s = f"{NODE}/rooms/hall/state", len(watcher.seen), []
    block = SAMPLE_RATE // 10
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for start in range(0, len(audio) - block, block):
            time.sleep(block / SAMPLE_RATE)
            send_times_s.append(time.monotonic())
            sender.sendto(encode_pcm(audio[start : start + block]), ("127.0.0.1", port))
    watcher.wait_for(f"{NODE}/rooms/hall/turn")
    arrivals = [
        message.timestamp for message in watcher.seen[seen_count:] if message.topic == state
    ]
    return [
        arrival_s - max(sent for sent in send_times_s if sent < arrival_s)
        for arrival_s in arrivals[1:]
    ]


def measure_figures(corpus: Path, model: Path) -> dict[str, float]:
    figures, proxy_port, udp_port = {}, reserve_port(), reserve_port()
    with (
        tempfile.TemporaryDirectory() as directory,
        Installation(Path(directory), model.resolve()) as installation,
        Mosquitto(installation.directory) as broker,
        Watcher(broker) as watcher,
        SpeechToText() as server,
    ):
        installation.enrol(
            {
                name: read_corpus_audio(corpus, reader, ENROLMENT_RECORDING, 20)
                for name, reader in MEMBERS.items()
            }
        )
        installation.write_config(
            f'instance = "bench"\nweb.listen = false\nrooms.hall.input = "udp://:{udp_port}"\n'
            f'rooms.kitchen.proxy = ":{proxy_port}"\n{broker.section}'
            f'[wyoming]\nupstream = "127.0.0.1:{server.port}"\nwait_s = 60\n'
        )
        daemon = installation.start_daemon()
        speech = read_corpus_audio(corpus, MEMBERS["Ada"], TEST_RECORDING, 15)
        watcher.wait_for(f"{NODE}/status", "online")
        delays_s = measure_mqtt_delays_s(
            watcher, udp_port, append_closing_pause(speech[: 5 * SAMPLE_RATE // 2], 1.5)
        )
        figures["audio to MQTT state, ms"] = 1e3 * median(delays_s)
        direct_s = measure_transcript_delay_s(server.port, pace_packets(make_white_noise(0.2)))
        for label, (duration_s, count) in COMMANDS.items():
            sample_count, delays_s = round(duration_s * SAMPLE_RATE), []
            for part in speech[: count * sample_count].reshape(count, sample_count):
                delays_s.append(
                    measure_transcript_delay_s(proxy_port, pace_packets(append_closing_pause(part)))
                )
                if daemon.wait_for("command").posteriors["Ada"] < 0.5:
                    raise RuntimeError(
                        "A command was not identified as Ada, so its delay is invalid."
                    )
            added_ms = 1e3 * (median(delays_s) - direct_s)
            figures[f"proxy's added delay, {label} command ({duration_s:g} s), ms"] = added_ms
    return figures
