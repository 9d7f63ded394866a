"""A browser that has no network. Each module that uses `visit` defines `pages`, the folder of its pages."""

import shutil

import pytest

from tests.support.tools import require

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def tab():
    require("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.fixture
def visit(tab, pages):
    """Also fails the test if the page reports anything, or asks for another file."""
    troubles = []
    watchers = {
        "console": lambda message: troubles.append(message.text),
        "pageerror": lambda error: troubles.append(str(error)),
        "request": lambda request: request.is_navigation_request() or troubles.append(request.url),
    }
    for event, watcher in watchers.items():
        tab.on(event, watcher)

    def open_page(name, width=1280, scheme="light"):
        tab.set_viewport_size({"width": width, "height": 720})
        tab.emulate_media(color_scheme=scheme)
        tab.mouse.move(0, 0)
        tab.goto((pages / f"{name}.html").as_uri())
        return tab

    yield open_page
    for event, watcher in watchers.items():
        tab.remove_listener(event, watcher)
    assert troubles == []
