"""The wyoming library's client and server on either side of a real daemon."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wyoming.asr import Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStop
from wyoming.info import Describe, Info, SelectProgram

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    join_with_pauses,
    make_conversation,
    make_white_noise,
    read_corpus_audio,
)
from harness.devices import INFO, TEXT, Assistant, SpeechToText, split_packets
from harness.waiting import TIMEOUT_S, reserve_port, wait_until
from spkstream.config.wyoming import WyomingSettings
from spkstream.errors import SpkstreamError
from spkstream.services.wyoming.rewriting import add_speaker_prefix
from spkstream.services.wyoming.server import MAX_CONNECTIONS
from spkstream.services.wyoming.upstream import check_upstream

SENSOR_TOPIC = "spkstream/pi/rooms/kitchen/command"


class StreamingSpeechToText(SpeechToText):
    """Sends a `transcript-chunk` before the transcript, and then repeats the transcript."""

    async def handle(self, handler, event):
        if AudioStop.is_type(event.type):
            for reply in TranscriptChunk(TEXT), Transcript(TEXT):
                await handler.write_event(reply.event())
        return await super().handle(handler, event)


def write_config(installation, ports, upstream_port, wyoming_settings, room_settings=""):
    rooms = "".join(f'rooms.{room}.proxy = "127.0.0.1:{port}"\n' for room, port in ports.items())
    installation.write_config(
        f'instance = "pi"\nweb.listen = false\nzeromq.command_text = true\n{rooms}{room_settings}'
        f'[wyoming]\nupstream = "tcp://127.0.0.1:{upstream_port}"\n{wyoming_settings}'
    )


@pytest.fixture(scope="module")
def _proxy(module_installation, broker, _watcher):
    ports = {"kitchen": reserve_port(), "study": reserve_port()}
    with SpeechToText() as server:
        settings = f'allow = ["127.0.0.1"]\nwait_s = 60\nexpire_s = 2\n{broker.section}'
        write_config(module_installation, ports, server.port, settings)
        daemon = module_installation.start_daemon()
        _watcher.wait_for("spkstream/pi/status", "online")
        yield SimpleNamespace(
            installation=module_installation, daemon=daemon, server=server, **ports
        )


@pytest.fixture
def proxy(_proxy, watcher):
    """A shared daemon, with every message of earlier tests consumed."""
    with Assistant(_proxy.kitchen) as assistant:
        assistant.begin()
        assistant.finish()
    # An empty command in the kitchen marks the end of the earlier messages.
    command_id = _proxy.installation.send_request("commands")[-1]["command_id"]
    watcher.wait_for(SENSOR_TOPIC, command_id=command_id)
    _proxy.daemon.wait_for("command", command_id=command_id)
    _proxy.server.events.clear()
    return _proxy


@pytest.fixture(scope="module")
def speech(corpus):
    return {name: make_conversation(corpus, name, turn_s=3, pause_s=0.4) for name in READERS}


def send_command(port, audio):
    """Returns the transcript."""
    with Assistant(port) as assistant:
        return assistant.command(audio)


def test_the_program_name_shows_the_room_and_can_be_selected(proxy):
    with Assistant(proxy.kitchen) as assistant:
        assistant.send(SelectProgram("stt (kitchen)"))
        assistant.send(Describe())
        info = Info.from_event(assistant.receive())
    assert info == replace(INFO, asr=[replace(INFO.asr[0], name="stt (kitchen)")])
    assert proxy.server.events[0] == SelectProgram("stt").event()
    upstream = f"127.0.0.1:{proxy.server.port}"
    assert asyncio.run(check_upstream(WyomingSettings(upstream=upstream))) == upstream


def test_audio_is_forwarded_unchanged_and_the_name_precedes_the_transcript(proxy, speech, watcher):
    with Assistant(proxy.kitchen) as assistant:
        assert assistant.command(speech["Ada"]) == TEXT
        watcher.publish("transcript", "returned")
    assert proxy.server.events == assistant.sent
    command_id = watcher.wait_for(SENSOR_TOPIC, speaker="Ada", kind="person")["command_id"]
    watcher.wait_for("transcript", "returned")
    proxy.daemon.wait_for(
        "command", room="kitchen", speaker="Ada", text=TEXT, command_id=command_id
    )


def test_a_name_expires_and_is_never_retained(proxy, speech, watcher, broker):
    send_command(proxy.kitchen, speech["Ben"])
    assert "Ben" not in broker.retained()[SENSOR_TOPIC]
    watcher.wait_for(SENSOR_TOPIC, speaker="Ben")
    watcher.wait_for(SENSOR_TOPIC, speaker="none")


def test_a_command_never_inherits_the_previous_name(proxy, speech, watcher):
    for audio, expected_kind in (speech["guest"], "guest"), (make_white_noise(1), "unsure"):
        send_command(proxy.kitchen, speech["Ada"])
        watcher.wait_for(SENSOR_TOPIC, speaker="Ada")
        proxy.daemon.wait_for("command", speaker="Ada")
        assert send_command(proxy.kitchen, audio) == TEXT
        reset = watcher.wait_for(SENSOR_TOPIC)
        assert (reset["speaker"], reset["person_key"], reset["command_id"]) == ("none", None, None)
        command_id = proxy.daemon.wait_for("command").command_id
        assert watcher.wait_for(SENSOR_TOPIC, command_id=command_id)["kind"] == expected_kind


@pytest.mark.parametrize(
    ("room", "expected"), [("kitchen", [None, None]), ("study", ["Ben", "Ada"])]
)
def test_overlapping_commands_have_no_name_unless_their_ports_differ(proxy, speech, room, expected):
    with Assistant(proxy.kitchen) as first:
        first.begin()
        first.stream(split_packets(speech["Ada"]))
        wait_until(lambda: len(proxy.server.events) == len(first.sent))
        assert send_command(getattr(proxy, room), speech["Ben"]) == first.finish() == TEXT
    assert [proxy.daemon.wait_for("command").speaker for _ in expected] == expected


def test_a_muted_room_forwards_the_command_and_publishes_no_name_or_text(
    proxy, speech, module_installation
):
    module_installation.send_request("mute", room="study")
    try:
        assert send_command(proxy.study, speech["Ada"]) == TEXT
    finally:
        module_installation.send_request("mute", room="study", muted=False)
    message = proxy.daemon.wait_for("command")
    assert (message.speaker, message.text) == (None, "")


def test_audio_that_cannot_be_decoded_is_still_forwarded(proxy):
    with Assistant(proxy.kitchen) as assistant:
        assistant.send(AudioChunk(0, 7, 1, b"odd"))
        assert assistant.finish() == TEXT
    assert proxy.daemon.wait_for("command").speaker is None


def test_a_server_may_answer_before_the_audio_ends(proxy, monkeypatch):
    monkeypatch.setattr(proxy.server, "answers_early", True)
    with Assistant(proxy.kitchen) as assistant:
        assistant.begin()
        assistant.stream([make_white_noise(0.5)])
        assert Transcript.from_event(assistant.receive()).text == TEXT
    assert proxy.daemon.wait_for("command").text == TEXT


def test_unlisted_senders_oversized_events_and_excess_connections_are_refused(proxy):
    with Assistant(proxy.study, sender="127.0.0.2") as unlisted:
        assert unlisted.receive() is None
    assert "Refused 127.0.0.2" in proxy.daemon.log
    with Assistant(proxy.study) as assistant:
        assistant.file.write(b'{"type": "audio-chunk", "payload_length": 9000000000}\n')
        assistant.file.flush()
        assert "4 MB" in assistant.receive().data["text"]
    with ExitStack() as stack:
        clients = [stack.enter_context(Assistant(proxy.study)) for _ in range(MAX_CONNECTIONS + 1)]
        assert "connections at once" in clients[-1].receive().data["text"]
        for client in clients[:-1]:  # until each is released, so that later tests can connect
            client.send(AudioStop())
            while client.receive():
                pass


def test_a_person_enrols_by_speaking_to_a_satellite(corpus_installation, speech, corpus):
    recording = read_corpus_audio(corpus, READERS["guest"], ENROLMENT_RECORDING, 15)
    port, progress = reserve_port(), []
    with SpeechToText() as server, ThreadPoolExecutor() as pool:
        write_config(corpus_installation, {"hall": port}, server.port, "wait_s = 60")
        daemon = corpus_installation.start_daemon()
        enrolment = pool.submit(
            corpus_installation.send_request,
            "enrol_in_room",
            progress.append,
            name="Cy",
            room="hall",
            speech_s=8,
        )
        wait_until(lambda: progress, "the recording to begin")
        for part in recording.reshape(3, -1):
            assert send_command(port, join_with_pauses(part, pause_s=0.3)) == TEXT
        assert enrolment.result(TIMEOUT_S)[0]["name"] == "Cy"
        send_command(port, speech["guest"])
        daemon.wait_for("command", speaker="Cy")


def test_no_text_of_a_dropped_command_reaches_the_client(corpus_installation, speech, corpus):
    def list_texts(port, speaker):
        with Assistant(port) as assistant:
            assistant.begin()
            assistant.stream(split_packets(speech[speaker]))
            assistant.send(AudioStop())
            return [event.data["text"] for event in iter(assistant.receive, None)]

    television = read_corpus_audio(corpus, READERS["guest"], ENROLMENT_RECORDING, 20)
    corpus_installation.enrol({"TV": television}, ignored=True)
    ports = {"hall": reserve_port(), "study": reserve_port()}
    study_policy = 'rooms.study.drop_commands = []\nrooms.study.drop_people = ["Ben"]\n'
    with StreamingSpeechToText() as server:
        write_config(corpus_installation, ports, server.port, "wait_s = 60", study_policy)
        daemon = corpus_installation.start_daemon()
        corpus_installation.send_request("rename", name="Ben", new_name="Junior")
        for room, speaker, dropped in [
            ("hall", "guest", True),
            ("hall", "Ben", False),
            ("study", "guest", False),
            ("study", "Ben", True),
        ]:
            assert list_texts(ports[room], speaker) == (["", ""] if dropped else [TEXT] * 3)
            message = daemon.wait_for("command")
            assert (message.dropped, message.text) == (dropped, "" if dropped else TEXT)


def test_a_command_reaches_the_unknown_voices_the_history_and_corrections(
    corpus_installation, speech
):
    port, request = reserve_port(), corpus_installation.send_request
    with SpeechToText() as server:
        write_config(corpus_installation, {"hall": port}, server.port, "wait_s = 60")
        daemon = corpus_installation.start_daemon()
        request("set_history", on=True)
        request("collect_unknown", on=True)
        send_command(port, speech["guest"])
        daemon.wait_for("command", speaker="guest")
        wait_until(lambda: request("unknown_voices")["voices"], "an unknown voice")
        wait_until(lambda: request("history")["rows"], "a row of history")
        send_command(port, speech["Ada"])
        command = daemon.wait_for("command", speaker="Ada")
        wait_until(lambda: request("turns")[-1]["speaker"] == "Ada", "the command's turn")
        assert request("correct", name="guest", command_id=command.command_id)["adapted"]
        assert request("commands")[-1]["corrected_to"] == "guest"


def test_a_missing_upstream_is_reported_and_a_late_name_is_unknown(corpus_installation, speech):
    port, upstream_port = reserve_port(), reserve_port()
    settings = "name_prefix = true\nwait_s = {}"
    write_config(corpus_installation, {"hall": port}, upstream_port, settings.format(0))
    daemon = corpus_installation.start_daemon()
    with Assistant(port) as assistant:
        assert "Connection refused" in assistant.receive().data["text"]
    with pytest.raises(SpkstreamError, match="Connection refused"):
        asyncio.run(check_upstream(WyomingSettings(upstream=f"127.0.0.1:{upstream_port}")))
    with SpeechToText(upstream_port):
        with Assistant(port) as assistant:
            assistant.stream([join_with_pauses(*[speech["Ada"]] * 5)])
            assert assistant.finish() == f"[unknown] {TEXT}"
        assert daemon.wait_for("command").speaker is None
        daemon.stop()
        write_config(corpus_installation, {"hall": port}, upstream_port, settings.format(60))
        corpus_installation.start_daemon()
        assert send_command(port, speech["Ada"]) == f"[Ada] {TEXT}"


@given(st.text(min_size=1), st.text())
def test_a_name_cannot_close_the_prefix(name, text):
    assert add_speaker_prefix(text, name).index("]") == len(name) + 1
