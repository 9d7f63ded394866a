"""The style, by example. `style.sarek` shows the layout of code, and the tables here that of everything else."""

import re
from pathlib import Path

import pytest

from tests.formatting.judging import judged

STYLE = Path(__file__).with_name("style.sarek").read_text(encoding="utf-8")
LONG = "(* " + "long " * 30 + "*)"


@pytest.mark.parametrize("space", [" ", "\n", "\n\t   "])
def test_the_layout_of_code_does_not_depend_on_how_it_was_written(space):
    respaced = re.sub(r"(?s)(\{\|.*?\|\}|\n\n)|\s+", lambda found: found[1] or space, STYLE)
    assert judged(respaced) == STYLE


@pytest.mark.parametrize(("extra", "lines"), [(0, 1), (1, 2)])
def test_a_line_has_120_columns(extra, lines):
    assert judged("let a = " + "b" * (112 + extra)).count("\n") == lines


EXAMPLES = {
    "nothing": (" \n\n", ""),
    "only comments": ("\n (* a *)\n\n\n(* b *) (* c *)", "(* a *)\n\n(* b *) (* c *)\n"),
    "blank lines between items and steps": (
        "\n\nlet a = 1\n\n\n\nlet b =\n\n  let c =\n\n 2 in\n\n\n f\n\n c;\n \t\n c\n\n\n",
        "let a = 1\n\nlet b =\n  let c = 2 in\n\n  f c;\n\n  c\n",
    ),
    "optional marks": (
        "let a = function[@b] | C -> { d = (e;); f; } type g = | H let i = begin [| j; |]; end",
        "let a = function[@b]\n  | C -> { d = (e); f }\ntype g = H\nlet i = begin [| j |] end\n",
    ),
    "semicolons that are not optional": ("let a = [| fun b -> c;\n; d |];\n;;", "let a = [| fun b -> c; ; d |]; ;;\n"),
    "spaces inside tokens": ("let %kernel k a = b [@@ c 1]", "let%kernel k a =\n  b\n[@@c 1]\n"),
    "trailing comments": (
        "let a = (* 1 *)\nlet b = 2 in     (* 2 *)\nif b then c (* 3 *)\nelse d (* 4 *)",
        "let a = (* 1 *)\n  let b = 2 in (* 2 *)\n  if b then c (* 3 *)\n  else d (* 4 *)\n",
    ),
    "a long trailing comment breaks nothing": (f"let a = f b c {LONG}\n", f"let a = f b c {LONG}\n"),
    "comments inside a line": (
        "let a = let b = f(*1*)2(*3*)in b",
        "let a =\n  let b = f (*1*) 2 (*3*) in\n  b\n",
    ),
    "a comment stays with its case": (
        "let a = function A -> 1 (* a *) | B -> 2 (* b *) | C -> 3",
        "let a = function\n  | A -> 1 (* a *)\n  | B -> 2 (* b *)\n  | C -> 3\n",
    ),
    "a comment that comes to end a line": (
        f"let a = let b = f c {LONG} in b",
        f"let a =\n  let b =\n    f c {LONG}\n  in\n  b\n",
    ),
    "comments before what closes a body": (
        "let a = while b do\n(* 1 *)\nc;\n(* 2 *)\ndone\n(* 3 *)",
        "let a =\n  while b do\n    (* 1 *)\n    c\n    (* 2 *)\n  done\n(* 3 *)\n",
    ),
    "comments before a case and an else": (
        "let a = match b with\n(* 1 *)\n| C -> if d then e\n(* 2 *)\nelse f",
        "let a =\n  match b with\n  (* 1 *)\n  | C ->\n      if d then e\n      (* 2 *)\n      else f\n",
    ),
    "separators move ahead of comments": (
        "type t = { a : b (* 1 *)\n ; c : d (* 2 *)\n }",
        "type t = {\n  a : b; (* 1 *)\n  c : d; (* 2 *)\n}\n",
    ),
    "a comment where no line would break": (
        "let (* 1 *)\na = b.\n(* 2 *)\nc",
        "let (* 1 *)\n  a =\n  b.\n    (* 2 *)\n    c\n",
    ),
    "the text of a comment": ("   (* a  \n\n\t b *)   let c = 1", "(* a  \n\n      b *)\nlet c = 1\n"),
    "a comment that stays keeps its tabs": ("(* a\n\tb *)\nlet c=1", "(* a\n\tb *)\nlet c = 1\n"),
    "a comment moves as a whole": (
        "let a =\n(*\n  b\n\n    c\n*)\n\t(* d\n\t   e *)\n\tf;      (* g\n\t           h *)\n  i",
        "let a =\n  (*\n    b\n\n      c\n  *)\n  (* d\n     e *)\n  f; (* g\n        h *)\n  i\n",
    ),
    "comments that end a definition": (
        " let a = b\n     (* 1 *)\n (* 2 *)\n let%kernel c d = e\n\t(* 3 *)\n[@@f]\n\n (* 4 *)\nlet g = h\n (* 5 *)",
        "let a = b\n  (* 1 *)\n(* 2 *)\nlet%kernel c d =\n  e\n  (* 3 *)\n[@@f]\n\n(* 4 *)\nlet g = h\n  (* 5 *)\n",
    ),
    "a comment stops at the margin": ("     (* a\n  b\n   c *)", "(* a\nb\n c *)\n"),
    "a comment that wraps to the left": ("let a  =  b    (* c\n   d *)", "let a = b (* c\n   d *)\n"),
    "operands line up under comments": (
        "let a = b + (* 1 *)\nc + (* 2 *)\nd",
        "let a =\n  b + (* 1 *)\n  c + (* 2 *)\n  d\n",
    ),
    "the text of a string": ('let a = "b  \n\n\n  c\\\n d"', 'let a = "b  \n\n\n  c\\\n d"\n'),
}


@pytest.mark.parametrize(("written", "expected"), EXAMPLES.values(), ids=EXAMPLES)
def test_example(written, expected):
    assert judged(written) == expected
