import random
import resource
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants

from harness.servers import make_certificate
from harness.waiting import reserve_port
from spkstream import SpkstreamError
from spkstream.progress import ignore_progress
from spkstream.voices import download
from spkstream.voices.download import PINNED_REVISIONS, download_model
from spkstream.voices.models import DEFAULT_MODEL
from tests.support.hub import MockHub

NAME = "owner/repository/model.onnx"
CONTENT = random.Random(0).randbytes(200_000)
ATTEMPT_COUNT = 3


def set_endpoint(monkeypatch, url):
    """huggingface_hub reads HF_ENDPOINT only when it is imported."""
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS_S", (0,) * (ATTEMPT_COUNT - 1))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # already read at import
    with MockHub() as hub:
        hub.files[NAME] = CONTENT
        set_endpoint(monkeypatch, hub.url)
        yield hub


@pytest.fixture
def target(tmp_path):
    return tmp_path / "models/model.onnx"


def fetch_content(target, name=NAME, report=ignore_progress, **options):
    download_model(name, target, lambda _: None, report, **options)
    assert list(target.parent.iterdir()) == [target]
    return target.read_bytes()


def fetch_error(target, **options):
    with pytest.raises(SpkstreamError, match="spkstream model set PATH") as raised:
        fetch_content(target, **options)
    assert not target.exists()
    return str(raised.value)


@pytest.mark.parametrize("uses_xet", [False, True])
def test_a_transfer_at_1_mbit_per_s_outlasts_the_read_timeout(hub, target, monkeypatch, uses_xet):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(download, "READ_TIMEOUT_S", 1.0)
    hub.bits_per_s, hub.uses_xet, reports = 1e6, uses_xet, []
    assert fetch_content(target, report=reports.append) == CONTENT
    assert len({report.fraction for report in reports} - {None}) >= 2
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_transfer_resumes_for_as_long_as_it_advances(hub, target):
    hub.faults = [("close", 30_000)] * 5 + [503]
    assert fetch_content(target) == CONTENT
    assert hub.offsets == [0, 30_000, 60_000, 90_000, 120_000, 150_000, 150_000]


@pytest.mark.parametrize(
    ("ending", "cause"), [("close", "the connection was closed"), ("stall", "no answer")]
)
def test_the_next_download_resumes_a_failed_one(hub, target, monkeypatch, ending, cause):
    hub.faults = [("close", 50_000)] + [(ending, 0)] * (ATTEMPT_COUNT - 1)
    with monkeypatch.context() as patch:
        patch.setattr(download, "READ_TIMEOUT_S", 1.0)
        message = fetch_error(target)
    assert "stopped at 25%" in message
    assert cause in message
    assert fetch_content(target) == CONTENT
    assert hub.offsets[-1] == 50_000


def test_a_cancelled_download_stops_at_once_and_resumes(hub, target):
    def cancel_transfer(progress):
        if progress.fraction:
            raise SpkstreamError("Cancelled.")

    with pytest.raises(SpkstreamError, match=r"^Cancelled\.$"):
        fetch_content(target, report=cancel_transfer)
    assert fetch_content(target) == CONTENT
    assert len(hub.offsets) == 2
    assert hub.offsets[1] > 0


def test_a_partial_file_of_other_content_is_not_resumed(hub, target):
    hub.faults = [("close", 50_000), 403]
    assert "answered 403" in fetch_error(target)
    hub.files[NAME] = CONTENT[::-1]
    assert fetch_content(target) == CONTENT[::-1]
    assert hub.offsets == [0, 50_000, 0]


@pytest.mark.parametrize("fault", ["ignore range", "corrupt"])
def test_a_faulty_resumption_still_gives_the_right_file(hub, target, fault):
    hub.faults = [("close", 50_000), fault]
    assert fetch_content(target) == CONTENT


def test_a_file_with_a_wrong_checksum_is_not_kept(hub, target):
    hub.faults = ["corrupt"] * 2
    assert "SHA-256" in fetch_error(target)
    assert list(target.parent.iterdir()) == []


def test_concurrent_downloads_transfer_the_file_once(hub, target):
    hub.bits_per_s = 4e6
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(fetch_content, target) for _ in range(2)]
    assert [future.result() for future in futures] == [CONTENT] * 2
    assert hub.offsets == [0]


@pytest.mark.parametrize("revision", [PINNED_REVISIONS[DEFAULT_MODEL], "main"])
def test_the_default_model_is_requested_at_its_pinned_revision_first(hub, target, revision):
    hub.files[DEFAULT_MODEL], hub.revisions = CONTENT, [revision]
    assert fetch_content(target, DEFAULT_MODEL) == CONTENT
    assert f"/resolve/{PINNED_REVISIONS[DEFAULT_MODEL]}/" in hub.requests[0]
    assert f"/resolve/{revision}/" in hub.requests[-1]


def test_a_missing_file_is_reported(hub, target):
    assert "answered 404 (there is no such file)" in fetch_error(target, name="a/b/c.onnx")


def test_a_captive_portal_is_reported(hub, target):
    hub.is_captive_portal = True
    assert "a server other than Hugging Face" in fetch_error(target)


def test_a_refused_connection_is_reported_without_credentials(hub, target, monkeypatch):
    set_endpoint(monkeypatch, f"http://user:secret@127.0.0.1:{reserve_port()}")
    message = fetch_error(target)
    assert "cannot be reached (Connection refused)" in message
    assert "secret" not in message


def test_a_silent_hub_times_out(hub, target, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        set_endpoint(monkeypatch, f"http://127.0.0.1:{listener.getsockname()[1]}")
        assert "cannot be reached (no answer)" in fetch_error(target, metadata_timeout_s=0.1)


def test_an_untrusted_certificate_is_reported(hub, target, tmp_path, monkeypatch):
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), MockHub()
    context.load_cert_chain(make_certificate(tmp_path), tmp_path / "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        set_endpoint(monkeypatch, server.url.replace("http:", "https:"))
        assert "TLS certificate is not trusted (self" in fetch_error(target)


def test_offline_mode_is_reported(hub, target, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE is set" in fetch_error(target)
    assert hub.requests == []


def test_a_write_error_is_reported_and_not_retried(hub, target):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(CONTENT) - 1, limits[1]))
    try:
        message = fetch_error(target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {target.parent}" in message
    assert "File too large" in message
    assert len(hub.offsets) == 1
