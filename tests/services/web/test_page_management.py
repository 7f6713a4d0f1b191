"""The page's flows for people, history and the token. They need no corpus and no model."""

import csv

import pytest
from playwright.sync_api import expect

from harness.audio import join_with_pauses, read_demo_voice, write_wav
from harness.waiting import wait_until
from harness.web_client import WebClient
from tests.services.web.browser import (
    begin_enrolment,
    check_layout,
    find_button,
    open_person,
    press_button,
    wait_with_page,
)


@pytest.fixture(scope="module")
def client(_synthetic_installation, tmp_path_factory):
    with _synthetic_installation.copy_to(tmp_path_factory.mktemp("management")) as installation:
        yield WebClient(installation, 'hosts = ["voices.test"]')


def count_recordings(client):
    return {person["name"]: person["recordings"] for person in client.get("people")}


def press_undo(page, client, expected_counts):
    press_button(page.locator(".toast").first, "Undo")
    wait_with_page(page, lambda: count_recordings(client) == expected_counts)


def test_a_wrong_recording_is_confirmed_played_moved_and_deleted(page, client, tmp_path):
    ada = open_person(page, "Ada")
    press_button(ada, "Add speech")
    page.get_by_role("radio", name="Upload").check()
    path = write_wav(tmp_path / "holiday.wav", read_demo_voice("Ben", 5.5))
    page.locator("#enrol [type=file]").set_input_files(path)
    press_button(page, "Upload")
    expect(page.locator("#enrol-outcome")).to_contain_text("Ben")
    check_layout(page, "refused")
    assert count_recordings(client) == {"Ada": 1, "Ben": 1}
    press_button(page, "Store anyway")
    press_button(page, "Done")

    recording = ada.locator(".recordings li", has_text="holiday.wav")
    press_button(recording, "Play")
    expect(find_button(recording, "Stop")).to_be_visible()
    check_layout(page, "recordings")
    press_button(recording, "Move…")
    page.keyboard.type("Ben\n")
    expect(recording).to_have_count(0)
    assert count_recordings(client) == {"Ada": 1, "Ben": 2}
    check_layout(page, "undo")
    press_undo(page, client, {"Ada": 2, "Ben": 1})
    press_button(recording, "Delete")
    expect(recording).to_have_count(0)
    expect(page.get_by_role("heading", name="People")).to_be_focused()
    assert count_recordings(client) == {"Ada": 1, "Ben": 1}


def test_a_merge_a_removal_and_ignoring_are_undone(page, client):
    press_button(open_person(page, "Ben"), "Merge…")
    check_layout(page, "merge")
    press_button(page, "Merge")
    expect(page.locator("#people > li")).to_have_count(1)
    assert count_recordings(client) == {"Ada": 2}
    press_undo(page, client, {"Ada": 1, "Ben": 1})

    press_button(open_person(page, "Ben"), "Remove")
    press_button(page.get_by_role("dialog"), "Remove")
    expect(page.locator("#people > li")).to_have_count(1)
    press_undo(page, client, {"Ada": 1, "Ben": 1})

    ben = open_person(page, "Ben")
    press_button(ben, "Ignore")
    expect(ben.locator("summary")).to_contain_text("ignored")
    press_button(ben, "Stop ignoring")
    expect(ben.locator("summary")).not_to_contain_text("ignored")
    assert [person["ignored"] for person in client.get("people")] == [False, False]


def test_a_taken_name_is_refused_before_recording_and_a_check_names_who(page, client):
    begin_enrolment(page, "ADA", "The room")
    page.get_by_label("Ignore this voice").check()
    press_button(page, "Start recording")
    expect(page.locator("#enrol-outcome")).to_contain_text("already")
    assert [person["ignored"] for person in client.get("people")] == [False, False]
    press_button(page, "Cancel")
    press_button(page, "Check the voices")  # both have under 10 s of speech
    expect(page.locator("#check-status")).to_contain_text("for Ada and Ben")


def test_closing_the_dialog_during_an_upload_stores_nothing(page, client, tmp_path):
    begin_enrolment(page, "Cy", "Upload")
    # Reversed speech is nobody's voice, and two minutes of it outlast the key press.
    audio = join_with_pauses(*[read_demo_voice("Ada", 10)[::-1]] * 12)
    page.locator("#enrol [type=file]").set_input_files(write_wav(tmp_path / "long.wav", audio))
    page.route(
        "**/api/enrol?*", lambda route: route.continue_(url=f"{route.request.url}&confirmed=1")
    )
    with page.expect_response("**/api/enrol?*"):
        press_button(page, "Upload")
    page.keyboard.press("Escape")
    client.post("people/check", names=["Ada"])  # queued behind any pending change
    assert client.list_names() == ["Ada", "Ben"]


def test_history_is_turned_on_shown_exported_and_erased(page, client):
    press_button(page, "History")
    dialog = page.get_by_role("dialog", name="History")
    dialog.get_by_role("switch").press("Space")
    expect(dialog).to_contain_text("Nobody was heard")
    client.daemon.send_audio(join_with_pauses(read_demo_voice("Ada", 4), read_demo_voice("Ben", 3)))
    wait_until(lambda: any(row["speaker"] == "Ben" for row in client.get("history")["rows"]))
    press_button(dialog, "Previous day")
    expect(dialog).to_contain_text("Nobody was heard")
    press_button(dialog, "Next day")
    expect(dialog.locator(".talk-time")).to_contain_text("Ada")
    expect(dialog.get_by_role("heading", name="Kitchen")).to_be_visible()
    expect(dialog.locator(".lane .speech").first).to_be_visible()
    check_layout(page, "history")
    with page.expect_download() as download:
        press_button(dialog, "Export this day")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert {"Ada", "Ben"} <= {row["speaker"] for row in csv.DictReader(file)}

    dialog.get_by_role("switch").press("Space")
    assert client.get("history/settings")["enabled"]
    press_button(page, "Erase history")
    expect(dialog.get_by_role("switch")).not_to_be_checked()
    assert not client.get("history/settings")["enabled"]


@pytest.mark.parametrize("path", ["mute", "unknown/collect"])
def test_a_switch_pressed_again_before_the_daemon_answers_is_off(page, client, path):
    selector, is_on = {
        "mute": (".mute", lambda: client.get("status")[0]["state"] == "muted"),
        "unknown/collect": ("#collect", lambda: client.get("unknown")["collecting"]),
    }[path]
    delayed = []
    page.route(f"**/api/{path}", lambda route: delayed.append((route, route.fetch())), times=1)
    page.locator(selector).click()
    wait_with_page(page, lambda: delayed)
    assert is_on()
    expect(page.locator(".mute:text-is('Unmute'), #collect:checked")).to_be_visible()
    page.locator(selector).click()
    route, response = delayed[0]
    route.fulfill(response=response)
    wait_with_page(page, lambda: not is_on())
    expect(page.locator(".mute:text-is('Unmute'), #collect:checked")).to_have_count(0)


def test_a_press_holds_while_the_list_under_it_changes(page, client):
    find_button(open_person(page, "Ada"), "Rename").hover()
    page.mouse.down()
    client.post("people/rename", name="Ben", new_name="Bo")
    expect(page.locator("#people")).to_contain_text("Bo")
    page.mouse.up()
    client.post("people/rename", name="Bo", new_name="Ben")
    expect(page.get_by_role("dialog", name="Rename Ada")).to_be_visible()


def test_a_late_error_leaves_the_next_prompt_open(page):
    delayed = []
    page.route("**/api/people/rename", lambda route: delayed.append(route))
    ada = open_person(page, "Ada")
    press_button(ada, "Rename")
    page.keyboard.press("Enter")
    wait_with_page(page, lambda: delayed)
    page.keyboard.press("Escape")
    press_button(ada, "Remove")
    prompt = page.get_by_role("dialog", name="Remove Ada?")
    expect(find_button(prompt, "Remove")).to_be_enabled()
    delayed[0].fulfill(status=400, json={"error": "That name is taken."})
    expect(page.locator(".toast")).to_contain_text("That name is taken.")
    expect(prompt.get_by_role("alert")).to_be_hidden()


def test_without_the_token_the_page_only_shows_and_an_old_link_changes_nothing(blank_page, client):
    page = blank_page
    page.goto(client.url)
    expect(page.locator("#people")).to_contain_text("Ada")
    expect(find_button(page, "Mute")).to_be_disabled()
    check_layout(page, "locked")
    page.get_by_label("Link or token").fill(client.link)
    press_button(page, "Unlock")
    expect(find_button(page, "Mute")).to_be_enabled()
    page.goto(f"{client.url}#token=an-old-token")
    expect(page.locator(".toast")).to_contain_text("out of date")
    page.reload()
    expect(find_button(page, "Mute")).to_be_enabled()


def test_under_a_prefix_and_without_https_only_the_microphone_is_unavailable(blank_page, client):
    def strip_prefix(route):
        assert "/prefix/" in route.request.url
        route.continue_(url=route.request.url.replace("/prefix/", "/"))

    page, url = blank_page, f"http://voices.test:{client.port}/prefix/"
    page.route("**", strip_prefix)
    page.goto(url)
    expect(page.locator("#unlock")).to_contain_text("This page is locked")
    page.goto(f"{url}#token={client.token}")
    begin_enrolment(page, "Cy", "This device")
    expect(page.locator("#enrol-hint")).to_contain_text("only to pages on HTTPS")
    expect(find_button(page, "Start recording")).to_be_disabled()
