"""Writes pages with the command line, and uses them in a browser that has no network."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from sarekc.cli.main import main
from tests.inspector.reading import MARKUP, texts

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE = f"""
(* {MARKUP}
\ttabbed é *)
let%kernel reverse (x : float32 vector) (y : float32 vector) (unused : int32 vector) =
  let%shared (tile : float32) = 64 in
  tile.(thread_idx_x) <- x.(global_idx_x) *. 11.0;
  block_barrier ();
  y.(global_idx_x) <- Shapes.bend tile.(63 - thread_idx_x)
[@@block 64] [@@requires Vector.length x (* <img src=x> *) < Vector.length y + 1]

let%kernel bump (x : float32 vector) = x.(global_idx_x) <- x.(global_idx_x) +. 33.0

let%pipeline both (x : float32 vector) (y : float32 vector) (spare : int32 vector) =
  let between = Vector.create Float32 (Vector.length x) in
  bump x;
  reverse x between spare;
  reverse between y spare
"""
LOOPS = """
let%kernel add (x : int32 vector) (k : int32) = x.(global_idx_x) <- x.(global_idx_x) + k [@@requires k < 9]
let%pipeline rounds (x : int32 vector) (n : int32) =
  for i = n downto 1 do
    if i < 3 then add x i else if i < 5 then add x 1 else add x 2
  done;
  add x 3
"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    own = folder / "<b>&'own.sarek"
    own.write_text(SOURCE)
    (folder / "shapes.sarek").write_text("let bend (v : float32) =\n  v *. v +. 22.0\n")
    (folder / "loops.sarek").write_text(LOOPS)
    sources = {
        "own": own,
        "loops": folder / "loops.sarek",
        **{name: EXAMPLES / f"{name}.sarek" for name in ("fused_chain", "fused_batch", "matmul_mma")},
    }
    for name, source in sources.items():
        assert main(["inspect", str(source), "--html", str(folder / f"{name}.html")]) == 0
    assert main(["inspect", str(own), "-O", "--html", str(folder / "optimised.html")]) == 0
    assert main(["inspect", str(own), "-t", "cpu,hip,wgsl", "--html", str(folder / "later.html")]) == 0
    return folder


def lit(page, pane):
    return "\n".join(page.locator(f"#{pane} .lit:visible").all_text_contents())


def test_code_is_shown_exactly_and_as_text(visit, pages):
    page = visit("own")
    assert page.locator("#source-0 .line").all_text_contents() == SOURCE.splitlines()
    assert page.title().startswith("<b>&'own.sarek")
    assert page.locator("img, h1 b, [role=tab] b").count() == 0
    assert page.locator("#source-0 .keyword").first.text_content() == "let%kernel"
    assert main(["build", str(pages / "<b>&'own.sarek"), "-t", "all", "--out-dir", str(pages / "out")]) == 0
    for target, suffix in (("cuda", "cu"), ("opencl", "cl"), ("vulkan", "comp"), ("metal", "metal")):
        files = sorted(path.read_text().splitlines() for path in (pages / "out").glob(f"*.{suffix}"))
        listings = page.locator(f"#{target} .listing").all()
        assert sorted(listing.locator(".line").all_text_contents() for listing in listings) == files
        assert page.locator(f"#{target} .keyword").count() > 0


def test_targets_that_are_asked_for_are_added_and_none_is_out_of_sight(visit):
    assert texts(visit("own"), "#output [role=tab]") == ["CUDA", "OpenCL", "GLSL", "Metal"]
    page = visit("later", width=340)
    assert texts(page, "#output [role=tab]")[4:] == ["C", "HIP", "WGSL"]
    assert page.locator("#output [role=tablist]").evaluate("list => list.scrollWidth <= list.clientWidth")
    assert "sarek_cpu_bump on cpu" in texts(page, "#kernel-bump dd p")
    assert all(page.locator(f"#{target} .type").count() for target in ("cpu", "hip", "wgsl"))


def test_pointing_at_source_lights_what_it_became_on_each_target(visit):
    page = visit("later")
    for title in ("CUDA", "OpenCL", "GLSL", "Metal", "C", "HIP", "WGSL"):
        page.get_by_role("tab", name=title, exact=True).click()
        assert lit(page, "output") == ""
        page.locator("#source .line", has_text="33.0").hover()
        assert "33.0" in lit(page, "output")
        assert "11.0" not in lit(page, "output")
        assert page.locator("#status").inner_text().endswith(f"of {title}.")


def test_pointing_at_output_lights_its_source_in_whichever_file(visit):
    page = visit("own")
    page.locator("#cuda .line", has_text="22.0").first.hover()
    assert texts(page, "#source [aria-selected=true]") == ["shapes.sarek"]
    assert lit(page, "source") == "  v *. v +. 22.0"
    page.locator("#cuda .line", has_text="11.0").first.hover()
    assert "*. 11.0" in lit(page, "source")


def test_a_click_holds_a_line_and_brings_its_code_into_view(visit):
    from playwright.sync_api import expect

    page = visit("fused_chain")
    page.locator("#source .line", has_text="v *. v").click()
    page.get_by_role("tab", name="GLSL").click()
    runs = page.locator("#vulkan .lit")
    expect(runs.first).to_be_in_viewport()
    page.locator("#source-0").press("Enter")
    page.locator("#source-0").press("Enter")
    expect(runs.last).to_be_in_viewport()


def test_keyboard(visit):
    page = visit("own")
    page.locator("#theme").focus()
    for key in ("Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    first = lit(page, "source")
    assert first
    for key in ("ArrowDown", "Tab", "ArrowLeft"):
        page.keyboard.press(key)
    assert lit(page, "source") not in ("", first)
    assert texts(page, "#output [aria-selected=true]") == ["Metal"]
    assert lit(page, "metal")
    page.keyboard.press("Escape")
    assert page.locator(".lit").count() == 0


def test_kernel_facts(visit):
    page = visit("own")
    assert texts(page, "#kernel-reverse tr") == [
        "x float32 vector read",
        "y float32 vector written",
        "unused int32 vector not accessed",
    ]
    assert "Shared memory 256 bytes" in texts(page, "#kernel-reverse dl")[0]
    assert texts(page, "#kernel-bump .chip") == ["fusable", "read and written"]


def test_preconditions_are_shown_as_text(visit):
    page = visit("own")
    assert texts(page, "#kernel-reverse .requires") == ["Vector.length x (* <img src=x> *) < Vector.length y + 1"]
    assert "Vector.length y + 1" in texts(page, ".plan .requires")[0]
    assert page.locator("img, #kernel-bump .requires, .fast").count() == 0


def test_fast_entries_or_the_reason_for_none(visit):
    page = visit("optimised")
    (entry,) = texts(page, "#kernel-bump .fast")
    assert entry.startswith("Fast entry bump_widened 4 elements a thread For CUDA, OpenCL, GLSL, Metal Block")
    assert "Conditions x is aligned to 16 bytes" in entry
    assert texts(page, "#kernel-reverse .fast")[-1].startswith("Not widened it has")
    assert page.locator("#cuda .line", has_text="bump_widened(").count() == 1


def test_launch_plans(visit):
    page = visit("own")
    assert texts(page, ".launches li") == [
        "reads x 1 bump writes x",
        "reads x 2 reverse writes between",
        "reads between 3 reverse writes y",
    ]
    assert texts(page, ".plan details .chip") == ["kept apart"] * 2
    page = visit("fused_chain")
    assert texts(page, ".chain") == ["scale shift relu square"]
    assert texts(page, ".plan .temporary") == ["scaled", "shifted", "positive"]
    page = visit("fused_batch")
    assert texts(page, ".chain") == ["descend"] * 8
    assert texts(page, "#kernel-batch_0 dd")[0] == "descend (8 times)"


def test_a_refusal_gives_its_reason_and_line(visit):
    page = visit("matmul_mma")
    assert "matrix_units" in page.locator("#kernels").inner_text()
    page.get_by_role("tab", name="OpenCL refused").click()
    assert "OpenCL" in page.locator("#opencl .reason").first.inner_text()
    page.locator("#opencl .reason").first.hover()
    assert "Mma." in lit(page, "source")


def test_theme_follows_the_system_until_it_is_switched(visit):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    for scheme in ("light", "dark"):
        page = visit("fused_chain", scheme=scheme)
        assert is_dark(page) == (scheme == "dark")
        page.locator("#theme").press("Enter")
        assert is_dark(page) != (scheme == "dark")


@pytest.mark.parametrize("name", ["fused_batch", "matmul_mma", "optimised"])
def test_a_narrow_screen_stacks_the_panes_and_never_scrolls_sideways(visit, name):
    page = visit(name, width=340)
    source, output = (page.locator(pane).bounding_box() for pane in ("#source", "#output"))
    assert output["y"] >= source["y"] + source["height"] - 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_the_page_is_the_same_wherever_the_source_is(pages, tmp_path, capfd):
    copy = shutil.copy(EXAMPLES / "fused_chain.sarek", tmp_path)
    assert main(["inspect", copy, "--html", "-"]) == 0
    assert capfd.readouterr().out == (pages / "fused_chain.html").read_text()


def test_without_pygments(tmp_path, monkeypatch, capfd):
    monkeypatch.delitem(sys.modules, "sarekc.inspector.highlight", raising=False)
    for name in ("pygments", "pygments.lexers"):
        monkeypatch.setitem(sys.modules, name, None)
    assert main(["inspect", str(EXAMPLES / "add.sarek"), "--html", str(tmp_path / "out.html")]) == 3
    assert "[inspector]" in capfd.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_wrong_calls_write_nothing(tmp_path):
    source = shutil.copy(EXAMPLES / "fused_chain.sarek", tmp_path)
    assert main(["inspect", source, "--html", source]) == 2
    assert main(["inspect", source, "--html", str(tmp_path / "out.html"), "--json"]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == [(EXAMPLES / "fused_chain.sarek").read_text()]


def test_tensors_views_and_chosen_blocks(tmp_path):
    source, page = Path(__file__).parents[1] / "backends" / "header" / "tensors.sarek", tmp_path / "page.html"
    assert main(["inspect", str(source), "--html", str(page)]) == 0
    text = page.read_text()
    for words in ("int32 tensor4", "chosen by the compiler", "needs a block of", '<span class="chip read">x</span>'):
        assert words in text


def test_the_architecture_selects_fast_entries(capfd):
    command, shown = ["inspect", str(EXAMPLES / "matmul.sarek"), "-k", "matmul_float16", "-O", "--json"], []
    for options in ([], ["--arch", "sm_90a"]):
        assert main([*command, *options]) == 0
        (kernel,) = json.loads(capfd.readouterr().out)["kernels"]
        shown.append({entry["name"] for entry in kernel["targets"]["cuda"]["fast_entries"]})
    assert ["matmul_float16_groups" in names for names in shown] == [False, True]
    assert main([*command, "--arch", "hopper"]) == 2


@pytest.mark.parametrize("width", [1280, 360])
def test_a_plan_shows_its_loops_and_branches(visit, width):
    page = visit("loops", width)
    headings = page.locator(".scope > .heading code").all_inner_texts()
    assert headings == ["for i = n downto 1", "if i < 3", "else if i < 5", "else"]
    assert page.locator(".scope .scope .launch b").all_inner_texts() == ["1", "2", "3"]
    assert page.locator(".plan > .launches > li > .launch b").all_inner_texts() == ["4"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
