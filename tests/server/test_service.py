"""Signals, reloading and sd_notify."""

import os
import resource
import signal
import socket
import time
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from harness.audio import encode_wav, join_with_pauses, read_demo_voice
from harness.processes import count_open_files, count_threads, read_memory_mb
from harness.waiting import TIMEOUT_S, reserve_port, wait_until
from spkstream.errors import SpkstreamError
from spkstream.protocol.control_wire import open_socket_address
from spkstream.server.supervisor import RELOADING_REASON
from spkstream.services.control import MAX_CONNECTIONS
from spkstream.voices.requests import EnrolmentRequest

ROOMS = '[rooms.hall]\ninput = "-"\n'


def test_a_reload_applies_a_valid_configuration_and_refuses_an_invalid_one(
    synthetic_installation, systemd
):
    def reload(toml):
        synthetic_installation.write_config(toml)
        daemon.process.send_signal(signal.SIGHUP)
        assert "MONOTONIC_USEC=" in systemd.wait_for("RELOADING=1")
        return systemd.wait_for("READY=1")

    def wait_for_turn(instance):
        daemon.wait_for("status", instance=instance, media_playing=True)
        daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 2)))
        return daemon.wait_for("turn", instance=instance)

    page = f'[web]\nlisten = "127.0.0.1:{reserve_port()}"'
    synthetic_installation.write_config(f'instance = "old"\n{ROOMS}{page}')
    daemon = synthetic_installation.start_daemon()
    systemd.wait_for("READY=1")
    synthetic_installation.send_request("set_media_playing")
    first = wait_for_turn("old")
    pid = daemon.process.pid
    resource_counts = count_open_files(pid), count_threads(pid)
    assert "did you mean instance" in reload(f'instanse = "typo"\n{ROOMS}{page}')
    assert wait_for_turn("old").boot == first.boot
    assert "stays" not in reload(f'instance = "new"\n{ROOMS}{page}')
    daemon.wait_for("status", reason=RELOADING_REASON)
    assert wait_for_turn("new").boot != first.boot
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = f'[web]\nlisten = "127.0.0.1:{other.getsockname()[1]}"'
        assert "The old configuration stays" in reload(f'instance = "newer"\n{ROOMS}{taken}')
    daemon.wait_for("status", instance="new", reason=RELOADING_REASON)
    daemon.wait_for("status", instance="new", state="listening")
    wait_for_turn("new")
    wait_until(
        lambda: (
            count_open_files(pid) <= resource_counts[0]
            and count_threads(pid) <= resource_counts[1] + 1
        ),
        "no leak",
    )
    assert resource.prlimit(pid, resource.RLIMIT_CORE) == (0, 0)
    daemon.stop()
    systemd.wait_for("STOPPING=1")


def test_closing_the_terminal_stops_the_daemon(installation):
    controller, terminal = os.openpty()
    flags = "--input", "-", "--publish", "inproc://none"
    with installation.popen("run", *flags, stdin=-1, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        wait_until(installation.home.control_socket.exists, "the start")
        os.close(controller)
        process.send_signal(signal.SIGHUP)  # as the shell does
        process.wait(TIMEOUT_S)
    assert not installation.home.control_socket.exists()


def test_a_stop_while_the_model_learns_a_voice_is_clean(corpus_installation):
    def stop_during_enrolment(progress):
        if progress.text.startswith("Learning"):
            time.sleep(0.2)
            daemon.stop()

    daemon, recording = (
        corpus_installation.start_daemon("--input", "-"),
        encode_wav(read_demo_voice("Ben", 20)),
    )
    with suppress(SpkstreamError):  # it may be gone before it answers
        corpus_installation.send_request(
            "enrol",
            stop_during_enrolment,
            enrolments=[EnrolmentRequest("Cy", [("it", recording)])],
            confirmed=True,
        )
    assert daemon.process.returncode == 0
    assert [person["name"] for person in corpus_installation.create_actions().list_people()] == [
        "Ada",
        "Ben",
        "Cy",
    ]


def test_enrolments_leave_little_memory_behind(corpus_installation):
    daemon, recording = (
        corpus_installation.start_daemon("--input", "-"),
        encode_wav(read_demo_voice("Ben", 4)),
    )
    read_anonymous_mb = partial(read_memory_mb, daemon.process.pid, "Anonymous")
    before_mb = read_anonymous_mb()
    for _ in range(4):
        corpus_installation.send_request(
            "enrol", enrolments=[EnrolmentRequest("Cy", [("it", recording)])], confirmed=True
        )
        corpus_installation.send_request("remove", name="Cy")
    # The speaker model keeps about 6 MB of working memory, and the daemon about 4 MB.
    wait_until(lambda: read_anonymous_mb() < before_mb + 25, "the memory to be released")


def test_excess_connections_and_malformed_requests_are_rejected(installation):
    daemon = installation.start_daemon("--input", "-")
    with ExitStack() as stack, open_socket_address(installation.home.control_socket) as address:
        clients = [
            stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(MAX_CONNECTIONS)
        ]
        for client in clients:
            client.connect(address)
        with pytest.raises(SpkstreamError, match=f"{MAX_CONNECTIONS} commands are running"):
            installation.send_request("import_voices", content=bytes(1 << 20))
        for client, (request, cause) in zip(
            clients,
            [
                (b"\xff\xff\xff\xff", b"over 1 GB"),
                (b"\0\0\0\1\xc1", b"not a spkstream request"),
                (b"\0\0\x10\0" + b"\x91" * 4096, b"not a spkstream request"),
                (b"\0\0\0\3\x81\x90\1", b"not a spkstream request"),
            ],
            strict=False,
        ):
            client.sendall(request)
            assert cause in client.recv(1000)
    daemon.wait_for("status")
    assert installation.send_request("people") == []
    daemon.stop()
