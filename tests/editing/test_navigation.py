"""Definitions, references, symbols, and what a workspace notices."""

import pytest

from sarekc.editing.files import path_of
from sarekc.typecheck.modules import LIBRARY
from tests.editing.asking import at_cursor, place

TOOLS = "type t = { x : int32 }\nlet twice a = a + a\nlet%kernel clear (v : int32 vector) = v.(0) <- 0\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let a = 1\nlet a = ‸a + 1", "main.sarek:1:5"),
        ("let rec f n = if n = 0 then 0 else ‸f (n - 1)", "main.sarek:1:9"),
        ("let f a b = a‸+b", "main.sarek:1:7"),
        ("type t = A of int32 | B of int32\nlet f (A n | B n) = ‸n", "main.sarek:2:10"),
        ("type a = { x : int32 }\ntype b = { x : bool }\nlet f (r : a) = r.‸x", "main.sarek:1:12"),
        ("type a = { x : int32 }\nlet f x = { ‸x }", "main.sarek:2:7"),
        ("type a = { inner : ‸b } and b = { x : int32 }", "main.sarek:1:28"),
        ("module M = struct let a = 1 end\nmodule N = M\nlet b = ‸N.a", "main.sarek:2:8"),
        ("module M = struct module M = struct let a = 1 end end\nlet b = M.‸M.a", "main.sarek:1:26"),
        ("let f = Tools.‸twice 1", "tools.sarek:2:5"),
        ("open Tools\nlet f r = r.‸x", "tools.sarek:1:12"),
        ("let f = To‸ols.twice 1", "tools.sarek:1:1"),
        ("let clear = 1\nopen Tools\nlet%pipeline p (v : int32 vector) = ‸clear v", "tools.sarek:3:12"),
        ('let f a : int32 = [%native { cuda = "${‸a}" }]', "main.sarek:1:7"),
        ("let side = 8\nlet%kernel k (v : int32 vector) = () [@@block ‸side]", "main.sarek:1:5"),
        ("let broken x = )\nlet f = ‸broken", "main.sarek:1:5"),
        ("let f = ‸sqrt", None),
    ],
)
def test_definition(tmp_path, text, expected):
    workspace, path, offset = at_cursor(tmp_path, text, tools=TOOLS)
    found = workspace.definition(path, offset)
    assert (found and place(found)) == expected


def test_the_library_can_be_walked_into(tmp_path):
    workspace, path, offset = at_cursor(tmp_path, "let f x = Block.‸reduce max x")
    found = workspace.definition(path, offset)
    assert (path_of(found.source), found.text) == (LIBRARY / "block.sarek", "reduce")
    for file in LIBRARY.glob("*.sarek"):
        assert workspace.check(file, lint=True).diagnostics == ()
    inner = workspace.definition(LIBRARY / "block.sarek", found.source.text.index("Warp.reduce") + 6)
    assert (path_of(inner.source).name, inner.text) == ("warp.sarek", "reduce")


def test_references_are_found_in_closed_files_and_not_by_spelling(tmp_path):
    others = {"tools": TOOLS, "user": "open Tools\nlet b = twice 2 (* twice *)", "stranger": "let twice = 1"}
    workspace, path, offset = at_cursor(tmp_path, "let a = Tools.‸twice 1\nlet twice = 0", **others)
    found = [(place(each.span), each.is_definition) for each in workspace.references(path, offset)]
    assert sorted(found) == [("main.sarek:1:15", False), ("tools.sarek:2:5", True), ("user.sarek:2:9", False)]
    assert len(workspace.references(path, offset, in_file_only=True)) == 1


def test_references_of_a_built_in(tmp_path):
    workspace, path, offset = at_cursor(tmp_path, "let f x = ‸sqrt (sqrt (exp x))\nlet g sqrt = sqrt")
    assert [place(each.span) for each in workspace.references(path, offset)] == ["main.sarek:1:11", "main.sarek:1:17"]


def test_symbols(tmp_path):
    text = (
        TOOLS
        + "[@@block 8]\nmodule M = struct\n  let a, b = (1l, true)\nend\nlet%pipeline half (v : int32 vector) = (\n"
    )
    workspace, path, _ = at_cursor(tmp_path, text)

    def shown(symbols):
        return [(each.name, each.kind.name, each.span.text.count("\n") + 1, *shown(each.children)) for each in symbols]

    assert shown(workspace.symbols(path)) == [
        ("t", "TYPE", 1, ("x", "FIELD", 1)),
        ("twice", "FUNCTION", 1),
        ("clear", "KERNEL", 2),
        ("M", "MODULE", 3, ("a", "CONSTANT", 1), ("b", "CONSTANT", 1)),
        ("half", "KERNEL", 1),
    ]


def test_answers_follow_buffers_and_the_disk(tmp_path):
    workspace, path, _ = at_cursor(tmp_path, "let a : int32 = Tools.a")
    tools = tmp_path / "tools.sarek"

    def codes():
        return [each.code for each in workspace.check(path).diagnostics]

    assert codes() == ["unknown-module"]
    assert tools.resolve() in workspace.check(path).depends_on
    workspace.set_buffer(tools, "let a = 1")
    assert codes() == []
    tools.write_text("let a = true")
    assert codes() == []
    workspace.drop_buffer(tools)
    assert codes() == ["type-mismatch"]
    tools.write_text("let b = 1")
    assert codes() == ["unknown-name"]
    tools.unlink()
    assert codes() == ["unknown-module"]


def test_an_import_is_traced_to_the_word_that_leads_to_it(tmp_path):
    workspace, path, _ = at_cursor(tmp_path, "let a = 1\nlet b = Near.c", near="let c = Far.d", far="let d = missing")
    imported = workspace.check(path).imported_at
    assert {file.name: place(word) for file, word in imported.items()} == dict.fromkeys(
        ("near.sarek", "far.sarek"), "main.sarek:2:9"
    )


def test_lowering_adds_its_errors(tmp_path):
    workspace, path, _ = at_cursor(tmp_path, "let%kernel k (v : int32 vector) = if thread_idx_x = 0 then barrier ()")
    assert workspace.check(path).diagnostics == ()
    assert [each.code for each in workspace.check(path, lowered=True).diagnostics] == ["divergent-barrier"]
