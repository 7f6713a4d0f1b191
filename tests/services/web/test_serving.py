"""Where the page listens, and what it costs."""

import asyncio
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tracemalloc
from contextlib import closing, suppress
from http.client import HTTPSConnection

import pytest

from harness.waiting import TIMEOUT_S, reserve_port
from harness.web_client import WebClient
from spkstream.daemon.options import RunOptions
from spkstream.errors import SpkstreamError
from spkstream.server.application import Application
from spkstream.services.web import limits, link, listener, service

# The real default comes and goes with the daemons of other tests.
WITH_ANOTHER_DEFAULT = """
from spkstream.cli import main
from spkstream.config.web import WebSettings
WebSettings.model_fields["listen"].default = {!r}
WebSettings.model_rebuild(force=True)
main()
"""


def test_a_default_daemon_listens_though_the_port_is_taken(installation):
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        taken = f"127.0.0.1:{other_server.getsockname()[1]}"
        installation.command = sys.executable, "-c", WITH_ANOTHER_DEFAULT.format(taken)
        daemon = installation.start_daemon("--input", "-")
    assert daemon.messages[0].state == "listening"
    assert taken in daemon.log
    assert "The daemon runs without it" in daemon.log
    with pytest.raises(SpkstreamError, match="already in use"):
        installation.send_request("page_links")


def test_beyond_loopback_everything_needs_the_token_and_a_reload_keeps_the_port(installation):
    client = WebClient(installation, host="0.0.0.0")
    for path in ("/api/status", "/api/people", "/api/live", "/health", "/metrics"):
        assert client.send_request("GET", path, token=None).status == 401
    assert client.send_request("GET", "/", token=None).status == 200

    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    certificate, key = (
        installation.directory / "certificate.pem",
        installation.directory / "key.pem",
    )
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = f'certificate_file = "{certificate}"\nkey_file = "{key}"'
    installation.write_config(installation.config_path.read_text() + tls)
    boot = client.daemon.messages[0].boot
    client.daemon.process.send_signal(signal.SIGHUP)
    client.daemon.wait_for("status", lambda status: status.boot != boot)
    assert installation.send_request("page_links")["links"][0] == client.link.replace(
        "http", "https", 1
    )
    tls_context = ssl.create_default_context(cafile=certificate)
    with closing(HTTPSConnection("127.0.0.1", client.port, context=tls_context)) as connection:
        connection.request(
            "GET", "/api/people", headers={"Authorization": f"Bearer {client.token}"}
        )
        assert connection.getresponse().read() == b'{"result": []}'
    with pytest.raises(ConnectionError):
        client.get("people")
    client.daemon.stop()


@pytest.mark.parametrize(
    ("web", "cause"),
    [
        ({"listen": 8599}, "an address and a port"),
        ({"listen": "false"}, "an address and a port"),
        ({"listen": "127.0.0.1:99999"}, "an address and a port"),
        ({"hosts": ["https://voices.example"]}, "names alone"),
        ({"trusted_proxy": "supervisor"}, "trusted_proxy"),
        ({"trusted_users_file": "users"}, "needs a trusted_proxy"),
        ({"transcription_url": "tcp://127.0.0.1:10300"}, "http://"),
        ({"transcription_url": "http://me:secret@127.0.0.1"}, "transcription_key_file"),
        ({"transcription_key_file": "key"}, "needs a transcription_url"),
        ({"key_file": "key.pem"}, "needs a certificate_file"),
        ({"certificate_file": "lost.pem"}, "lost.pem.*No such file"),
        ({"certificate_file": __file__}, "must be PEM"),
    ],
)
def test_a_wrong_setting_is_named(installation, web, cause):
    with pytest.raises(SpkstreamError, match=cause):
        listener.create_tls_context(installation.build_config(web=web).web)


def test_a_page_that_stops_reading_costs_bounded_memory_and_is_disconnected(
    installation, monkeypatch
):
    port = reserve_port()
    daemon = Application(
        installation.build_config(web={"listen": f"127.0.0.1:{port}"}), RunOptions()
    )
    room, token = daemon.rooms["home"], link.ensure_token(installation.home)
    room.presence.mark_heard("long " * 200)

    async def publish_messages(count):
        for _ in range(count // 100):
            for _ in range(100):
                room.publish_presence()
            # As a room does. It would hang if the page applied backpressure.
            await daemon.bus.wait_for_consumers()
            await asyncio.sleep(0)

    async def stall_reader():
        async with (
            service.serve(daemon.context, link.PageLinks(installation.home)),
            asyncio.timeout(TIMEOUT_S),
        ):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            request = f"GET /api/live HTTP/1.1\nHost: localhost\nAuthorization: Bearer {token}\n\n"
            writer.write(request.replace("\n", "\r\n").encode())
            assert b"200" in await reader.readline()
            await publish_messages(15_000)  # more than the system's buffers hold
            tracemalloc.start()
            await publish_messages(5_000)
            grown_bytes, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            # The queue, and a batch as text, bytes and buffer, come to 1 MB; all would take 5 MB.
            assert grown_bytes < 1_500_000
            await asyncio.sleep(limits.IDLE_TIMEOUT_S)
            with suppress(ConnectionError):
                await reader.read()  # returns only if the daemon has disconnected
            writer.close()

    monkeypatch.setattr(limits, "IDLE_TIMEOUT_S", 1.5)
    try:
        asyncio.run(stall_reader())
    finally:
        daemon.close()
