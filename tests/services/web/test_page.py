"""The page's flows that need recognition, against one daemon that knows Ada and Ben."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from harness.audio import (
    ENROLMENT_RECORDING,
    READERS,
    join_with_pauses,
    make_conversation,
    make_white_noise,
    read_corpus_audio,
    write_wav,
)
from harness.waiting import wait_until
from harness.web_client import WebClient
from tests.services.web.browser import (
    begin_enrolment,
    check_layout,
    double_click,
    find_button,
    on_each_device,
    open_person,
    press_button,
    wait_with_page,
)

MARKUP = "<img src=x>&amp;"


@pytest.fixture(scope="module")
def guest_audio(corpus):
    """A recording of the guest, other than the one that `make_conversation` uses."""
    return read_corpus_audio(corpus, READERS["guest"], ENROLMENT_RECORDING, 12)


@pytest.fixture(scope="module")
def browser_flags(guest_audio, tmp_path_factory):
    opposite_channels = np.stack([guest_audio, -guest_audio], axis=1)  # their mean is silence
    path = tmp_path_factory.mktemp("browser") / "input.wav"
    write_wav(path, opposite_channels, rate=48_000)
    return [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={path}",
    ]


@pytest.fixture(scope="module")
def client(_corpus_installation, tmp_path_factory):
    with _corpus_installation.copy_to(tmp_path_factory.mktemp("page")) as installation:
        client = WebClient(installation)
        yield client
        client.daemon.stop()
        assert client.token not in client.daemon.log


@pytest.fixture(autouse=True)
def _restore_daemon(client):
    yield
    client.post("unknown/collect", on=False)
    client.post("mute")  # ends any open turn, and makes the room forget its guests
    client.post("mute", muted=False)
    for name in set(client.list_names()) - {"Ada", "Ben"}:
        client.post("people/remove", name=name)


def finish_enrolment(page, name):
    expect(page.locator("#enrol-outcome")).to_contain_text(f"Enrolled {name}")
    press_button(page, "Done")
    expect(page.locator("#people")).to_contain_text(name)


def speak_turn(page, client, audio, label):
    """Checks the live name while the turn is open, then closes it. Returns the turn's button."""
    known_ids = {turn["turn_id"] for turn in client.get("turns")}
    client.daemon.send_audio(audio[:-24_000])
    expect(page.locator(".speaking .speaker")).to_have_text(label)
    client.daemon.send_audio(make_white_noise(4))
    wait_until(lambda: {turn["turn_id"] for turn in client.get("turns")} - known_ids)
    expect(page.locator(".turn:disabled")).to_have_count(0)
    expect(page.locator(".turn").last).to_have_text(label)
    return page.locator(".turn").last


def test_an_upload_is_enrolled_named_renamed_and_removed(
    page, client, corpus, guest_audio, tmp_path
):
    assert client.token not in page.url
    (tmp_path / "notes.wav").write_text("not audio " * 99)
    begin_enrolment(page, "Cy", "Upload")
    page.get_by_label("Recordings").last.set_input_files(tmp_path / "notes.wav")
    press_button(page, "Upload")
    expect(page.locator("#enrol-outcome")).to_contain_text("notes.wav is not audio")
    check_layout(page, "upload")
    page.get_by_label("Recordings").last.set_input_files(
        write_wav(tmp_path / "cy.wav", guest_audio)
    )
    press_button(page, "Upload")
    finish_enrolment(page, "Cy")

    person = open_person(page, "Cy")
    press_button(person, "Rename")
    page.keyboard.type("ada\n")
    expect(page.get_by_role("alert")).to_contain_text("already enrolled")
    page.locator("#prompt input").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#people")).to_contain_text(MARKUP)
    speak_turn(page, client, make_conversation(corpus, "guest"), MARKUP)
    assert page.locator("main img").count() == 0

    press_button(page, "Remove")
    press_button(page.get_by_role("dialog"), "Remove")
    expect(page.locator("main")).not_to_contain_text(MARKUP)
    expect(page.get_by_role("heading", name="People")).to_be_focused()
    assert client.list_names() == ["Ada", "Ben"]


def test_the_browsers_microphone_enrols(page, client, corpus):
    begin_enrolment(page, "Cy", "This device")
    press_button(page, "Start recording")
    expect(page.locator("#enrol-status")).to_have_text(re.compile(r": ([6-9]|1\d) of 20 s"))
    check_layout(page, "browser-recording")
    press_button(page, "Finish now")
    finish_enrolment(page, "Cy")
    speak_turn(page, client, make_conversation(corpus, "guest"), "Cy")


@on_each_device
def test_a_room_enrols_after_a_double_click_and_cancelling_stores_nothing(
    page, client, guest_audio
):
    for name in ("Cancelled", "Cy"):
        begin_enrolment(page, name, "The room")
        with page.expect_response("**/enrol/room"):
            start = find_button(page, "Start recording")
            double_click(page, start, expect(start).to_be_hidden)
        client.daemon.send_audio(guest_audio[:96_000])
        expect(page.locator("#enrol-status")).to_have_text(re.compile(r": [3-6] of 20 s"))
        expect(page.get_by_text("Recording in Kitchen")).to_be_visible()
        check_layout(page, "recording")
        if name == "Cancelled":
            page.keyboard.press("Escape")
    client.daemon.send_audio(make_white_noise(12))
    expect(page.locator("#enrol-outcome")).to_contain_text("Cy has only")
    finish_enrolment(page, "Cy")
    assert client.list_names() == ["Ada", "Ben", "Cy"]


def test_an_unknown_voice_is_named(page, client, corpus):
    assert client.get("unknown") == {"collecting": False, "voices": []}
    page.get_by_role("switch").press("Space")
    wait_with_page(page, lambda: client.get("unknown")["collecting"])
    stored_paths = sorted(client.installation.home.path.rglob("*.flac"))
    client.daemon.send_audio(make_conversation(corpus, "guest", "guest"))
    expect(page.locator("#unknown li")).to_have_text(re.compile(r"Heard \d times"))
    press_button(page, "Play")
    expect(find_button(page, "Stop")).to_be_visible()
    assert sorted(client.installation.home.path.rglob("*.flac")) == stored_paths
    check_layout(page, "unknown")

    press_button(page, "It’s Ada")  # noqa: RUF001
    expect(page.get_by_role("dialog", name="Store it anyway?")).to_contain_text("Ada")
    press_button(page, "Cancel")
    press_button(page, "Name…")
    page.keyboard.type("Cy\n")
    expect(page.locator("#people")).to_contain_text("Cy")
    expect(page.locator("#unknown li")).to_have_count(0)
    expect(page.get_by_role("heading", name="Who was that?")).to_be_focused()
    assert [person["recordings"] for person in client.get("people")] == [1, 1, 1]


def test_a_turn_is_corrected_kept_and_undone(page, client, corpus, guest_audio):
    def count_recordings():
        return {person["name"]: person["recordings"] for person in client.get("people")}

    turn = speak_turn(page, client, join_with_pauses(guest_audio[:96_000]), re.compile("^Guest"))
    turn.press("Enter")
    dialog = page.locator("#turn")
    dialog.get_by_label("Also keep the audio").check()
    check_layout(page, "correction")
    press_button(dialog, "Ben")
    expect(page.get_by_role("dialog", name="Store it anyway?")).to_contain_text("Ben")
    press_button(page, "Store anyway")
    expect(dialog).to_contain_text("Kept as a recording of Ben")
    expect(turn).to_have_text("Ben")
    check_layout(page, "corrected")
    assert count_recordings() == {"Ada": 1, "Ben": 2}

    press_button(dialog, "Undo")
    expect(turn).to_contain_text("Guest")
    assert count_recordings() == {"Ada": 1, "Ben": 1}
    press_button(dialog, "Someone new…")
    page.keyboard.type("Cy\n")
    expect(dialog).to_contain_text("Kept as a recording of Cy")
    page.reload()
    expect(turn).to_have_text("Cy")


def test_a_turn_is_explained_and_a_room_muted_from_the_keyboard(page, client, corpus):
    speak_turn(page, client, make_conversation(corpus, "Ada"), "Ada")
    speak_turn(page, client, make_conversation(corpus, "Ben"), "Ben")
    expect(page.locator(".present")).to_contain_text("Ben")
    client.daemon.send_audio(make_white_noise(20))  # the room's own buffer now holds neither
    find_button(page, "Mute").focus()
    for key in ("Tab", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    dialog = page.get_by_role("dialog", name="Ada")
    expect(dialog.get_by_role("img", name="spectrogram")).to_have_count(2)
    expect(dialog).to_contain_text(re.compile(r"Total\+\d.*It fits Ada .* better than a stranger"))
    expect(dialog.locator(".subbands")).to_have_count(0)  # no default scorer selects subbands
    check_layout(page, "why")

    for key in ("Escape", "Shift+Tab", "Space"):
        page.keyboard.press(key)
    expect(page.locator(".state")).to_have_text("Muted")
    assert client.get("why")["explanation"] is None
    press_button(page, "Add a person")
    expect(page.locator("#enrol-hint")).to_contain_text("No room is listening")
    expect(find_button(page, "Start recording")).to_be_disabled()
    client.post("mute", muted=False)
    expect(find_button(page, "Start recording")).to_be_enabled()
