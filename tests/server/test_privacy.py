"""A daemon with every output turned on, under strace."""

import re
import shutil

import numpy as np
import pytest

from harness.audio import encode_pcm, make_conversation, read_demo_voice
from harness.devices import Assistant, SpeechToText
from harness.servers import Mosquitto, Watcher
from harness.waiting import reserve_port, wait_until
from harness.web_client import WebClient
from spkstream.audio.framing import SAMPLE_RATE
from tests.support.tracing import Trace, build_strace_command

CONTAINERS = b"fLaC", b"RIFF", b"OggS"
MESSAGE_BYTES_PER_S = 8000  # a quarter of the audio's, so that no other form of it passes unseen
ALLOWED_FILES = (
    r"lock|daemon\.lock|history\.sqlite(-journal)?|(|(voices|cache|adaptation)/\w+/)\.partial-\w+"
)


def contains_audio(data, audio):
    """Whether it has any 1 ms of the speech, as integers or floats, or the start of a file."""
    samples = np.frombuffer(encode_pcm(audio), "<i2")
    windows = [
        x for start in range(0, len(samples), 400) if (x := samples[start : start + 16]).std() > 200
    ]
    probes = [form.tobytes() for x in windows for form in (x, x / np.float32(32768))]
    return any(probe in data for probe in (*probes, *CONTAINERS))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.skipif(not Mosquitto.installed(), reason="needs mosquitto")
def test_room_audio_leaves_the_process_only_where_the_user_asked(
    corpus_installation, corpus, microphone
):
    conversation, command = (
        make_conversation(corpus, "Ada", "guest", "Ben", turn_s=6),
        read_demo_voice("Ben", 2),
    )
    log, proxy_port = corpus_installation.directory / "trace", reserve_port()
    corpus_installation.command = *build_strace_command(log), *corpus_installation.command
    corpus_installation.env |= microphone.env | {
        "HOME": str(corpus_installation.directory),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    corpus_installation.env.pop("ORT_DISABLE_TELEMETRY", None)
    with (
        Mosquitto(corpus_installation.directory) as broker,
        Watcher(broker) as watcher,
        SpeechToText() as upstream,
    ):
        extra_config = (
            f'proxy = "127.0.0.1:{proxy_port}"\n[rooms.hall]\ninput = "mic"\n{broker.section}'
            f'[wyoming]\nupstream = "tcp://127.0.0.1:{upstream.port}"'
        )
        site = WebClient(corpus_installation, rooms=extra_config)
        daemon = site.daemon
        watcher.wait_for("spkstream/cottage/status", "online")
        daemon.wait_for("status", room="hall", state="listening")
        corpus_installation.send_request("collect_unknown", on=True)
        corpus_installation.send_request("set_history", on=True)
        with site.open("GET", "/api/live?why") as stream:
            assert stream.status == 200
            daemon.send_audio(conversation)
            daemon.wait_for("turn", speaker="Ben")
            assert site.get("why")["explanation"]
            microphone.play(command)
        with Assistant(proxy_port) as assistant:
            assistant.command(command)
        voices = wait_until(
            lambda: corpus_installation.send_request("unknown_voices")["voices"],
            "the unknown voice",
        )
        assert len(list(corpus_installation.home.path.rglob("*.flac"))) == 2
        (named,) = corpus_installation.send_request("name_unknown", id=voices[0]["id"], name="Cy")
        daemon.stop()
    trace, home = Trace(log, daemon.process.pid), f"{corpus_installation.home.path}/"
    written_by_target = {x: data for x, data in trace.written.items() if not x.startswith("pipe:")}
    audio_targets = {
        x
        for x, data in written_by_target.items()
        if contains_audio(data, np.concatenate([conversation, command]))
    }
    stored, forwarded = sorted(audio_targets)
    assert stored.startswith(f"{home}voices/{named['id']}/")
    assert forwarded.endswith(f":{upstream.port}]")
    assert not contains_audio(written_by_target[forwarded], conversation)
    for port in (broker.port, site.port, daemon.endpoint.rpartition(":")[2]):
        assert any(re.search(rf":{port}\b", target) for target in written_by_target)
    for target in written_by_target.keys() - audio_targets:
        if not target.startswith(f"{home}cache/{named['id']}/"):
            assert (
                len(written_by_target[target])
                < MESSAGE_BYTES_PER_S * len(conversation) / SAMPLE_RATE
            ), target
    allowed = (
        rf"{re.escape(home)}({ALLOWED_FILES})|/dev/(null|dsp\d*|shm/jack.*)|.*/pulse-\w+/cookie"
    )
    assert [path for path in trace.opened_to_write if not re.fullmatch(allowed, path)] == []
    assert {host for host, _ in trace.connected} == {"127.0.0.1"}
    assert {host for host, port in trace.bound if port} == {"127.0.0.1"}
