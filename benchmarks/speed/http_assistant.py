"""The delay that the HTTP routes add to a 3 s command, with the speaker model, on loopback."""

import tempfile
from functools import partial
from pathlib import Path

from openai import OpenAI

from benchmarks.speed.timing import Figures, measure_wall_s
from harness.audio import (
    ENROLMENT_RECORDING,
    MEMBERS,
    TEST_RECORDING,
    encode_wav,
    read_corpus_audio,
)
from harness.installation import Installation
from harness.transcription_server import run_transcription_server
from harness.web_client import WebClient
from spkstream import load_recogniser, read_audio
from spkstream.voices.identification import identify_chunks

COMMAND_S = 3
REPEAT_COUNT = 15
SERVER_DELAYS_S = 0.0, 0.1, 0.3


def measure_figures(corpus: Path, model: Path) -> Figures:
    command = encode_wav(read_corpus_audio(corpus, MEMBERS["Ada"], TEST_RECORDING, COMMAND_S))
    with (
        tempfile.TemporaryDirectory() as directory,
        Installation(Path(directory), model) as installation,
        run_transcription_server() as server,
    ):
        installation.enrol(
            {
                name: read_corpus_audio(corpus, reader, ENROLMENT_RECORDING, 10)
                for name, reader in MEMBERS.items()
            }
        )
        server_url = f"http://127.0.0.1:{server.server_port}/v1"
        client = WebClient(installation, f'transcription_url = "{server_url}"')
        recogniser = load_recogniser(installation.home.path, model=model)
        in_process_s = measure_wall_s(
            partial(identify_chunks, recogniser, [read_audio(command)], "The command"), REPEAT_COUNT
        )
        over_http_s = measure_wall_s(
            lambda: client.send_request("POST", "/api/identify", command).result, REPEAT_COUNT
        )
        figures = {
            "identifying a 3 s command in process, ms": 1000 * in_process_s,
            "POST /api/identify, in all, ms": 1000 * over_http_s,
        }
        for server.delay_s in SERVER_DELAYS_S:
            direct_s = _measure_transcription_s(server_url, "unused", command)
            proxied_s = _measure_transcription_s(f"{client.url}v1", client.token, command)
            label = f"added to a transcription that takes {1000 * server.delay_s:.0f} ms, ms"
            figures[label] = 1000 * (proxied_s - direct_s)
        return figures


def _measure_transcription_s(base_url: str, api_key: str, command: bytes) -> float:
    with OpenAI(base_url=base_url, api_key=api_key, max_retries=0) as api:
        file = "command.wav", command
        transcribe = partial(api.audio.transcriptions.create, model="whisper-1", file=file)
        return measure_wall_s(transcribe, REPEAT_COUNT)
