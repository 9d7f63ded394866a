"""Runs `inspect --watch` in a process of its own, and saves files while a browser shows the page."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sarekc.cli.main import main
from sarekc.inspector.live import LivePage
from sarekc.inspector.page import Contents, no_contents
from tests.cli.calling import environment, finish, interruptible, write
from tests.inspector.reading import MARKUP, texts

PATIENCE_MS = 120_000
PAGE = "a #page?.html"
PADDING = "".join(f"(* {number} *)\n" for number in range(80))
SOURCE = f"""let gain = 2.0 [@@tune 2.0, 3.0]
let%kernel up (x : float32 vector) = x.(global_idx_x) <- Shapes.bend x.(global_idx_x) *. gain
{PADDING}let%kernel down (x : float32 vector) = x.(global_idx_x) <- x.(global_idx_x) -. 11.0
let%pipeline both (x : float32 vector) = up x; down x
"""
SHAPES = f"let bend (v : float32) = v +. 22.0\n{PADDING}"
ENDLESS = "let%kernel k (x : float32 vector) = while x.(0) = 0.0 do x.(1) <- 77.0 done [@@block 1] [@@grid 1]\n"
# The command line, with a bug in the compiler that a comment sets off, and with no NumPy unless it is given values.
COMMAND = """
import sys
from sarekc import driver
from sarekc.cli.main import main

def analyse(source, options, real=driver.analyse):
    return 1 // 0 if "bug" in source.text else real(source, options)

driver.analyse = analyse
if not any("=" in argument for argument in sys.argv):
    sys.modules["numpy"] = None
sys.exit(main())
"""


@pytest.fixture
def watch(tab, tmp_path, monkeypatch):
    """Starts a watcher, and opens the page that it names. Also fails the test if the page's script fails."""
    monkeypatch.chdir(tmp_path)
    page, processes, troubles = tab.context.new_page(), [], []
    page.set_viewport_size({"width": 640, "height": 480})
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("request", lambda request: request.url.startswith(tmp_path.as_uri()) or troubles.append(request.url))

    def start(*arguments):
        command = [sys.executable, "-c", COMMAND, "inspect", "k.sarek", *arguments, "--html", PAGE, "--watch"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": interruptible}
        processes.append(subprocess.Popen(command, env=environment(), **options))
        address = processes[-1].stdout.readline().decode().split()[1]
        if page.url != address:
            page.goto(address)
        return page, processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
    page.close()
    assert troubles == []


def wait_for(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for(state="attached")
    page.wait_for_load_state()


def save_by_renaming(name, text):
    write("saved~", text).replace(name)


def test_the_page_follows_every_input_and_keeps_the_readers_place(watch):
    write("k.sarek", SOURCE)
    write("lib/shapes.sarek", SHAPES)
    write("tuned.toml", "gain = 3.0\n")
    page, process = watch("x=iota:64", "--no-fuse", "-I", "lib", "--tuning", "tuned.toml", f"--max-steps={10**15}")
    page.select_option("#part", "down")
    page.locator("#theme").click()
    page.locator("#source-0 .line", has_text="11.0").click()
    page.get_by_role("tab", name="GLSL").click()
    page.locator("#vulkan").evaluate("panel => panel.scrollTop = 120")
    page.get_by_role("tab", name="shapes.sarek").click()
    page.locator("#source-1").evaluate("panel => panel.scrollTop = 333")
    page.get_by_role("tab", name="k.sarek").click()
    page.locator("#source-0").evaluate("panel => panel.scrollTop = 444")
    page.evaluate("scrollTo(0, 250)")

    def view():
        wait_for(page, "#profile", "Profile")
        tops = page.locator("[role=tabpanel]:visible").evaluate_all("all => all.map(panel => panel.scrollTop)")
        tabs = [text.split()[0] for text in texts(page, "[aria-selected=true]")]
        choices = page.evaluate("[scrollY, document.documentElement.dataset.theme, document.activeElement.id]")
        return tops, tabs, page.locator("#part").input_value(), page.locator(".held").count(), *choices

    chosen = ([444, 120], ["k.sarek", "GLSL"], "down", 1, 250, "dark", "tab-source-0")
    assert view() == chosen
    save_by_renaming("lib/shapes.sarek", SHAPES.replace("22.0", "23.0"))
    wait_for(page, "#cuda", "23.0")
    assert view() == chosen

    assert "* 3.0" in page.locator("#cuda").text_content()
    write("tuned.toml", "")
    wait_for(page, "#cuda", "* 2.0")
    # A new file beside the program hides the one that it imported.
    write("shapes.sarek", f"let bend (v : float32) = nothing (* {MARKUP} *)\n")
    wait_for(page, "#errors", "shapes.sarek:1:26: error")
    assert MARKUP in page.locator("#errors").inner_text()
    assert "the last version that had none" in page.locator("#errors").inner_text()
    assert view() == chosen
    write("shapes.sarek", SHAPES.replace("22.0", "24.0"))
    wait_for(page, "#cuda", "24.0")
    assert page.locator("#errors, img").count() == 0
    assert view() == chosen
    page.get_by_role("tab", name="shapes.sarek").click()
    assert page.locator("#source-1").evaluate("panel => panel.scrollTop") == 333

    # A run that never ends holds up neither the rest of the page nor the next save.
    write("k.sarek", ENDLESS)
    wait_for(page, "#run", "has not finished")
    assert "77.0" in page.locator("#cuda").text_content()
    wait_for(page, "#watcher", "Updating")
    write("k.sarek", SOURCE.replace("x.(global_idx_x) -. 11.0", "x.(99)"))
    wait_for(page, ".problem", "index 99 is out of range")
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.status == 130
    assert "Traceback" not in result.err
    assert "shapes.sarek:1:26: error" in result.err
    wait_for(page, "#watcher", "has stopped")
    assert {path.name for path in Path().iterdir()} == {PAGE, "k.sarek", "lib", "shapes.sarek", "tuned.toml"}


def test_the_watch_outlives_missing_files_and_bugs_and_the_page_outlives_the_watcher(watch):
    write("k.sarek", SOURCE)
    page, process = watch("-I", "later")
    wait_for(page, "#errors", "Shapes")
    write("later/shapes.sarek", SHAPES)
    wait_for(page, "#cuda", "22.0")
    Path("k.sarek").unlink()
    wait_for(page, "#errors", "cannot read k.sarek")
    save_by_renaming("k.sarek", "(* bug *)")
    wait_for(page, "#errors", "a bug in sarekc (ZeroDivisionError")

    # A watcher that is killed leaves its script behind. The page's clock is sped up, to spare the wait for silence.
    process.kill()
    page.evaluate("() => { const now = performance.now.bind(performance); performance.now = () => 100 * now(); }")
    wait_for(page, "#watcher", "has stopped")
    write("k.sarek", SOURCE.replace("11.0", "13.0"))
    _, process = watch("-I", "later")
    wait_for(page, "#cuda", "13.0")
    wait_for(page, "#watcher", "Watching")
    process.terminate()
    finish(process)
    assert not Path(f"{PAGE}.watch.js").exists()


def test_a_page_that_was_cut_short_loads_again(tab, tmp_path):
    live = LivePage(tmp_path / "page.html")
    live.show(no_contents("k.sarek"))
    live.close()
    whole = live.path.read_bytes()
    bodies = iter([whole[:-200], whole])
    with tab.context.new_page() as page:
        page.route(live.path.as_uri(), lambda route: route.fulfill(body=next(bodies), content_type="text/html"))
        page.goto(live.path.as_uri(), wait_until="commit")
        page.locator("#watcher", has_text="has stopped").wait_for(timeout=PATIENCE_MS)


def test_an_undo_brings_back_a_version_that_the_page_skipped(tab, tmp_path):
    live = LivePage(tmp_path / "page.html")
    bodies = []
    # The third version is saved while the page reloads for the second, and is then undone.
    for name in ("first", "third", "skipped"):
        live.show(Contents(name, main=name))
        bodies.append(live.path.read_text(encoding="utf-8"))
    live.close()
    _, third, skipped = (re.search(r'data-version=("\w+")', body)[1] for body in bodies)
    script = f"watcherSays(live.version === {third} && !window.heard ? {third} : {skipped}, false, window.heard = 1)"
    with tab.context.new_page() as page:
        page.route("**/page.html", lambda route: route.fulfill(body=bodies.pop(0), content_type="text/html"))
        page.route("**/*.watch.js*", lambda route: route.fulfill(body=script))
        page.goto(live.path.as_uri(), wait_until="commit")
        page.locator("h1", has_text="skipped").wait_for(timeout=PATIENCE_MS)


def test_the_page_never_replaces_an_import_of_a_program_that_has_errors(tmp_path, capfd):
    source = write(tmp_path / "k.sarek", SOURCE + "let wrong = nothing")
    shapes = write(tmp_path / "shapes.sarek", SHAPES)
    assert main(["inspect", str(source), "--html", str(shapes), "--watch"]) == 2
    assert "would overwrite the input" in capfd.readouterr().err
    assert shapes.read_text() == SHAPES
