"""The routes for voice assistants, with the `openai` client. Ada is a member; Ben is ignored."""

import json
import os
import re
import subprocess
from pathlib import Path

import openai
import pytest

from harness.audio import (
    encode_wav,
    join_with_pauses,
    make_white_noise,
    read_demo_voice,
    write_wav,
)
from harness.transcription_server import (
    SUBTITLES,
    TRANSCRIPT,
    run_transcription_server,
)
from harness.waiting import TIMEOUT_S, reserve_port
from harness.web_client import WebClient, iter_events
from spkstream.services.web import limits

DOCS = (Path(__file__).parents[3] / "docs/smart-home/http.md").read_text()
UPSTREAM_KEY = "upstream-secret"
RUN_PIPECAT_PIPELINE = """
import asyncio, sys
from pipecat.frames.frames import (
    InputAudioRawFrame, VADUserStartedSpeakingFrame, VADUserStoppedSpeakingFrame
)
from pipecat.tests.utils import SleepFrame, run_test

audio = InputAudioRawFrame(sys.stdin.buffer.read()[44:], 16000, 1)
frames = [VADUserStartedSpeakingFrame(), audio, VADUserStoppedSpeakingFrame(), SleepFrame(1)]
for frame in asyncio.run(run_test(stt, frames_to_send=frames))[0]:
    if isinstance(frame, TranscriptionFrame):
        print(frame.user_id, frame.text, sep=": ")
"""


@pytest.fixture(scope="module")
def upstream():
    with run_transcription_server() as server:
        yield server


@pytest.fixture(scope="module")
def client(_synthetic_installation, upstream, tmp_path_factory):
    with _synthetic_installation.copy_to(tmp_path_factory.mktemp("assistants")) as installation:
        key_file = installation.directory / "key"
        key_file.write_text(f"{UPSTREAM_KEY}\n")
        web = (
            f'transcription_url = "http://127.0.0.1:{upstream.server_port}/v1"\n'
            f'transcription_key_file = "{key_file}"'
        )
        client = WebClient(installation, web)
        client.post("people/ignore", name="Ben")
        yield client
        client.daemon.stop()
        assert not re.search(f"{UPSTREAM_KEY}|{TRANSCRIPT}", client.daemon.log)


def encode_command(name):
    return encode_wav(join_with_pauses(read_demo_voice(name, 4), pause_s=0.5))


def transcribe(client, name="Ada", *, token=None, raw=False, **options):
    options = {"model": "whisper-1", "file": ("my command.wav", encode_command(name))} | options
    with openai.OpenAI(
        base_url=f"{client.url}v1", api_key=token or client.token, max_retries=0
    ) as api:
        transcriptions = api.audio.transcriptions
        if raw:
            return transcriptions.with_raw_response.create(**options)
        result = transcriptions.create(**options)
        return list(result) if options.get("stream") else result


def test_identify_gives_the_fields_of_the_command_line(client, tmp_path):
    path = write_wav(tmp_path / "ada.wav", join_with_pauses(read_demo_voice("Ada", 4)))
    (expected,) = client.installation.run_json("identify", path, "--start", 1.5)
    result = client.send_request("POST", "/api/identify?start=1.5", path.read_bytes()).result
    assert result == expected | {"file": None, "posteriors": pytest.approx(expected["posteriors"])}
    assert result["speaker"] == "Ada"


def test_the_request_reaches_the_server_unchanged_and_the_reply_gains_the_speaker(client, upstream):
    result = transcribe(client, prompt="Zoë\r\n", timestamp_granularities=["word"])
    assert (result.text, result.speaker, result.dropped) == (TRANSCRIPT, "Ada", False)
    expected_fields = {
        "model": b"whisper-1",
        "prompt": "Zoë\r\n".encode(),
        "timestamp_granularities[]": b"word",
        "file": encode_command("Ada"),
    }
    authorisation = f"Bearer {UPSTREAM_KEY}"
    assert upstream.requests[-1] == ("/v1/audio/transcriptions", authorisation, expected_fields)


def test_other_formats_carry_the_speaker(client):
    response = transcribe(client, raw=True, response_format="vtt")
    assert (response.parse(), response.headers["X-Spkstream-Speaker"]) == (SUBTITLES, "Ada")
    delta, done = transcribe(client, stream=True)
    assert (delta.delta, done.text, done.speaker) == (TRANSCRIPT, TRANSCRIPT, "Ada")


@pytest.mark.parametrize(
    "options",
    [{"response_format": name} for name in ("json", "verbose_json", "text", "vtt")]
    + [{"stream": True}],
    ids=str,
)
def test_an_ignored_voices_command_keeps_no_word_in_any_format(client, options):
    result = transcribe(client, "Ben", **options)
    assert TRANSCRIPT not in repr(result)
    if not isinstance(result, str):
        reply = result[-1] if options.get("stream") else result
        assert (reply.text, reply.speaker, reply.ignored, reply.dropped) == (
            "",
            "guest",
            True,
            True,
        )


def test_a_rooms_command_is_published_and_its_words_need_the_token(client):
    path = "/api/live?types=command"
    with client.open("GET", path) as trusted, client.open("GET", path, token=None) as local:
        transcribe(client, extra_query={"room": "kitchen"})
        with_token, without_token = next(iter_events(trusted)), next(iter_events(local))
    assert (with_token["speaker"], with_token["text"]) == ("Ada", TRANSCRIPT)
    assert without_token == with_token | {"text": ""}
    recent = client.send_request("GET", "/api/commands", token=None).result
    assert recent[-1]["command_id"] == with_token["command_id"]
    assert TRANSCRIPT not in json.dumps(recent)
    client.post("correct", name="guest", command_id=with_token["command_id"])
    assert client.get("commands")[-1]["corrected_to"] == "guest"
    client.post("correct/undo")


def test_without_an_identification_the_transcript_still_arrives(client):
    too_long = encode_wav(make_white_noise(limits.MAX_COMMAND_S + 1), 8_000, "PCM_U8")
    results = [transcribe(client, file=("a.wav", content)) for content in (b"not audio", too_long)]
    client.post("mute")
    results.append(transcribe(client, extra_query={"room": "kitchen"}))
    client.post("mute", muted=False)
    assert [(result.text, result.speaker) for result in results] == [(TRANSCRIPT, None)] * 3


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"token": "wrong"}, 401, "needs the token"),
        ({"extra_query": {"room": "attic"}}, 400, "no room 'attic'"),
        ({"model": "404"}, 404, "no such model"),
        ({"model": "401"}, 502, "transcription_key_file"),
        ({"model": "307"}, 502, "answered 307"),
        ({"model": "html"}, 502, "not a JSON object"),
    ],
    ids=str,
)
def test_an_error_has_openais_format_and_names_its_cause(client, options, status, cause):
    with pytest.raises(openai.APIStatusError) as raised:
        transcribe(client, **options)
    assert raised.value.status_code == status
    assert cause in raised.value.body["message"]


def test_an_upload_past_a_limit_is_refused(client):
    declared = {"Content-Length": str(limits.MAX_COMMAND_BYTES + 1)}
    for path in ("/api/identify", "/v1/audio/transcriptions"):
        reply = client.send_request("POST", path, None, declared)
        assert (reply.status, b"25 MB" in reply.body) == (413, True)
    too_long = encode_wav(make_white_noise(limits.MAX_UPLOAD_S + 1), 8_000, "PCM_U8")
    assert "5 minutes" in client.send_request("POST", "/api/identify", too_long).error


def test_a_server_that_is_down_is_named_and_so_is_an_empty_household(installation):
    client = WebClient(installation, f'transcription_url = "127.0.0.1:{reserve_port()}"')
    with pytest.raises(openai.InternalServerError, match=r"refused.*transcription_url"):
        transcribe(client)
    assert "Nobody is enrolled" in client.send_request("POST", "/api/identify", b"x").error


@pytest.mark.parametrize("library", ["openai", "pipecat"])
def test_the_documented_example_runs(client, library, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)
    (example,) = (block for block in blocks if f"from {library}" in block)
    example = example.replace("8599", str(client.port))
    python = client.installation.command[0]
    if library == "pipecat":
        if not (python := os.environ.get("SPKSTREAM_TEST_PIPECAT")):
            pytest.skip("set SPKSTREAM_TEST_PIPECAT to a Python that has pipecat-ai")
        example += RUN_PIPECAT_PIPELINE
    (tmp_path / "command.wav").write_bytes(encode_command("Ada"))
    process = subprocess.run(
        [python, "-c", example],
        input=encode_command("Ada"),
        env=os.environ | {"SPKSTREAM_TOKEN": client.token},
        cwd=tmp_path,
        capture_output=True,
        timeout=TIMEOUT_S,
    )
    assert process.stdout.decode() == f"Ada: {TRANSCRIPT}\n", process.stderr.decode()
