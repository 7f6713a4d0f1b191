import socket

import pytest

from harness.audio import read_demo_voice, write_wav
from spkstream.voices.models import DEFAULT_MODEL, ModelSource
from tests.support.hub import MockHub


@pytest.fixture
def hub(installation):
    with MockHub() as hub:
        installation.env["HF_ENDPOINT"] = hub.url
        del installation.env["SPKSTREAM_MODEL"]
        yield hub


@pytest.fixture
def recording(tmp_path):
    return write_wav(tmp_path / "ada.wav", read_demo_voice("Ada", 3))


def test_the_first_enrolment_downloads_the_default_model_and_reports_it(
    installation, hub, model, recording
):
    hub.files[DEFAULT_MODEL] = model.read_bytes()
    assert "not downloaded" in installation.run("model")
    assert installation.replay(recording)[0]["model"] is None
    assert hub.requests == []
    status, _, errors = installation.run_unchecked("enroll", "Ada", recording)
    assert (status, "Downloading the model" in errors) == (0, True), errors
    assert all("/resolve/" in path for path in hub.requests)  # no telemetry
    hub.requests.clear()
    (summary,) = installation.run_json("model", "fetch")
    assert (summary["model"], "embedding" in summary["scorers"]) == (DEFAULT_MODEL, True)
    assert hub.requests == []


def test_fetch_replaces_a_damaged_download(installation, hub, model):
    hub.files[DEFAULT_MODEL] = model.read_bytes()
    path = ModelSource.from_name(installation.home, "default").path
    path.parent.mkdir(parents=True)
    path.write_bytes(model.read_bytes()[:1_000_000])
    assert "embedding" in installation.run("model", "fetch")
    assert path.read_bytes() == model.read_bytes()


def test_with_a_hub_that_never_answers_the_enrolment_succeeds(installation, recording):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        installation.env["HF_ENDPOINT"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        installation.env |= {"SPKSTREAM_MODEL": "default", "HF_HUB_ETAG_TIMEOUT": "100000"}
        status, output, errors = installation.run_unchecked("enroll", "Ada", recording)
    assert (status, output[:12]) == (0, "Enrolled Ada")
    assert "cannot be reached" in errors
    assert "spkstream model fetch" in errors


def test_a_download_that_is_not_a_model_is_refused_and_not_kept(installation, hub):
    hub.files["some/one/text.onnx"] = b"This is no model."
    assert "Error: some/one/text.onnx is not a speaker model" in installation.run_failing(
        "model", "set", "some/one/text.onnx"
    )
    assert "answered 404" in installation.run_failing("model", "set", "some/one/missing.onnx")
    assert list(installation.home.models.iterdir()) == []


def test_a_running_daemon_changes_its_model_with_no_new_enrolment(synthetic_installation, model):
    del synthetic_installation.env["SPKSTREAM_MODEL"]
    daemon = synthetic_installation.start_daemon("--input", "-")
    (synthetic_installation.directory / "mine.onnx").symlink_to(model)
    assert "embedding" in synthetic_installation.run("model", "set", "mine.onnx")
    status = daemon.wait_for(
        "status", model=str(synthetic_installation.directory / "mine.onnx"), enrolled=2
    )
    assert "embedding" in status.scorers
    synthetic_installation.run("model", "set", "none")
    assert "embedding" not in daemon.wait_for("status", model=None).scorers
