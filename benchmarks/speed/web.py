"""The HTTP API of a real daemon with the speaker model, as a caller on loopback sees it."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed.timing import measure_wall_s
from harness.audio import (
    ENROLMENT_RECORDING,
    MEMBERS,
    READERS,
    encode_wav,
    make_conversation,
    read_corpus_audio,
)
from harness.installation import Installation
from harness.web_client import WebClient, iter_events
from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE

CALL_COUNT = 50
SMALL_S, LARGE_S = 10, 290


def measure_figures(corpus: Path, model: Path) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as directory,
        Installation(Path(directory), model) as installation,
    ):
        installation.enrol(
            {
                name: read_corpus_audio(corpus, reader, ENROLMENT_RECORDING, 10)
                for name, reader in MEMBERS.items()
            }
        )
        client = WebClient(installation)
        figures = {}
        for path in ("status", "people"):
            figures[f"GET /api/{path}, ms"] = _measure_ms(partial(client.get, path), CALL_COUNT)
        figures["POST /api/media, ms"] = _measure_ms(
            lambda: client.post("media", playing=False), CALL_COUNT
        )
        delays_ms = list(_iter_delays_ms(client, make_conversation(corpus, "Ada")))
        figures["live stream, from publishing to the reader, ms"] = median(delays_ms)
        figures["GET /api/why, ms"] = _measure_ms(lambda: client.get("why"))

        speech = read_corpus_audio(corpus, READERS["guest"], ENROLMENT_RECORDING, SMALL_S)
        for duration_s in (SMALL_S, LARGE_S):
            body = encode_wav(np.resize(speech, duration_s * SAMPLE_RATE), 48_000)
            label = f"upload of {duration_s} s ({len(body) / 1e6:.0f} MB), until enrolled, s"
            figures[label] = measure_wall_s(partial(_enrol_upload, client, duration_s, body))
        return figures


def _enrol_upload(client: WebClient, name: object, body: bytes) -> object:
    return client.send_request("POST", f"/api/enrol?name={name}&confirmed=true", body).result


def _measure_ms(function: Callable[[], object], repeat_count: int = 1) -> float:
    return 1000 * measure_wall_s(function, repeat_count)


def _iter_delays_ms(client: WebClient, audio: np.ndarray) -> Iterator[float]:
    """Send `audio` in real time, and yield the delay of each event up to the first turn."""

    def send_blocks() -> None:
        for block in np.array_split(audio, len(audio) // BLOCK_SAMPLES):
            client.daemon.send_audio(block)
            time.sleep(len(block) / SAMPLE_RATE)

    with (
        client.open("GET", "/api/live?types=posterior,turn") as stream,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(send_blocks)
        for event in iter_events(stream):
            yield 1000 * (time.time() - event["time"])
            if event["type"] == "turn":
                return
