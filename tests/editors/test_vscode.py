"""The packaged extension, installed in a real VS Code: code-server, which Chromium shows and Playwright drives.

It is slow, so it runs only with SAREKC_TEST_VSCODE=1. It leaves screenshots in pytest's folder.
"""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.editors.extension import package
from tests.support.tools import require

pytestmark = pytest.mark.skipif(not os.environ.get("SAREKC_TEST_VSCODE"), reason="set SAREKC_TEST_VSCODE=1 to run it")

KERNELS = """\
(* Größe 😀, and a "*)" in a string. *)
type shape = Circle of float32 | Box of float32 * float32

let%kernel fill (u : uint32 vector) = u.(global_idx_x) <- 7u

let%kernel scale (v : float32 vector) (gain : float32) =
  let i = global_idx_x in
  (* 😀 *) v.(i) <- 0.5 *. Maths.double gain
"""
TYPED = """\
(* Sums a row. *)
let%kernel rows (m : float32 matrix) (out : float32 vector) =
  let total = mut 0.0 in
  if global_idx_x > 0 then
    total := 1.0;
  for j = 0 to Matrix.cols m - 1 do
    total := total +. m.{global_idx_x, j}
  done;
  if total > 0.0 then begin
    out.(global_idx_x) <- total
  end
"""
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "security.workspace.trust.startupPrompt": "never",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "files.autoSave": "off",
    "editor.minimap.enabled": False,
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def configure(folder, **settings):
    text = json.dumps({f"sarek.{name}": value for name, value in settings.items()})
    write(folder / "project/.vscode/settings.json", text)


@contextmanager
def code_server(folder, password):
    """Yields the address. With no gallery, telemetry or updates, it has nothing to fetch."""
    environment = {**os.environ, "HOME": str(folder), "PASSWORD": password, "EXTENSIONS_GALLERY": "{}"}
    command = ["code-server", "--user-data-dir", folder / "data", "--config", folder / "config.yaml"]
    command += ["--extensions-dir", folder / "extensions"]
    write(folder / "data/User/settings.json", json.dumps(SETTINGS))
    write(folder / "config.yaml", "bind-addr: 127.0.0.1:0\ndisable-telemetry: true\ndisable-update-check: true\n")
    subprocess.run([*command, "--install-extension", package(folder)], env=environment, check=True)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, process_group=0) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://127.0.0.1:\d+", line)))
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def page(tmp_path):
    require("code-server", "chromium")
    from playwright.sync_api import expect, sync_playwright

    write(tmp_path / "project/k.sarek", KERNELS)
    write(tmp_path / "project/lib/maths.sarek", "(** Twice its argument. *)\nlet double x = x +. x\n")
    configure(tmp_path, path="tools/sarekc")
    password = secrets.token_hex()
    with code_server(tmp_path, password) as address, sync_playwright() as playwright:
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ^NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1500, "height": 800})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.request.post(f"{address}/login", form={"password": password})
        page.goto(f"{address}/?folder={tmp_path / 'project'}")
        yield page
        page.screenshot(path=tmp_path / "last.png")
        browser.close()


def choose(page, typed, label):
    page.locator(".quick-input-box input").fill(typed)
    page.locator(".quick-input-list .monaco-list-row", has_text=label).first.click()


def command(page, title):
    page.keyboard.press("F1")
    choose(page, f">{title}", title)


def test_a_session(page, tmp_path):
    from playwright.sync_api import expect

    source, view = (page.locator(".editor-group-container").nth(index) for index in (0, 1))
    errors, messages = source.locator(".squiggly-error"), page.locator(".notification-list-item-message")

    page.get_by_role("treeitem", name="k.sarek").dblclick()
    expect(page.locator("#status\\.editor\\.mode")).to_have_text("Sarek")
    expect(source.get_by_text("7u", exact=True)).to_be_visible()
    page.screenshot(path=tmp_path / "restricted.png")
    expect(messages.filter(has_text="Sarek")).to_have_count(0)

    command(page, "Workspaces: Manage Workspace Trust")
    page.get_by_role("button", name="Trust", exact=True).click()
    expect(messages).to_have_text([re.compile('tools/sarekc" was not found')])
    page.screenshot(path=tmp_path / "missing.png")
    page.locator(".monaco-modal-editor-block .codicon-close").first.click()

    program = tmp_path / "project/tools/sarekc"
    start = "from sarekc.cli.main import main; sys.exit(main())"
    write(program, f"#!{sys.executable}\nimport sys; sys.modules['pygls'] = None; {start}")
    program.chmod(0o755)
    page.get_by_role("button", name="Try Again").click()
    expect(messages).to_have_text([re.compile("cannot start.*needs pygls")])
    command(page, "Notifications: Clear All Notifications")

    program.unlink()
    program.symlink_to(Path(sys.executable).with_name("sarekc"))
    command(page, "Sarek: Restart Language Server")
    expect(errors).to_have_count(1)
    configure(tmp_path, path="tools/sarekc", includeDirectories=["lib"])
    expect(errors).to_have_count(0)

    source.get_by_text(".double gain").click()
    command(page, "Show or Focus Hover")
    expect(page.locator(".monaco-hover", has_text="Twice its argument.")).to_be_visible()
    page.screenshot(path=tmp_path / "hover.png")
    page.keyboard.press("Escape")

    command(page, "Sarek: Show Generated Code")
    choose(page, "cuda", "cuda")
    expect(view).to_contain_text("0.5f")
    expect(view).not_to_contain_text("7u")
    page.screenshot(path=tmp_path / "generated.png")

    source.get_by_text(".double gain").click()
    page.keyboard.press("End")
    page.keyboard.insert_text(" *. gian +. 0.125")
    expect(errors).to_have_count(1)
    expect(view).to_contain_text(re.compile(r"Out\sof\sdate.*gian.*0\.5f"))
    page.screenshot(path=tmp_path / "error.png")

    page.keyboard.press("F8")
    command(page, "Auto Fix")
    expect(errors).to_have_count(0)
    expect(view).to_contain_text("0.125f")
    expect(view).not_to_contain_text("gian")

    # A file is typed from nothing. Neither a closing bracket nor a suggestion may get in the way. Indentation is not
    # compared, because VS Code skips its rules when keys come faster than it can tokenize.
    write(tmp_path / "project/new.sarek", "")
    page.get_by_role("treeitem", name="new.sarek").dblclick()
    expect(source.locator(".view-line")).to_have_count(1)
    source.locator(".view-line").click()
    for line in TYPED.splitlines():
        page.keyboard.type(line.strip(), delay=30)
        if line.endswith("total"):
            expect(page.locator(".suggest-widget.visible")).to_contain_text("total")
        page.keyboard.press("Enter")
    expect(source.locator(".view-line")).to_have_count(TYPED.count("\n") + 1)
    shown = [line.split() for line in source.locator(".view-line").all_inner_texts()]
    assert sorted(shown) == sorted(line.split() for line in TYPED.split("\n"))

    write(tmp_path / "project/notes.md", "```sarek\nlet seven = 7u\n```\n")
    page.get_by_role("treeitem", name="notes.md").dblclick()
    expect(source.get_by_text("7u", exact=True)).to_be_visible()

    write(tmp_path / "project/untidy.sarek", "let eight=8")
    page.get_by_role("treeitem", name="untidy.sarek").dblclick()
    expect(source).to_contain_text("eight=8")
    command(page, "Format Document")
    expect(source).to_contain_text(re.compile(r"eight\s=\s8"))

    write(tmp_path / "project/host.ml", "let k = [%kernel fun (v : int32 vector) -> v.(0) <- wrong]\n")
    page.get_by_role("treeitem", name="host.ml").dblclick()
    expect(errors).to_have_count(1)
    command(page, "Format Document")
    expect(page.get_by_text(re.compile("There is no formatter for")).first).to_be_visible()
