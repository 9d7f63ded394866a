"""What the parser gives beside a correct program's tree: the comments, and the parts of a broken file that parse."""

import pytest

from sarekc.diagnostics.limits import MAX_BRACKET_DEPTH, MAX_SYNTAX_ERRORS
from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.parser import parse_file, parse_partial_file


@pytest.mark.parametrize("name", ["k.sarek", "k.ml"])
def test_comments_are_kept_with_their_places(name):
    text = '(** a (* nested *) "*)" *)\nlet s = "(* no *)" (* b\n *) let t = ( * ) (**)'
    comments = parse_file(Source(name, text)).comments
    assert [(span.line, span.column, span.text) for span in comments] == [
        (1, 1, '(** a (* nested *) "*)" *)'),
        (2, 20, "(* b\n *)"),
        (3, 19, "(**)"),
    ]


def test_a_broken_file_keeps_its_comments():
    file = parse_partial_file(Source("k.sarek", "let a = (* one *) )\n(* two *)"))
    assert ([span.text for span in file.comments], len(file.errors)) == (["(* one *)", "(* two *)"], 1)


def outline(items):
    def line(item):
        match item:
            case ast.Skipped(names):
                return f"?({', '.join(' '.join(name) for name in names)})"
            case ast.Module(name, body):
                return f"{name}({outline(body)})"
            case ast.Let(_, (binding,)):
                return binding.pattern.name
        return item.name

    return " ".join(map(line, items))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let a = 1\nlet f x = )\nlet b = 2", "a ?(value f) b"),
        ("let a = 1\nlet b = 1x\nlet c = 2", "a ?(value b) c"),
        ("let a = 1 )\nlet b = 2", "?(value a) b"),
        ("let[@inline] rec f x = ) and g y = 1\nlet b = 2", "?(value f, value g) b"),
        ("let a, b = )", "?(value a, value b)"),
        ("let ( +| ) a b = )", "?(value +|, value a, value b)"),
        ("let f x =\n  g x;\nlet b = 2\nlet c = 3", "?(value f, value b) c"),
        ("let a = 1\nlet f x =\n  g x\n  let y = 2 in y\nlet b = 2", "a ?(value f) b"),
        ("type t = { x : int, y : int }\nlet b = 2", "?(type t, field x, field y) b"),
        ("type t = A of | B", "?(type t, constructor A, constructor B)"),
        ("let%kernel k (v : int vector) = v[0]\nlet b = 2", "?(kernel k) b"),
        ("module M = struct\n  let a = 1\n  let b = )\n  let c = 2\nend\nlet d = 3", "M(a ?(value b) c) d"),
        ("module M = struct\n  let a = )\n  let b = )\nend\nlet d = 3", "M(?(value a) ?(value b)) d"),
        ("let a = 1\nmodule M = struct\n  let b = 2\nlet c = 3", "a ?(module M, value c)"),
    ],
)
def test_a_broken_item_leaves_its_names_in_its_place(text, expected):
    file = parse_partial_file(Source("k.sarek", text))
    assert (outline(file.items), bool(file.errors)) == (expected, True)


def test_a_host_file_keeps_the_kernels_that_parse():
    text = "let[@sarek.module] f x = if x\nlet a = [%kernel fun v -> v[0]]\nlet b = [%kernel fun v -> ()]"
    file = parse_partial_file(Source("host.ml", text))
    assert (outline(file.items), len(file.errors)) == ("?(value f) ?(kernel a) b", 2)


def test_the_text_after_the_last_reported_error_is_skipped():
    file = parse_partial_file(Source("k.sarek", "let a = )\n" * MAX_SYNTAX_ERRORS + "let b = 1"))
    assert outline(file.items[-1:]) == "?(value a, value b)"


def test_a_file_past_a_limit_is_skipped_whole():
    file = parse_partial_file(Source("k.sarek", "let a = 1 let b = " + "(" * (MAX_BRACKET_DEPTH + 1)))
    (skipped,) = file.items
    assert ([error.code for error in file.errors], skipped.possible_names) == (["limit"], {"let", "a", "b"})
