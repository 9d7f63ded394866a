"""Serves a copy of examples/projects/web on the loopback interface, and opens it in Chromium."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from sarekc.runtime.compilers.browser import FLAGS, find_chromium
from tests.support.tools import require_compiler
from tests.web.program import Program

PROJECT = Path(__file__).parents[2] / "examples" / "projects" / "web"
# With these, headless Chromium can also show a WebGPU canvas.
CANVAS_FLAGS = ["--enable-features=Vulkan", "--use-vulkan=swiftshader", "--use-angle=swiftshader"]
ONLY_THE_SITE = "--host-resolver-rules=MAP * ^NOTFOUND, EXCLUDE 127.0.0.1"


class Site(NamedTuple):
    root: Path
    url: str


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    shutil.copytree(PROJECT, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    shutil.copy(Path(__file__).with_name("harness.html"), root)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Site(root, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    require_compiler("wgsl")
    from playwright.sync_api import sync_playwright

    flags = [*(flag for flag in FLAGS if flag != "--disable-gpu"), *CANVAS_FLAGS, ONLY_THE_SITE]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=flags)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser, site):
    tab = browser.new_page()
    tab.goto(f"{site.url}/harness.html")
    return tab


@pytest.fixture(scope="module")
def built(tab, site):
    return partial(Program, tab, site)
