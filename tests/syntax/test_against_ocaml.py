"""OCaml is the oracle for precedence: it must read a random text, and our fully bracketed print of it, alike."""

import os
import random
import re
import shutil
import subprocess

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from tests.syntax.printing import expression, show

OPERATORS = "+ - * / +. -. *. ** mod land lor lxor lsl lsr asr = <> < >=. != && || |> @@ := , ; ^ %> $ +| **."
SIMPLE = ("a", "b", "M.c", "1", "2.5", "3l", "()", "true", "None", "( + )", "M.( * )")
SIMPLE_FORMS = (
    *("(E)", "(E : T)", "S .f", "S .M.f", "S .(E)", "S .{E, E}"),
    *("! S", "{ f = E; g }", "{ S with f = E }", "[| E |]"),
)
FORMS = (
    *["E O E"] * 12,
    *("a S", "a S S", "Some S", "- E", "-. E", "assert S", "begin E end", "a.(E) <- E", "S .f <- E"),
    *("if E then E", "if E then E else E", "if E then E else E", "let P = E in E", "let rec f x = E and g = E in E"),
    *("let open M in E", "match E with P -> E", "match E with | P when E -> E | P -> E", "fun x (P) -> E"),
    *("for i = E to E do E done", "while E do E; done"),
)
PATTERNS = ("x", "_", "None", "1", "-1", "P, P", "P | P", "P as y", "Some P", "(P)", "(P : T)", "{ f = P; g = P }")
TYPES = ("int", "'a", "_", "M.t", "T vector", "T * T", "T -> T", "(T)", "(T, T) pair")


def generate(rng, symbol, depth):
    if symbol == "O":
        return rng.choice(OPERATORS.split())
    leaves, forms = {
        "E": (SIMPLE, (*FORMS, "S", "S")),
        "S": (SIMPLE, SIMPLE + SIMPLE_FORMS),
        "P": (PATTERNS[:5], PATTERNS),
        "T": (TYPES[:4], TYPES),
    }[symbol]
    form = rng.choice(forms if depth else leaves)
    return re.sub(r"\b[ESOPT]\b", lambda hole: generate(rng, hole[0], rng.randrange(depth // 2, depth)), form)


# Prints one line for each line that it reads: the tree, in OCaml's own canonical form, or `refused`.
READER = """
#directory "+compiler-libs";;
#load "ocamlcommon.cma";;
let () = try while true do
  let line = input_line stdin in
  print_endline (match Parse.expression (Lexing.from_string line) with
    | tree -> String.map (function '\\n' -> ' ' | c -> c) (Pprintast.string_of_expression tree)
    | exception _ -> "refused")
done with End_of_file -> ()
"""


def read_with_ocaml(texts, folder):
    if not shutil.which("ocaml"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs OCaml: apt-get install ocaml-nox")
    (folder / "reader.ml").write_text(READER)
    command = ["ocaml", "-w", "-a", "reader.ml"]
    done = subprocess.run(command, cwd=folder, input="\n".join(texts), text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def bracketed(text):
    try:
        return show(expression(text))
    except CompileError:
        return "refused ("


def test_sparsely_bracketed_expressions_parse_as_in_ocaml(tmp_path):
    rng = random.Random(1)
    texts = [generate(rng, "E", rng.randint(2, 4)) for _ in range(2000)]
    trees = read_with_ocaml([*texts, *map(bracketed, texts)], tmp_path)
    theirs, ours = trees[: len(texts)], trees[len(texts) :]
    assert theirs.count("refused") < len(texts) // 5
    different = [(text, a, b) for text, a, b in zip(texts, theirs, ours, strict=True) if a != b]
    assert sorted(different, key=lambda row: len(row[0]))[:8] == []
