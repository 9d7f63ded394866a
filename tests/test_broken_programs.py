"""One run reports a file's syntax, type and uniformity errors together, and nothing that only follows from them."""

from pathlib import Path

import pytest

import sarekc
from sarekc.cli.main import main
from sarekc.diagnostics.span import Source
from sarekc.registry.registry import Registry
from sarekc.typecheck.describe import show
from sarekc.typecheck.program import check_partial_program

DIVERGES = "if thread_idx_x < 4 then barrier ()"
THREE_KINDS = f"""let broken x = x + )
let wrong x = x + true
let%kernel uses_both (v : int32 vector) = v.(0) <- broken (wrong 1); {DIVERGES}
let%kernel diverges (v : int32 vector) = {DIVERGES}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def errors(text, **options):
    with pytest.raises(sarekc.CompileError) as caught:
        sarekc.compile_source(text, **options)
    return [f"{each.span.source.name}:{each.span.line} {each.code}" for each in caught.value.diagnostics]


def codes(text, **options):
    return [error.split()[1] for error in errors(text, **options)]


def test_one_run_reports_all_three_kinds_and_writes_nothing(capsys):
    Path("k.sarek").write_text(THREE_KINDS)
    assert main(["build", "k.sarek", "--target", "all", "--out-dir", "out"]) == 1
    headings = [line.split(": ")[:2] for line in capsys.readouterr().err.splitlines() if ": error[" in line]
    assert [(place.split(":")[1], kind) for place, kind in headings] == [
        ("1", "error[syntax]"),
        ("2", "error[type-mismatch]"),
        ("4", "error[divergent-barrier]"),
    ]
    assert list(Path().iterdir()) == [Path("k.sarek")]


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("let f x = )", "v.(0) <- f 1 2 + f true"),
        ("let f = true\nlet f x = )", "v.(0) <- f 1"),
        ("let sqrt x y = )", "v.(0) <- sqrt 1 2"),
        ("let f x = )\nlet g x = f x\nlet h = g 1", "v.(0) <- h"),
        ("let ( +| ) a b = )", "v.(0) <- 1 +| 2"),
        ("let rec f x = ) and g x = x", "v.(0) <- g 1"),
        ("let f x =\n  ignore x;\nlet g = 1", "v.(0) <- g"),
        ("let f x =\n  ignore x\n  let y = 1 in y", "v.(0) <- f 1"),
        ("let { n = 4", "v.(0) <- n"),
        ("let ( let + ) a b = a", "v.(0) <- 1 + true"),
        ("let a = 1\n  rec f x = x", "v.(0) <- f 1"),
        ("lett n = 4", "v.(0) <- n"),
        ("type p let = { x : int32 }", "v.(0) <- { x = 1 }.x"),
        ("type p = { x : int32, y : int32 }", "let a : p = { x = 1; y = 2 } in v.(0) <- a.x"),
        ("type q = { x : bool }\ntype p = { x : int32, y : int32 }", "let a = { x = 1; y = 2 } in v.(0) <- a.x"),
        ("type 'a t = A of | B", "match (B : int32 t) with A n -> v.(0) <- n | B -> ()"),
        ("type P = int32", "v.(0) <- (1 : p)"),
        ("module M = struct\n  let f = )\nend", "v.(0) <- M.f + M.(f)"),
        ("module M (X : S) = struct\n  let f = 1\nend", "v.(0) <- M.f"),
        ("module M = struct let f = 1 end\nopen M)", "v.(0) <- f"),
        ("opn Int32", "v.(0) <- of_float32 1.0"),
        ("let%sarek_intrinsic f = { cuda = 1 }", "v.(0) <- f 1"),
    ],
)
def test_what_uses_a_skipped_definition_is_neither_blamed_nor_lowered(definition, use):
    assert codes(f"{definition}\nlet%kernel k (v : int32 vector) = {DIVERGES}; {use}") == ["syntax"]


@pytest.mark.parametrize(
    ("definition", "use", "code"),
    [
        ("let f x = nothing\nlet g x = f x", "v.(0) <- g 1", "unknown-name"),
        ("type p = { x : nothing }\ntype q = { p : p }", "ignore (fun (a : q) -> a.p.x)", "unknown-type"),
        ("type t = A of nothing | B", "ignore B", "unknown-type"),
        ("open Nothing", "()", "unknown-module"),
        ("let () = assert (1 + true = 2)\nlet n = nothing + 0 * 1", "v.(0) <- n", "type-mismatch unknown-name"),
    ],
)
def test_what_uses_an_ill_typed_definition_is_not_lowered(definition, use, code):
    assert codes(f"{definition}\nlet%kernel k (v : int32 vector) = {DIVERGES}; {use}") == code.split()


def test_a_match_on_a_skipped_type_has_no_unused_case():
    assert codes("type s = A of int32 * | B\nlet g x = match x with A n -> n | B -> 0") == ["syntax"]


def test_the_user_of_a_skipped_definition_still_gets_its_own_errors():
    text = "let f x = )\nlet%kernel k (v : int32 vector) =\n  v.(0) <- f x;\n  v.(1) <- true"
    assert codes(text) == ["syntax", "unknown-name", "type-mismatch"]


def test_a_pipeline_may_launch_a_skipped_kernel():
    text = "let%kernel min (v : int32 vector) = v[0]\nlet%pipeline p (v : int32 vector) = min v"
    assert codes(text) == ["syntax"]


def test_a_broken_module_lends_the_definitions_that_are_right():
    Path("lib.sarek").write_text(f"let broken = )\nlet wrong = 1 + true\nlet wait () = {DIVERGES}")
    text = "let%kernel a (v : int32 vector) = v.(0) <- Lib.broken + Lib.wrong\nlet%kernel b () = Lib.wait ()"
    assert errors(text) == ["lib.sarek:1 syntax", "lib.sarek:2 type-mismatch", "lib.sarek:3 divergent-barrier"]


def test_an_unclosed_comment_in_a_module_hides_names_without_blame():
    Path("lib.sarek").write_text("let a = 1\n(* oops\nlet b = 2")
    assert errors("open Lib\nlet%kernel k (v : int32 vector) = v.(0) <- b") == ["lib.sarek:2 syntax"]


def test_a_host_file_reports_all_three_kinds():
    text = f"""let[@sarek.module] f x = if x
let a = [%kernel fun (v : int32 vector) -> v.(0) <- f 1]
let b = [%kernel fun (v : int32 vector) -> v[0] <- 1]
let c = [%kernel fun (v : int32 vector) -> v.(0) <- true]
let d = [%kernel fun (v : int32 vector) -> {DIVERGES}]
"""
    expected = ["h.ml:1 syntax", "h.ml:3 syntax", "h.ml:4 type-mismatch", "h.ml:5 divergent-barrier"]
    assert errors(text, name="h.ml") == expected


@pytest.mark.parametrize("options", [{"kernel": "k"}, {"defines": {"n": 2}}, {"defines": {"absent": 2}}])
def test_an_option_is_not_blamed_for_a_syntax_error(options):
    assert codes("let n = )\nlet%kernel k () = )", **options) == ["syntax", "syntax"]


def test_the_partial_tree_and_types_come_without_an_exception():
    checked = check_partial_program(Source("k.sarek", f"{THREE_KINDS}let half x = x /. 2.0G"), registry=Registry())
    assert [type(item).__name__ for item in checked.file.items] == ["Skipped", "Let", "Kernel", "Kernel", "Let"]
    assert [each.code for each in checked.diagnostics] == ["syntax", "type-mismatch"]
    assert [entry.name for entry in checked.entry_points] == ["uses_both", "diverges"]
    assert [kernel.name for kernel in checked.program.kernels] == ["diverges"]
    types = {binding.name: show(binding.type) for binding in checked.bindings}
    assert (types["half"], types["v"]) == ("float64 -> float64", "int32 vector")
