"""Every page's examples do what it shows, and its links lead somewhere. `pages.py` has the conventions."""

import pytest

from tests.docs.pages import ROOT, broken_links, corrected, run_examples

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# The tests of their subjects run these pages' examples, with host compilers and build tools.
RUN_ELSEWHERE = {"build-systems.md", "builtins.md", "cli.md", "embedding.md", "pipelines.md"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", [path for path in PAGES if path.name not in RUN_ELSEWHERE], ids=lambda path: path.name)
def test_examples(path, request):
    page = path.read_text(encoding="utf-8")
    differences = run_examples(page)
    # What `...` hides differs between machines, so it must not be written into the page.
    if request.config.option.update_snapshots and not any("..." in each.shown for each in differences):
        if differences:
            path.write_text(corrected(page, differences), encoding="utf-8")
    else:
        assert corrected(page, differences).splitlines() == page.splitlines(), "the real output, against the page's"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links(path):
    assert list(broken_links(path)) == []


@pytest.mark.parametrize(
    ("language", "stale", "fresh"),
    [
        ("console", "$ echo one two\n... three\n$ echo four\nf...\n", "$ echo one two\none two\n$ echo four\nf...\n"),
        (
            "ocaml",
            "let x = y\n(* error[syntax]: ... *)\n",
            "let x = y\n(* error[unknown-name]: unknown name `y` *)\n",
        ),
    ],
)
def test_a_stale_example_is_noticed(language, stale, fresh):
    page = f"```{language}\n{stale}```\n"
    assert corrected(page, run_examples(page)) == page.replace(stale, fresh)


@pytest.mark.parametrize("block", ["ocaml\nlet x = y", "console\n$ false", "python\nassert 1 > 2"])
def test_a_failing_example_is_noticed(block):
    with pytest.raises(AssertionError):
        run_examples(f"```{block}\n```\n")


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[1](#a-b) [2](#c) [3](page.md#a-b) [4](gone.md) [5](https://example.org) `v.[i](x)`\n")
    assert list(broken_links(page)) == ["#c", "gone.md"]
