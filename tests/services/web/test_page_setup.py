"""The page's flows that reload or stop the daemon."""

import re
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from harness.audio import make_white_noise, read_demo_voice
from harness.servers import PASSWORD, USER
from harness.waiting import TIMEOUT_S, reserve_port
from harness.web_client import WebClient
from tests.services.web.browser import (
    VIEWPORTS,
    begin_enrolment,
    check_layout,
    press_button,
)


@pytest.fixture(scope="module")
def client(_synthetic_installation, tmp_path_factory):
    with _synthetic_installation.copy_to(tmp_path_factory.mktemp("setup")) as installation:
        yield WebClient(installation, "# a comment")


@contextmanager
def expect_reload(client):
    boot = client.get("setup/reload")["boot"]
    yield
    client.daemon.skip_received()
    client.daemon.wait_for("status", lambda status: status.boot != boot)


def test_a_room_is_added_and_removed_and_a_backup_saved(page, client):
    press_button(page, "Setup")
    dialog = page.get_by_role("dialog", name="Setup")
    press_button(dialog, "Add a room")
    dialog.get_by_label("Room name").fill("Upstairs Conservatory")
    dialog.get_by_label("Microphone").select_option("network")
    dialog.get_by_label("Address", exact=True).fill("/etc/hostname")
    press_button(dialog, "Save room")
    expect(dialog.locator("#room-form .error")).to_be_visible()
    dialog.get_by_label("Address", exact=True).fill(f"udp://127.0.0.1:{reserve_port()}")
    check_layout(page, "setup")
    with expect_reload(client):
        press_button(dialog, "Save room")
    expect(dialog.locator("#setup-rooms")).to_contain_text("Upstairs conservatory")
    expect(page.locator(".room")).to_have_count(2)
    assert "# a comment" in client.installation.config_path.read_text()

    press_button(dialog.locator("li", has_text="Upstairs"), "Remove")
    with expect_reload(client):
        press_button(page.locator("#prompt"), "Remove")
    expect(page.locator(".room")).to_have_count(1)
    expect(page.locator("#prompt")).to_be_hidden()
    with page.expect_download() as download:
        press_button(dialog, "Download a backup")
    assert (
        sum(name.endswith(".flac") for name in zipfile.ZipFile(download.value.path()).namelist())
        == 2
    )


def test_a_microphone_is_chosen_by_its_live_level(browser, installation, microphone):
    installation.env |= microphone.env
    client = WebClient(installation)
    with browser.new_context(viewport=VIEWPORTS["phone"]) as context:
        context.set_default_timeout(1000 * TIMEOUT_S)
        page = context.new_page()
        page.goto(client.link)
        press_button(page, "Setup")
        press_button(page, "Add a room")
        meter = page.locator("#room-level")
        expect(meter).to_have_attribute("aria-valuenow", "-70")
        with ThreadPoolExecutor() as pool:
            pool.submit(microphone.play, make_white_noise(1.5, rms=0.05))
            expect(meter).to_have_attribute("aria-valuenow", re.compile(r"-2\d"))
            check_layout(page, "level")
        page.get_by_label("Room name").fill("Study")
        press_button(page, "Save room")
        client.daemon.wait_for("status", room="study", state="listening")
        expect(page.get_by_role("article", name="Study").locator(".state")).to_have_text(
            "Listening"
        )


def test_stopping_the_daemon_during_a_recording_stores_nothing_and_says_so(browser, installation):
    client = WebClient(installation)
    with browser.new_context() as context:
        context.set_default_timeout(1000 * TIMEOUT_S)
        page = context.new_page()
        page.goto(client.link)
        begin_enrolment(page, "Cy", "The room")
        with page.expect_response("**/enrol/room"):
            press_button(page, "Start recording")
        client.daemon.send_audio(read_demo_voice("Ada"))
        expect(page.locator("#enrol-status")).to_have_text(re.compile(r": [4-6] of 20 s"))
        client.daemon.stop()
        expect(page.locator("#enrol-outcome .error")).to_be_visible()
    assert not list(installation.home.path.rglob("*.flac"))


def test_mqtt_is_tried_saved_and_turned_off(page, client, broker):
    def read_config():
        return tomllib.loads(client.installation.config_path.read_text())

    press_button(page, "Setup")
    form = page.get_by_role("form", name="MQTT")
    form.get_by_label("Broker").fill(f"mqtt://127.0.0.1:{broker.port}")
    press_button(form, "Save MQTT")
    expect(form.locator(".error")).to_contain_text("not authorized")
    assert not read_config().get("mqtt")
    form.get_by_label("User name").fill(USER)
    form.get_by_label("Password").fill(PASSWORD)
    with expect_reload(client):
        press_button(form, "Save MQTT")
    expect(form).to_contain_text("Saved")
    assert PASSWORD not in str(client.get("setup"))
    assert str(broker.port) in read_config()["mqtt"]["url"]
    check_layout(page, "mqtt")
    press_button(form, "Turn off")
    with expect_reload(client):
        press_button(page.locator("#prompt"), "Turn off")
    expect(page.locator("#prompt")).to_be_hidden()
    assert not read_config().get("mqtt")
