"""In each example, `»` stands before every token that is blamed, and takes no column."""

import re
from textwrap import dedent, indent

import pytest

from sarekc.diagnostics.span import Source
from sarekc.lint.indentation import misleading_indentation
from sarekc.syntax.parser import parse_file

MISLEADING = {
    "were inside the `if`": [
        "if c then\n  a;\n  »b",
        "if c then a;\n  »b",
        "if c then a; »b",
        "if c then\n  a; »b",
        "if c then a\nelse\n  b;\n  »d;\n  e",
        "if c then a\nelse if d then\n  b;\n  »e",
        "if c then\n  v.(i) <- f (x);\n  »(f x).(i) <- 2",
        "if c then\n  a;\n  (* Why. *)\n  »let x = 1 in\n  b x",
        "if[@divergent] c then\n  a;\n  »b",
        "if c then\n\ta;\n\t»b",
        "if c then\n  for i = 0 to 1 do a done;\n  »b",
        "for i = 0 to 1 do if c then\n  a;\n  »b\ndone",
        "begin\n  if c then\n    a;\n    »b\nend",
        "(if c then\n   a;\n   »b)",
        "if c then\n  (if d then a);\n  »b",
        "if c then a\nelse\n  (match x with A -> a | B -> b);\n  »d",
        "if c then\n  begin a end;\n  »b",
    ],
    "came after the `if`": [
        "if c then let x = 1 in a x;\n»b",
        "if c then\n  let x = 1 in\n  a x;\n»b;\nd",
        "if c then a\nelse\n  let x = 1 in\n  a x;\n»b",
        "if c then begin\n  a\nend else\n  let x = 1 in\n  a x;\n»b",
        "if c then a\nelse if d then let x = 1 in a x;\n»b",
        "if c\nthen let open M in a;\n»b",
    ],
    "came after the `match`": [
        "match x with\n| A -> a\n| B -> b;\n»c",
        "match x with\n  | A -> a\n  | (B | C) ->\n    b;\n    c;\n»d",
        "match x with A -> a | B -> b;\n»c",
        "if c then\n  match x with\n  | A -> a;\n»b",
    ],
    "came after the `function`": ["function\n| A -> a;\n»b"],
    "came after the `fun`": ["each v @@ fun i ->\n  a i;\n»b"],
    "lined up with an outer `if`": [
        "if c then\n  if d then a\n»else b",
        "if c then if d then a\n»else b",
        "if c then\n  if d then begin\n    a\n  end\n»else begin\n  b\nend",
        "if c then\n  let x = 1 in\n  if d then a\n  else if e then b\n»else f",
        "if c then a\nelse if d then\n  if e then b\n»else f",
    ],
    "those of an outer match": [
        "match x with\n| A ->\n  match y with\n  | C -> a\n»| _ -> b\n| _ -> c",
        "match x with\n| A -> match y with C -> a | D -> b\n»| B -> c",
        "function\n| A ->\n  let y = 1 in\n  if c then a else match y with\n    | 0 -> a\n»| _ -> b",
    ],
}
CLEAR = [
    "if c then a;\nb",
    "if c then\n  a;\nb",
    "if c then begin\n  a;\n  b\nend;\nd",
    "if c then (a; b); d",
    "if c then\n  (a; b); d",
    "if c then\n  begin\n    a\n  end;\nb",
    "(if c then a); b",
    "begin[@x] if c then a end; b",
    "f (if c then a else b); d",
    "f M.(if c then a else b); d",
    "if c then a;\n(* Why. *) b",
    "let x = if c then a else b in\n  f x",
    "let g () = if c then a; b in\ng ()",
    "if c then\n  let x = 1 in\n  a x;\n  b",
    "if c then (let x = 1 in a x);\nb",
    "if c then a\nelse if d then let x = 1 in a x;\n  b",
    "if c then () else\nlet x = 1 in\na x;\nb",
    "if c then () else let x = 1 in\na x;\nb",
    "(match x with\n | A -> a\n | B -> b);\nc",
    "match x with\n| A -> a\n| B ->\n  b;\n  c",
    "match x with\n| A -> (a;\nb)",
    "match x with None -> () | Some y ->\na y;\nb",
    "each v (fun i ->\n  a i);\nb",
    "each v @@ fun i ->\na i;\nb",
    "if c then\n  if d then a\n  else b",
    "if c then\n  (if d then a)\nelse b",
    "if c then\n  if d then a else b\nelse e",
    "if c then\n  v.(0) <- if d then 1\n  else 2",
    "if c then a\nelse if d then b\nelse e",
    "match x with\n| A ->\n  (match y with\n   | C -> a)\n| B -> b",
    "match x with\n| A -> a\n| B ->\n  match y with\n  | C -> a\n  | D -> b",
    "match x with\n| A -> a\n| B ->\nmatch y with\n| C -> a\n| D -> b",
    "match x with\n  A -> a\n| B ->\nmatch y with\n  C -> a\n| D -> b",
]


def warnings_and_marks(body):
    marked = "let f () =\n" + indent(dedent(body), "  ")
    marks = [found.start() - count for count, found in enumerate(re.finditer("»", marked))]
    source = Source("k.sarek", marked.replace("»", ""))
    return list(misleading_indentation(parse_file(source), source)), marks


@pytest.mark.parametrize(("words", "body"), [(words, body) for words, bodies in MISLEADING.items() for body in bodies])
def test_misleading(words, body):
    warnings, marks = warnings_and_marks(body)
    assert [warning.span.start for warning in warnings] == marks
    assert words in warnings[0].message
    assert "\n" not in warnings[0].span.text


@pytest.mark.parametrize("body", CLEAR)
def test_clear(body):
    assert warnings_and_marks(body) == ([], [])


def test_a_long_chain_needs_no_stack():
    warnings, marks = warnings_and_marks("if c then a\nelse " * 2000 + "b;\n  »d")
    assert [warning.span.start for warning in warnings] == marks
