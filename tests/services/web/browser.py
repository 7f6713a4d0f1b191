"""Actions and checks that the page's tests share."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.waiting import wait_until

VIEWPORTS = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1120, "height": 800}}
on_each_device = pytest.mark.parametrize("device", VIEWPORTS)
_FIND_OVERFLOW = """() => [document.documentElement, ...document.querySelectorAll("dialog[open]")]
    .filter((element) => element.scrollWidth > element.clientWidth).map((element) => element.id)"""


def find_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True).last


def press_button(scope, name):
    """With the keyboard: a script's clicks come faster than the page's double-click interval."""
    button = find_button(scope, name)
    expect(button).to_be_enabled()
    button.press("Enter")


def double_click(page, button, wait_for_effect):
    """The second click comes after the first has changed the page, as it can on a fast daemon."""
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    position = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Input.dispatchMouseEvent", {"type": "mouseMoved", **position})
    started_s = page.evaluate("Date.now()") / 1000
    for index in range(2):
        for kind in ("mousePressed", "mouseReleased"):
            # The timestamps are given, so the interval does not depend on this machine's load.
            event = {"type": kind, "button": "left", "timestamp": started_s + 0.2 * index}
            devtools.send("Input.dispatchMouseEvent", event | position | {"clickCount": 1})
        if index == 0:
            wait_for_effect()


def wait_with_page(page, condition):
    """`wait_until`, while Playwright runs the page's route handlers."""
    return wait_until(lambda: page.title() and condition())


def open_person(page, name):
    """Expands the person's item in the list, and returns it."""
    item = page.locator("#people > li", has=page.get_by_text(name, exact=True))
    item.locator("summary").press("Enter")
    return item


def begin_enrolment(page, name, method):
    press_button(page, "Add a person")
    page.get_by_role("textbox", name="Name").fill(name)
    page.get_by_role("radio", name=method).check()


def check_layout(page, name):
    """Asserts that nothing scrolls sideways in the page's present state, at every width."""
    original = page.viewport_size
    for viewport in sorted(VIEWPORTS.values(), key=lambda viewport: viewport == original):
        page.set_viewport_size(viewport)
        if directory := os.environ.get("SPKSTREAM_TEST_SCREENSHOTS"):
            path = Path(directory) / f"{name}-{viewport['width']}.png"
            page.screenshot(path=path, full_page=not page.locator("dialog[open]").count())
        assert page.evaluate(_FIND_OVERFLOW) == []
