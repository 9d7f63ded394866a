import pytest

from tests.editing.asking import ROOT, at_cursor

KERNEL = "\nlet%kernel k (v : int32 vector) = v.(0) <- 0"


def warnings(folder, text, **others):
    workspace, path, _ = at_cursor(folder, text, **others)
    return [each for each in workspace.check(path, lint=True).diagnostics if each.code == "unused-name"]


@pytest.mark.parametrize(
    ("text", "unused"),
    [
        ("let f a b = let c = a in let d, _e = (1, 2) in 0", ["b", "c", "d"]),
        ("let f a = let a = 1 in a", ["a"]),
        ("let f () = for i = 0 to 3 do () done; for _ = 0 to 3 do () done", ["i"]),
        ("type t = A of int32 | B of int32\nlet f = function A n | B n -> 0", ["n"]),
        ("let f () = let rec loop n = loop n in 0", ["loop"]),
        ('let f a : int32 = [%native { cuda = "\\x24{a}" }]', []),
        ("let library_function x = x\nlet[@sarek.module_private] hidden = 1", ["hidden"]),
        ("let left = 1\nlet[@sarek.module] shared = 2\nlet () = ()" + KERNEL, ["left"]),
        ("let side = 8" + KERNEL + " [@@block side]", []),
        ("let%kernel k (v : 'a vector) (n : int32) = v.(0) <- v.(1) [@@types int32, float32]", ["n"]),
        (
            "let%kernel k (v : int32 vector) = let%shared (s : int32) = 8 in let%superstep load = v.(0) <- 0 in ()",
            ["s"],
        ),
        ("let side = 8\nlet other = 9" + KERNEL + "\nlet broken = side + (", ["other"]),
        ("let f picture = pictur", []),
    ],
)
def test_what_is_unused(tmp_path, text, unused):
    assert [each.span.text for each in warnings(tmp_path, text)] == unused


def test_each_fix_removes_its_warning(tmp_path):
    text = "type t = { x : int32; y : int32 }\nlet f { x : int32; y } a = let b = 1 in y"
    for warning in reversed(warnings(tmp_path, text)):
        text = text[: warning.fix.span.start] + warning.fix.replacement + text[warning.fix.span.end :]
    assert text.endswith("let f { x : int32 = _; y } _a = let _b = 1 in y")
    assert warnings(tmp_path, text) == []


@pytest.mark.parametrize("text", ["let f (Some x, _ | _, Some x) = 0", "let f _x = let x = 1 in _x"])
def test_no_fix_is_offered_that_would_break_the_program(tmp_path, text):
    assert [(each.span.text, each.fix) for each in warnings(tmp_path, text)] == [("x", None)]


def test_a_kernels_parameter_gets_no_fix_since_hosts_pass_it_by_name(tmp_path):
    (warning,) = warnings(tmp_path, "let%kernel k (v : int32 vector) = ()")
    assert (warning.message, warning.fix) == ("the parameter `v` is never used", None)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.sarek")), ids=lambda path: path.stem)
def test_the_examples_have_none(tmp_path, path):
    assert warnings(tmp_path, path.read_text(encoding="utf-8")) == []
