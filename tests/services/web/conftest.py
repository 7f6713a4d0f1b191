"""Chromium, at a phone's and a desktop's width. A module defines its own `client` fixture.

With `SPKSTREAM_TEST_SCREENSHOTS` set to a directory, `check_layout` saves what it sees there.
"""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.waiting import TIMEOUT_S
from tests.services.web.browser import VIEWPORTS


@pytest.fixture(scope="module")
def browser_flags():
    return []


# Playwright's synchronous API holds the thread's event loop, so it cannot outlast a module.
@pytest.fixture(scope="module")
def browser(browser_flags):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=1000 * TIMEOUT_S)
    flags = ["--host-resolver-rules=MAP *.test 127.0.0.1", *browser_flags]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def device():
    """`on_each_device` overrides it."""
    return "phone"


@pytest.fixture
def blank_page(browser, client, device):
    with browser.new_context(viewport=VIEWPORTS[device], has_touch=device == "phone") as context:
        page, errors, urls = context.new_page(), [], []
        page.set_default_timeout(1000 * TIMEOUT_S)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert errors == []
        assert [url for url in urls if f":{client.port}/" not in url] == []


@pytest.fixture
def page(blank_page, client):
    blank_page.goto(client.link)
    expect(blank_page.locator("#connection")).to_have_text("Live")
    return blank_page
