"""How the page renders a large household, from scripted API replies and messages."""

import time

import pytest
from playwright.sync_api import expect

from harness.installation import Installation
from harness.web_client import WebClient
from spkstream.protocol.messages import Command, Posterior, Turn
from tests.services.web.browser import (
    check_layout,
    double_click,
    find_button,
    on_each_device,
    press_button,
    wait_with_page,
)

ROOM = "downstairs_entertainment_room"
NAMES = "Ada Ben Cy Dee Eve Finn Gus Hana Ivo Jo Konstantina Zoë".split()  # noqa: SIM905
_COUNT_TIMELINE_REQUESTS = """performance.getEntriesByType("resource")
    .filter(({ name }) => /api.(turns|commands)/.test(name)).length"""
_DISPATCH = """async (messages) => {
    const { rooms } = await import("./room.js");
    for (const message of messages) rooms.get(message.room).handleMessage(message);
}"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("rendering")) as installation:
        yield WebClient(installation, room=ROOM)


@pytest.fixture
def unknown_voices():
    voice = {"audio_s": 5, "rooms": [ROOM], "last_heard": time.time()}
    return [voice | {"id": f"voice-{index}", "turns": 4 - index} for index in range(3)]


@pytest.fixture
def page(page):
    """The page after its first refreshes, which would replace the scripted messages."""
    wait_with_page(page, lambda: page.evaluate(_COUNT_TIMELINE_REQUESTS) == 4)
    expect(page.locator("#unknown li")).to_have_count(3)
    return page


@pytest.fixture
def blank_page(blank_page, unknown_voices):
    def reply_with(path, get_result):
        blank_page.route(
            f"**/api/{path}?", lambda route: route.fulfill(json={"result": get_result()})
        )

    person = {"ignored": False, "speech_s": 20, "recordings": 1, "damaged": False}
    reply_with("people", lambda: [person | {"id": name, "name": name} for name in NAMES])
    reply_with("unknown", lambda: {"collecting": True, "voices": unknown_voices})
    # The daemon's own clock and status, of a room with no audio, would override the script's.
    blank_page.route(
        "**/api/live?why", lambda route: route.continue_(url=f"{route.request.url}&types=changed")
    )
    return blank_page


def build_message(message_type, t, speaker, **fields):
    posteriors = {name: float(name == speaker) for name in (*NAMES, "guest")}
    envelope = {"room": ROOM, "instance": "", "boot": "", "seq": 0, "time": time.time(), "t": t}
    if message_type is not Command:
        fields |= {"level_db": -25, "snr_db": 20}
    return message_type(**envelope, speaker=speaker, posteriors=posteriors, **fields).to_map()


def build_posterior(t, turn_id, *speakers):
    activity = {name: 0.9 if name in speakers else 0.02 for name in (*NAMES, "guest")}
    fields = {"speakers": speakers, "activity": activity, "overlap": len(speakers) > 1}
    return build_message(Posterior, t, speakers[0], turn_id=turn_id, **fields)


def build_turn(turn_id, start, end, speaker, **fields):
    return build_message(Turn, end, speaker, turn_id=turn_id, start=start, end=end, **fields)


def refresh_unknown(page):
    page.evaluate("""async () => (await import("./unknown.js")).refreshUnknown()""")


@on_each_device
def test_everyone_who_speaks_is_shown_and_no_bar_moves(page):
    expect(page.locator(".bars li bdi")).to_have_text([*NAMES, "Guest"])
    page.evaluate(
        _DISPATCH, [{"type": "status", "room": ROOM, "state": "no-audio", "reason": "Unplugged."}]
    )
    silent_height = page.locator(".room").bounding_box()["height"]
    messages = [
        {"type": "status", "room": ROOM, "state": "listening"},
        build_turn(2, 3, 5.5, "guest", guest_id="guest-2"),
        build_turn(1, 1, 7, "Ada"),
        build_message(Command, 12, "Ben", command_id="c", text="lights on"),
        build_posterior(13, 3, "Zoë"),
        build_posterior(15, 3, "Zoë", "Cy"),
        build_posterior(17, 4, "Cy", "Zoë"),
    ]
    page.evaluate(_DISPATCH, messages)
    expect(page.locator(".speaker")).to_have_text("Cy and Zoë")
    expect(page.locator(".present")).to_have_text("Here lately: Cy, Zoë")
    expect(page.locator(".bars li bdi")).to_have_text([*NAMES, "Guest"])
    expect(page.locator(".bars li", has_text="90%").locator("bdi")).to_have_text(["Cy", "Zoë"])
    expect(page.locator(".turn")).to_have_text(["G2", "Ada", "Ben", "Zoë", "Cy"])
    guest, ada, command, *_ = (turn.bounding_box() for turn in page.locator(".turn").all())
    assert ada["x"] < guest["x"] < ada["x"] + ada["width"]
    assert ada["y"] + ada["height"] <= guest["y"]
    assert command["height"] > 1.5 * ada["height"]
    check_layout(page, "household")

    page.evaluate(_DISPATCH, [build_turn(3, 12.7, 17, "Zoë")])  # the other turn is still open
    expect(page.locator(".speaking .speaker")).to_contain_text("Cy")
    page.evaluate(_DISPATCH, [build_turn(4, 14.7, 18, "Cy")])
    expect(page.locator(".speaker")).to_have_text("Quiet")
    expect(page.locator(".turn:enabled")).to_have_count(5)
    expect(page.locator(".turn:disabled")).to_have_count(0)
    assert page.locator(".room").bounding_box()["height"] == silent_height


def test_a_command_shows_its_words_and_is_corrected_by_its_id(page):
    command = build_message(Command, 5, None, command_id="c", text="<b>lights</b> on")
    recent = [command | {"corrected_to": None, "correctable": True, "has_audio": False}]
    corrected = {"speaker": "Jo", "kept": False, "warnings": []}
    page.route("**/api/commands?", lambda route: route.fulfill(json={"result": recent}))
    page.route("**/api/correct", lambda route: route.fulfill(json={"result": corrected}))
    page.evaluate(_DISPATCH, [command])
    press_button(page, "Why? / Correct")
    dialog = page.locator("#turn")
    expect(dialog).to_contain_text("<b>lights</b> on")
    expect(find_button(dialog, "Someone new…")).to_be_disabled()
    with page.expect_request("**/api/correct") as request:
        press_button(dialog, "Jo")
    assert request.value.post_data_json.items() >= {"command_id": "c", "name": "Jo"}.items()
    expect(dialog).to_contain_text("You corrected this from “Not sure”.")


def test_a_user_who_is_no_administrator_is_not_asked_for_a_token(blank_page, client):
    session = client.get("session") | {"unlocked": False, "behind_proxy": True}
    blank_page.route("**/api/session?", lambda route: route.fulfill(json={"result": session}))
    blank_page.goto(client.url)
    expect(blank_page.locator("#unknown li")).to_have_count(3)
    expect(blank_page.locator("#read-only")).to_be_visible()
    expect(blank_page.locator("#unlock")).to_be_hidden()
    expect(blank_page.locator(":is(main, nav) button:enabled")).to_have_count(0)


def test_each_person_has_a_colour_and_a_button_and_words_stay_whole(page):
    colours = page.locator("#people .avatar").evaluate_all(
        "avatars => avatars.map((avatar) => getComputedStyle(avatar).backgroundColor)"
    )
    assert len(set(colours)) == len(NAMES)
    buttons = page.locator("#unknown li").first.locator(".row button")
    expect(buttons).to_contain_text(["Name", "Ignore", "Forget", *NAMES])
    line_counts = page.locator(".room h2").evaluate("""(heading) =>
        [...heading.textContent.matchAll(/\\S+/g)].map((word) => {
            const range = new Range();
            range.setStart(heading.firstChild, word.index);
            range.setEnd(heading.firstChild, word.index + word[0].length);
            return range.getClientRects().length;
        })""")
    assert line_counts == [1, 1, 1]
    page.locator("#connection").evaluate("pill => pill.textContent = 'Reconnecting'")
    check_layout(page, "reconnecting")


@on_each_device
def test_a_double_click_forgets_one_voice_and_no_item_moves_under_the_pointer(page, unknown_voices):
    forgotten_ids = []

    def forget_voice(route):
        forgotten_ids.append(route.request.post_data_json["id"])
        route.fulfill(json={"result": None})

    def remove_and_reorder():
        wait_with_page(page, lambda: forgotten_ids)
        unknown_voices[:] = reversed(unknown_voices[1:])
        refresh_unknown(page)

    page.route("**/api/unknown/forget", forget_voice)
    items = page.locator("#unknown li")
    find_button(items.first, "Forget").scroll_into_view_if_needed()
    last_box = items.last.bounding_box()
    double_click(page, find_button(items.first, "Forget"), remove_and_reorder)
    assert items.last.bounding_box() == last_box
    expect(page.get_by_role("heading", name="Who was that?")).to_be_focused()
    page.mouse.move(0, 0)
    expect(items.locator("strong")).to_have_text(["Heard 3 times", "Heard 2 times"])
    expect(items).to_have_count(2)
    assert forgotten_ids == ["voice-0"]
