"""The page of a run. The expected counts are worked out in the comments, or read from `run --profile`."""

import re
from pathlib import Path

import numpy as np
import pytest

from sarekc.cli.main import main
from tests.cli.calling import ROOT
from tests.inspector.reading import MARKUP, texts

SOURCE = """let%kernel spread (x : float32 vector) (y : float32 vector) =
  let%shared (cells : float32) = 128 in
  let t = thread_idx_x in
  let far = x.(t * 16) in
  cells.(t * 2) <- Shapes.bend far t;
  if t < 33 then y.(t) <- cells.(t * 2)
[@@block 64] [@@grid 1]

let%kernel noise (y : float32 vector) =
  let drawn = Random.uniform (Uint32.of_float32 y.(thread_idx_x)) in
  y.(thread_idx_x) <- Warp.reduce ( +. ) drawn
[@@block 32] [@@grid 1]

let%pipeline both (x : float32 vector) (y : float32 vector) (n : int32) =
  spread x y;
  for _ = 1 to n do noise y done;
  if n > 9 then noise x;
  spread x y
"""
SHAPES = f"(* {MARKUP} *)\nlet bend (v : float32) t =\n  if t land 1 = 0 then v *. v else v\n"
VALUES = ["x=iota:1024", "y=zeros:64", "n=3"]
FAULTY = ["x=iota:1000", "y=zeros:64", "n=3"]
MIXED = """let%kernel k (x : float32 vector) =
  let sum = Block.reduce ( +. ) x.(thread_idx_x) in
  if thread_idx_x land 1 = 0 then x.(thread_idx_x) <- sum
[@@block 64] [@@grid 1]
"""
GENERIC = """let%kernel halve (x : 'a vector) = x.(global_idx_x) <- Shapes.same x.(global_idx_x)
[@@types float32, float64]
"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    (folder / "k.sarek").write_text(SOURCE)
    (folder / "shapes.sarek").write_text(SHAPES + "let same v = v + v\n")
    (folder / "generic.sarek").write_text(GENERIC)
    np.save(array := folder / "<img src=x>.npy", np.zeros(40, np.float64))
    (folder / "mixed.sarek").write_text(MIXED)
    calls = {
        "mixed": (0, folder / "mixed.sarek", "x=iota:64"),
        "run": (0, folder / "k.sarek", *VALUES),
        "fault": (1, folder / "k.sarek", *FAULTY),
        "trapped": (0, folder / "k.sarek", *VALUES, "--trap-nan"),
        "generic": (0, folder / "generic.sarek", f"x={array}"),
        "tiles": (0, ROOT / "examples/transpose.sarek", "src=iota:100x70", "dst=zeros:70x100"),
        "library": (0, ROOT / "examples/sum.sarek", "x=iota:100", "total=zeros:1"),
    }
    for name, (status, *arguments) in calls.items():
        assert main(["inspect", *map(str, arguments), "--html", str(folder / f"{name}.html")]) == status
    return folder


def shown(page, panel="source-0"):
    """For each line that has counts in sight: its loads, stores and arithmetic, and then its remarks."""
    found = page.locator(f"#{panel} .row").evaluate_all(
        """rows => rows.map(row => [...row.querySelectorAll(
            ".counts:not([hidden]) > :not(.heat), .waste:not([hidden])")].map(each => each.textContent))"""
    )
    return {
        number: (*(int(re.sub(r"\D", "", cell) or 0) for cell in cells[:3]), *cells[3:])
        for number, cells in enumerate(found, 1)
        if cells
    }


def test_each_line_has_the_counts_that_it_should(visit):
    page = visit("run")
    page.select_option("#part", "spread, launch 1")
    # A block is two warps. Elements 16 apart are 64 bytes apart, and words 2 apart fall in pairs on 16 banks.
    # Thread 32 is the only one of its warp to pass the test, so that warp diverges and has no conflict.
    assert shown(page) == {
        4: (64, 0, 64, "▲ 2 of 2 accesses uncoalesced"),
        5: (0, 64, 64, "▲ 2 bank conflicts in 2 accesses"),
        6: (33, 33, 64 + 33, "▲ 1 of 2 branches diverged", "▲ 1 bank conflict in 2 accesses"),
    }
    # All 64 threads do `land` and `=`, and the 32 even ones multiply.
    assert shown(page, "source-1") == {3: (0, 0, 64 * 2 + 32, "▲ 2 of 2 branches diverged")}
    assert texts(page, "#source-0 .total:visible") == ["In all 97 loads 97 stores 385 arithmetic"]
    # Of 579 operations, these lines have 128, 128 and 163, and the helper has 160.
    assert texts(page, "#source-0 .heat:visible") == ["22%", "22%", "28%"]
    assert texts(page, "#source [role=tab]") == ["k.sarek 72%", "shapes.sarek 28%"]
    widths = [bar.bounding_box()["width"] for bar in page.locator("#source-0 .heat:visible i").all()]
    assert widths[0] / widths[2] == pytest.approx(128 / 163, abs=0.01)

    # The library's shift, conversion and product count on the caller's line, beside its own conversion.
    page.select_option("#part", "noise")
    assert shown(page)[10] == (3 * 32, 0, 3 * 32 * 4)


def test_the_counts_are_those_of_run(visit, pages, capfd):
    assert main(["run", str(pages / "k.sarek"), *VALUES, "--profile"]) == 0
    tables = capfd.readouterr().out.partition("\nprofile of ")[1:]
    assert main(["inspect", str(pages / "k.sarek"), *VALUES]) == 0
    assert capfd.readouterr().out.endswith("".join(tables))
    page = visit("run")
    for table in tables[1].split("profile of "):
        name, heading, *rows = table.partition("\n\n")[0].splitlines()
        ends = [word.end() for word in re.finditer(r"\w+", heading)]
        cells = [[row[a:b].strip().replace(",", "") for a, b in zip([0, *ends], ends, strict=False)] for row in rows]
        lines = sorted((int(row[6]), *(int(n or 0) for n in row[:3])) for row in cells[:-1] if any(row[:6]))
        page.select_option("#part", name)
        on_page = [*shown(page).items(), *shown(page, "source-1").items()]
        assert sorted((number, *counts[:3]) for number, counts in on_page) == lines
        totals = page.locator("#profile tr", has=page.get_by_role("button", name=name, exact=True)).locator("td")
        figures = [re.sub(r"\D", "", text) for text in totals.all_inner_texts()]
        assert figures[1:4] + figures[5:] == cells[-1][:6]


def test_a_pipeline_shows_each_launch(visit):
    """Under `--trap-nan`, what runs is compiled apart from what the page shows."""
    page = visit("trapped")
    rows = [text.split()[: 4 if "," in text.split()[0] else 2] for text in texts(page, "#profile tbody tr")[1:]]
    assert [" ".join(row) for row in rows] == ["spread 2", "spread, launch 1 1", "spread, launch 4 1", "noise 3"]
    assert texts(page, ".launch .ran") == ["ran once", "ran 3 times", "did not run", "ran once"]
    assert shown(page)[4][:3] == (128, 0, 128)


def test_waste_is_explained_and_leads_to_its_line_by_keyboard(visit):
    page = visit("run")
    assert "banks of 4 bytes" in page.locator("#bank_conflicts").inner_text()
    page.get_by_role("button", name="noise", exact=True).press("Enter")
    assert set(shown(page)) == {10, 11}
    page.locator("#divergent_branches").get_by_role("button", name="shapes.sarek:3").press("Enter")
    assert page.locator("#part").input_value() == "Whole run"
    assert texts(page, "#source .held:visible") == ["if t land 1 = 0 then v *. v else v"]
    assert page.locator("#status").inner_text().endswith("320 arithmetic operations. 4 of 4 branches diverged.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.url.endswith("#divergent_branches")


def test_what_the_user_cannot_change_is_not_blamed(visit):
    page = visit("library")
    (remark,) = page.locator(".row", has_text="Block.reduce").locator(".waste:visible").all_inner_texts()
    assert re.fullmatch(r"△ \d+ of \d+ branches diverged, all inside the library", remark)
    page = visit("tiles")
    assert texts(page, ".outcome") == ["tiles are not judged for waste"]
    assert shown(page)[6] == (7000, 7000, 0)


def test_waste_that_the_user_can_change_is_listed_first(visit):
    listed = texts(visit("mixed"), "#divergent_branches dd")
    assert [text[0] for text in listed] == ["▲", "△"]
    assert listed[0] == "▲ 2 of 2 branches diverged"


def test_a_fault_is_shown_at_its_line(visit):
    from playwright.sync_api import expect

    page = visit("fault")
    row = page.locator(".row:has(.problem)")
    assert texts(row, ".line") == ["let far = x.(t * 16) in"]
    assert "Fault: index 1008 is out of range for x, whose length is 1000" in row.inner_text()
    expect(row).to_be_in_viewport(ratio=1)
    row.get_by_role("button", name="k.sarek:15").click()
    assert texts(page, ".held") == ["spread x y;"]


def test_a_generic_kernel_takes_its_type_from_a_file_whose_name_stays_text(visit):
    page = visit("generic")
    assert texts(page, ".call") == ["Run of halve_float64 x=<img src=x>.npy"]
    assert shown(page, "source-1") == {4: (0, 0, 40)}
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", [340, 900])
def test_a_narrow_screen_keeps_every_count_in_sight(visit, width):
    page = visit("run", width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#source-0").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    boxes = [page.locator(f"#source-0 .row:has(.waste) .{name}").first.bounding_box() for name in ("counts", "line")]
    is_beside = boxes[0]["x"] + boxes[0]["width"] <= boxes[1]["x"] + 1
    assert is_beside if width > 800 else boxes[0]["y"] >= boxes[1]["y"] + boxes[1]["height"] - 1


def test_the_page_of_a_run_is_the_same_wherever_it_is_made(pages, monkeypatch, capfd):
    monkeypatch.chdir(pages)
    for name, status, values in (("run", 0, VALUES), ("fault", 1, FAULTY)):
        assert main(["inspect", "k.sarek", *values, "--html", "-"]) == status
        assert capfd.readouterr().out == Path(f"{name}.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*VALUES, "--json"], "has no profile"),
        ([*VALUES[:2], "--html", "out.html"], "needs a value for n"),
        (["--seed", "3", "--html", "out.html"], "need its values"),
        (["--warp-size", "8", "--html", "out.html"], "needs --target cpu"),
        (["x=x.npy", *VALUES[1:], "--html", "x.npy"], "would overwrite the input"),
        (["--watch"], "needs --html"),
        (["--watch", "--html", "-"], "that a browser can open"),
        (["--watch", "--html", "no/out.html"], "cannot write"),
    ],
)
def test_wrong_calls_write_nothing(pages, tmp_path, monkeypatch, capfd, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", str(pages / "k.sarek"), *arguments]) == 2
    assert message in capfd.readouterr().err
    assert list(tmp_path.iterdir()) == []
