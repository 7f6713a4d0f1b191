"""The API's answers, guards and limits, on one daemon with no model."""

import asyncio
import json
import re
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from harness.audio import encode_wav, join_with_pauses, make_white_noise, read_demo_voice
from harness.waiting import wait_until
from harness.web_client import WebClient, iter_events
from spkstream.services.web import api, limits

WEB_DOCS = (Path(__file__).parents[3] / "docs/web.md").read_text()
PROXY = "127.0.0.2"
DOCUMENTED_ROUTES = re.findall(
    r"^\| `(GET|POST) (/[\w/]+)[^|]*\|[^|]*\| (Yes|No) \|",
    WEB_DOCS,
    re.MULTILINE,
)


@pytest.fixture(scope="module")
def client(_synthetic_installation, tmp_path_factory):
    with _synthetic_installation.copy_to(tmp_path_factory.mktemp("api")) as installation:
        users_file = installation.directory / "administrators"
        users_file.write_text("id-of-ada\nid-of-ben\n")
        web = f'trusted_proxy = "{PROXY}"\ntrusted_users_file = "{users_file}"'
        client = WebClient(installation, web)
        yield client
        with client.open("GET", "/api/live"):  # an open page does not hold up the exit
            client.daemon.stop()
        assert client.token not in client.daemon.log


def test_every_change_and_all_audio_needs_the_token(client):
    action_routes = {(method, f"/api/{path}") for method, path, *_ in api._JSON_ROUTES}
    assert action_routes < {(method, path) for method, path, _ in DOCUMENTED_ROUTES}
    for method, path, needs_token in DOCUMENTED_ROUTES:
        for token in (None, "wrong", "é"):
            with client.open(method, path, token=token) as response:
                assert response.status in ({401} if needs_token == "Yes" else {200, 503}), path
    assert {needs for method, _, needs in DOCUMENTED_ROUTES if method == "POST"} == {"Yes"}


@pytest.mark.parametrize(
    ("headers", "token", "status"),
    [
        ({"Host": "other.example"}, True, 403),
        ({"Host": "localhost.other.example"}, None, 403),
        ({"Host": "["}, None, 403),
        ({"Origin": "http://other.example"}, True, 403),
        ({"Origin": "http://127.0.0.1:1"}, None, 403),
        ({"Origin": "null"}, None, 403),
        ({"Sec-Fetch-Site": "cross-site"}, None, 403),
        ({"Sec-Fetch-Site": "same-site"}, None, 403),
        ({"X-Forwarded-For": "127.0.0.2"}, None, 401),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, None, 200),
    ],
)
def test_other_pages_and_names_are_refused(client, headers, token, status):
    assert client.send_request("GET", "/api/people", headers=headers, token=token).status == status


def test_only_the_trusted_proxy_needs_no_token(client):
    def get_status(source, origin):
        headers = {"Host": "add-on", "X-Forwarded-Host": "home.example", "Origin": origin}
        headers["X-Remote-User-Id"] = "id-of-ben"
        return client.send_request(
            "POST", "/api/media", '{"playing": false}', headers, None, source
        ).status

    assert get_status(PROXY, "https://home.example") == 200
    assert get_status(PROXY, "https://other.example") == 403
    assert get_status("127.0.0.1", "https://home.example") == 403


@pytest.mark.parametrize("user_id", [None, "", "id-of", "id-of-a-child"])
def test_a_proxy_user_who_is_no_administrator_only_reads(client, user_id):
    headers = {} if user_id is None else {"X-Remote-User-Id": user_id}
    for method, path, needs_token in DOCUMENTED_ROUTES:
        with client.open(method, path, None, headers, None, PROXY) as response:
            assert response.status in ({403} if needs_token == "Yes" else {200, 503}), path
    assert (
        "administrators"
        in client.send_request("POST", "/api/mute", None, headers, None, PROXY).error
    )


def test_the_administrators_header_counts_only_from_the_proxy_and_with_its_file(client):
    headers = {"X-Remote-User-Id": "id-of-ada"}
    assert client.send_request("GET", "/api/history/settings", None, headers, None).status == 401
    users_file = client.installation.directory / "administrators"
    moved = users_file.rename(users_file.with_suffix(".moved"))
    try:
        assert client.send_request("GET", "/api/setup", None, headers, None, PROXY).status == 403
    finally:
        moved.rename(users_file)
    assert client.send_request("GET", "/api/setup", None, headers, None, PROXY).status == 200


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("POST /api/set_model", "{}", 404, "nothing at that address"),
        ("GET /../api.py", None, 404, "nothing at that address"),
        ("GET /api/mute", None, 405, "takes POST"),
        ("POST /api/mute", "room=kitchen", 400, "JSON object"),
        ("POST /api/mute", "[" * 50_000, 400, "JSON object"),
        ("POST /api/mute", " " * 70_000, 413, "64 kB"),
        ("POST /api/mute", '{"room": "attic"}', 400, "no room 'attic'"),
        ("POST /api/mute", '{"rom": "kitchen"}', 400, "'rom'"),
        ("POST /api/enrol?name=guest", "x", 400, "reserved"),
        ("POST /api/enrol?nom=Cy", "x", 400, "'nom'"),
        ("POST /api/enrol?name=Cy", "", 400, "is empty"),
        ("POST /api/enrol?name=Cy&ignored=maybe", "x", 400, "`ignored`"),
        ("POST /api/enrol?name=ada&new_person=true", "x", 400, "already"),
        ("POST /api/identify", "not audio " * 99, 400, "is not audio"),
        ("POST /api/identify?start=nan", "x", 400, "`start`"),
        ("GET /api/history/csv?since=yesterday", None, 400, "since"),
        ("GET /api/people/recordings/audio?name=Ada&recording_id=../x", None, 400, "recording"),
        ("POST /api/unknown/name", '{"id": "0", "name": "Cy"}', 400, "may have expired"),
        ("GET /api/why?turn_id=999", None, 400, "No such turn"),
        ("GET /api/live?types=turns", None, 400, "takes any of"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_names_its_cause(client, request_line, body, status, cause):
    reply = client.send_request(*request_line.split(), body)
    assert reply.status == status
    assert cause in reply.error


def test_no_arguments_or_form_make_the_daemon_fail(client):
    values = st.none() | st.booleans() | st.floats() | st.text() | st.lists(st.integers())

    @given(st.dictionaries(st.sampled_from(["name", "new_name", "self"]), values), st.binary())
    def check_refusal(arguments, part):
        assert (
            client.send_request("POST", "/api/people/rename", json.dumps(arguments)).status == 400
        )
        form = {"Content-Type": "multipart/form-data; boundary=b"}
        assert (
            client.send_request("POST", "/api/enrol?name=Cy", b"--b\r\n" + part, form).status == 400
        )

    check_refusal()


def test_an_upload_past_a_limit_is_refused(client):
    declared = {"Content-Length": str(limits.MAX_UPLOAD_BYTES + 1)}
    assert (
        "64 MB" in client.send_request("POST", "/api/enrol?name=Cy", None, declared).error
    )  # unread
    undeclared = (bytes(10**6) for _ in range(limits.MAX_UPLOAD_BYTES // 10**6 + 1))
    assert "64 MB" in client.send_request("POST", "/api/enrol?name=Cy", undeclared).error
    long = encode_wav(make_white_noise(limits.MAX_UPLOAD_S + 1), 8_000, "PCM_U8")
    assert "5 minutes" in client.send_request("POST", "/api/enrol?name=Cy", long).error
    assert client.list_names() == ["Ada", "Ben"]


def test_an_upload_reports_its_progress_and_its_faults(client):
    accept = {"Accept": "text/event-stream"}
    with client.open(
        "POST",
        "/api/enrol?name=Zo%C3%AB/..&confirmed=true",
        encode_wav(read_demo_voice("Ben")),
        accept,
    ) as stream:
        *progress, last = iter_events(stream)
    assert "Learning Zoë/.." in [event["text"] for event in progress]
    assert "short" in [warning["kind"] for warning in last["result"][0]["warnings"]]
    assert client.post("people/remove", name="zoë/..")["name"] == "Zoë/.."


def test_a_recording_that_is_disconnected_stores_nothing(client):
    async def disconnect_while_recording():
        address = f"{client.url}api/enrol/stream?name=Cy"
        protocols = ["spkstream", f"token.{client.token}"]
        async with aiohttp.ClientSession() as session:
            async with session.ws_connect(address, protocols=protocols) as stream:
                await stream.send_bytes(encode_wav(read_demo_voice("Ben"))[44:])
                assert (await stream.receive_json())["fraction"] > 0.1
            with pytest.raises(aiohttp.WSServerHandshakeError, match="400"):
                await session.ws_connect(address, protocols=protocols[1:])

    asyncio.run(disconnect_while_recording())
    client.post("people/check", names=["Ada"])  # queued behind any pending change
    assert client.list_names() == ["Ada", "Ben"]


def test_refused_speech_is_stored_once_confirmed_and_a_removal_is_undone(client):
    reply = client.send_request("POST", "/api/enrol?name=Cy", encode_wav(read_demo_voice("Ada")))
    assert (reply.status, client.list_names()) == (409, ["Ada", "Ben"])
    assert "Ada" in reply.error
    client.post("enrol/confirm", confirmation_id=json.loads(reply.body)["confirmation_id"])
    (recording,) = client.get("people/recordings?name=Cy")
    path = f"/api/people/recordings/audio?name=Cy&recording_id={recording['id']}"
    flac = client.send_request("GET", path).body
    assert flac.startswith(b"fLaC")
    undo_id = client.post("people/remove", name="Cy", undoable=True)["undo_id"]
    assert client.send_request("GET", path).status == 400
    client.post("people/undo", undo_id=undo_id)
    assert client.send_request("GET", path).body == flac
    client.post("people/remove", name="Cy")


def test_a_turn_reaches_the_stream_the_metrics_and_the_why_command(client):
    with client.open("GET", "/api/live?types=turn&why") as stream:
        client.daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 3)))
        turn = next(iter_events(stream))
    assert turn == client.daemon.wait_for("turn", turn_id=turn["turn_id"]).to_map()
    assert any(turn.items() <= recent.items() for recent in client.get("turns"))
    output = client.installation.run("why", "--turn", turn["turn_id"])
    assert re.search(r"kitchen, turn \d+: .*Total.*It fits", output, re.DOTALL)
    assert "Hz" not in output  # no default scorer selects subbands
    metrics = client.send_request("GET", "/metrics").body.decode()
    families = text_string_to_metric_families(metrics)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    documented = re.findall(r"`((?:spkstream|process)_\w+)", WEB_DOCS)
    assert values.keys() == set(documented)
    assert (values["spkstream_people"], values["spkstream_model_loaded"]) == (2, 0)
    assert values["spkstream_room_turns_total"] >= 1
    assert "Ada" not in metrics


def test_the_pages_files_have_their_types_and_are_revalidated(client):
    with client.open("GET", "/main.js", token=None) as response:
        assert response.headers["Content-Type"].endswith("/javascript")
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        unchanged = {"If-None-Match": response.headers["ETag"]}
    assert client.send_request("GET", "/main.js", headers=unchanged).status == 304


def test_health_fails_while_a_room_has_no_audio_but_not_while_it_is_muted(client):
    client.daemon.send_audio(make_white_noise(0.2))  # the room reports no-audio once input stalls
    wait_until(lambda: client.send_request("GET", "/health").status == 503)
    client.post("mute")
    reply = client.send_request("GET", "/health")
    assert (reply.status, json.loads(reply.body)["rooms"]) == (200, {"kitchen": "muted"})
    client.post("mute", muted=False)


def test_streams_and_connections_past_the_limit_are_refused_until_some_close(client):
    def is_served():
        with client.open("GET", "/api/live") as response:
            return response.status == 200

    with ExitStack() as stack:
        for _ in range(limits.MAX_STREAMS + 1):
            last = stack.enter_context(client.open("GET", "/api/live?types=turn"))
        assert last.status == 503
        assert b"live streams at once" in last.read()
        for _ in range(limits.MAX_CONNECTIONS + 2):
            last = stack.enter_context(
                closing(socket.create_connection(("127.0.0.1", client.port)))
            )
        assert b"Too many connections" in last.recv(1000)
    wait_until(is_served)


def test_a_new_token_locks_out_the_old_one_and_its_streams(client):
    with client.open("GET", "/api/live?types=turn") as stream:
        old_token, client.token = (
            client.token,
            client.installation.run_json("web", "--new-token")[0]["token"],
        )
        stream.read()  # returns once the daemon has ended it
    assert client.send_request("POST", "/api/people/check", token=old_token).status == 401
    assert client.get("session")["unlocked"]
    assert (client.installation.home.path / "web-token").stat().st_mode & 0o077 == 0
