"""Builds examples/projects/web, and runs its page in a browser."""

import base64
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sarekc
from tests.support.tools import require

WIDTH, HEIGHT, FRAMES, DT = 128, 72, 6, 1 / 60
COLOURS = [[1, 0.07, 0.22], [0.02, 0.55, 1], [1, 0.45, 0.03], [0.03, 0.9, 0.55], [0.4, 0.12, 1]]
PAIR, TRIPLE = (np.dtype([(name, "f4") for name in fields]) for fields in ("xy", "xyz"))
JET = np.dtype([("position", PAIR), ("velocity", PAIR), ("colour", TRIPLE)])
DECODE_PNG = """async (png) => {
    const picture = await createImageBitmap(new Blob([Uint8Array.fromBase64(png)]));
    const copy = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
    copy.drawImage(picture, 0, 0);
    return new Uint8Array(copy.getImageData(0, 0, picture.width, picture.height).data.buffer).toBase64();
}"""


@pytest.fixture
def tab(browser, site):
    """Also fails the test if the page reports anything."""
    require("make")
    command = ["make", f"SAREKC={Path(sys.executable).with_name('sarekc')}"]
    subprocess.run(command, cwd=site.root, check=True, capture_output=True)
    tab, troubles = browser.new_page(), []
    tab.on("console", lambda message: troubles.append(message.text))
    tab.on("pageerror", lambda error: troubles.append(str(error)))
    yield tab
    tab.close()
    assert troubles == []


def picture_after(tab, frames):
    tab.wait_for_selector(f"#status:text-matches('frame {frames}$|Cannot|lost')", timeout=120_000)
    assert tab.text_content("#status") == f"{WIDTH} × {HEIGHT} cells, frame {frames}"
    unscaled = f"canvas {{ position: fixed; inset: 0; width: {WIDTH}px; margin: 0; border-radius: 0; }}"
    tab.add_style_tag(content=unscaled)
    pixels = tab.evaluate(DECODE_PNG, base64.b64encode(tab.locator("canvas").screenshot()).decode())
    return np.frombuffer(base64.b64decode(pixels), np.uint8).reshape(HEIGHT, WIDTH, 4).astype(int)


def jets_at(time):
    for index, colour in enumerate(COLOURS):
        angle = 0.22 * time + math.tau * index / len(COLOURS)
        aim = angle + math.pi + 0.3 + 0.7 * math.sin(1.1 * time + 2.4 * index)
        position = (8 / 9 + 0.72 * math.cos(angle), 0.5 + 0.38 * math.sin(angle))
        yield position, (0.9 * math.cos(aim), 0.9 * math.sin(aim)), tuple(34 * each for each in colour)


def test_the_canvas_shows_what_the_interpreter_computes(tab, site):
    tab.goto(f"{site.url}/?width={WIDTH}&frames={FRAMES}")
    program = sarekc.load(site.root / "kernels" / "ink.sarek", device="interp")
    flow, pressure = (np.zeros((HEIGHT // 4, WIDTH // 4), dtype) for dtype in (PAIR, np.float32))
    ink, later, pixels = (np.zeros((HEIGHT, WIDTH), dtype) for dtype in (TRIPLE, TRIPLE, np.uint32))
    for frame in range(1, FRAMES + 1):
        jets = np.array(list(jets_at(frame * DT)), JET)
        program.stir(flow, pressure, jets, DT, 12)
        program.carry(flow, jets, ink, later, DT)
        ink, later = later, ink
    program.paint(ink, pixels)
    expected = pixels.view(np.uint8).reshape(HEIGHT, WIDTH, 4)
    assert (expected[..., :3].max(2) > 100).sum() > 50
    assert np.abs(picture_after(tab, FRAMES) - expected).max() <= 2


def test_the_pointer_leaves_white_ink(tab, site):
    # The pointer moves in each frame, however fast the machine is. No jet reaches the middle so soon.
    tab.add_init_script("""
        const wait = requestAnimationFrame;
        let moves = 0;
        requestAnimationFrame = (then) => {
            const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
            const place = { clientX: box.x + box.width / 2 + (moves++ % 16), clientY: box.y + box.height / 2 };
            canvas.dispatchEvent(new PointerEvent("pointermove", place));
            return wait(then);
        };""")
    tab.goto(f"{site.url}/?width={WIDTH}&frames={FRAMES}")
    assert picture_after(tab, FRAMES)[HEIGHT // 2, WIDTH // 2, :3].min() > 100


def test_a_browser_without_webgpu_is_told_so(tab, site):
    tab.add_init_script("delete Navigator.prototype.gpu")
    tab.goto(site.url)
    assert "this browser has no WebGPU" in tab.wait_for_selector("#status.failed").text_content()


def test_a_page_that_is_opened_as_a_file_says_what_to_do(browser, site):
    with browser.new_page() as tab:
        tab.goto((site.root / "index.html").as_uri())
        assert "make serve" in tab.text_content("#status")
