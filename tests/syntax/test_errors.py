"""Syntax errors: where they point, and what they say."""

import random

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.limits import MAX_SYNTAX_ERRORS
from sarekc.syntax.lexer import lex
from sarekc.syntax.other_languages import other_language_hint
from tests.syntax.printing import items

HEADING = "let%kernel k (v : int vector) =\n  "

# `@` stands before the place that the error must point at. The words must be in the message or the hint.
IN_A_KERNEL = [
    ("let i = @0\n  v.(i) <- 1", "needs an `in`"),
    ("let i = @0\n  let j = 1 in j", "needs an `in`"),
    ("let i = g @0\n  f i\nlet z = 1", "needs an `in`"),
    ("let i = 0@;\n  v.(i) <- 1", "`in` in place of the `;`"),
    ("let a = 1 @in\n\nlet z = 1", "expected an expression after `in`"),
    ("v.(0) <- 1@;\nlet z = 1", "cannot end in `;`"),
    ("@if a < b\n    v.(0) <- 1", "has no `then`"),
    ("@for i = 0 to 3\n    v.(i) <- 1\n  done", "has no `do`"),
    ("for i = 0 to 3 @do\n    v.(i) <- 1\nlet z = 2", "has no `done`"),
    ("@match x | A -> 1", "has no `with`"),
    ("@begin a; b", "has no `end`"),
    ("v.(0) <- @(1 + 2;\n  v.(1) <- 2\nlet a = 1", "has no `)`"),
    ("v.(0) <- 1 + 2@)", "closes nothing"),
    ("v.(0) <- @1\n  v.(1) <- 2", "expected `;`"),
    ("f @1\n  if a then b", "expected `;`"),
    ("f @fun x -> x", "needs brackets"),
    ("if a then b; c @else d", "between `begin` and `end`"),
    ("f (1 +@) 2", "expected an expression, but found `)`"),
    ("f (a : @)", "expected a type"),
    ("@(* open (* *)\n  v", "comment is never closed"),
    ('@(* 5" wide *) v', "starts a string even in a comment"),
    ("@(*) 1 2", "`( * )`"),
    ('f @"a;\n  f "b"', "string is never closed"),
    ('f "@\\999"', "out of range"),
    ("v@[i + 1] <- 1", "`v.(i + 1)`"),
    ("m@[i, j + 1] <- 1", "`m.{i, j + 1}`"),
    ("m@[i][j] <- 1", "`m.{i, j}`"),
    ("@// add them, if any\n  v.(0) <- 1", "`(* like this *)`"),
    ("if (a) @{ v.(0) <- 1; }", "braces do not group"),
    ("for @(int i = 0; i < n; i++) {}", "`for i = first to last"),
    ("x@++;\n  y", "`x := x + 1`"),
    ("x @<- 1", "`x := ...`"),
    ("match x with A @=> 1", "`->`"),
    ("if a then b @elif c then d", "`else if`"),
    ("c @? a : b", "`if c then a else b`"),
    ("@1.0f", "write `1.0`"),
    ("f @.5", "`0.5`"),
    ("v.(0) <- @\u22121", "MINUS SIGN"),
    ("v.(0)@\u00a0<- 1", "NO-BREAK SPACE"),
    ("f @\u201ca\u201d", 'plain `"`'),
    ("let @val = 1 in 2", "`val` is a keyword"),
    ("@try f () with _ -> 1", "no exceptions"),
    ("f @[1; 2]", "no lists"),
    ("f @~x:1", "no labelled"),
    ("@object end", "no objects"),
    ("@'a'", "no characters"),
    ("@let%shard s = 1 in 2", "did you mean `let%shared`?"),
    ("@Pair 1 2", "`Pair (a, b)`"),
]
AT_THE_TOP = [
    ("let x = 1 @in x", "takes no `in`"),
    ("let f x @== 1", "one `=`"),
    ("@lett x = 1", "did you mean `let`?"),
    ("type @T = int", "small letter"),
    ("type t = { a : int@, b : int }", "separated by `;`"),
    ("type t = Box of @{ w : int }", "no inline records"),
    ("module F @(X : S) = struct end", "no functors"),
    ("@#define N 3", "`let n = 16`"),
    ("let%kernel @k = 1", "has no parameters"),
    ("let%kernel k (a : int vector@, b : int) = ()", "its own brackets"),
    ("let k = snd @[%kernel fun x -> x]", "on its own"),
    ("let k = [%kernel @f (); fun x -> x]", "before a kernel's parameters"),
    ("let%sarek_intrinsic @f = { cuda = 1 }", "needs a type"),
    ("let%sarek_include _ = @Defs", "name of a file"),
]


def errors(text):
    with pytest.raises(CompileError) as caught:
        items(text)
    return caught.value.diagnostics


@pytest.mark.parametrize(("text", "words"), [(HEADING + text, words) for text, words in IN_A_KERNEL] + AT_THE_TOP)
def test_slip(text, words):
    (diagnostic,) = errors(text.replace("@", ""))
    assert words in f"{diagnostic.message}\n{diagnostic.hint}"
    assert (diagnostic.code, diagnostic.span.start) == ("syntax", text.index("@"))


def test_one_run_reports_each_broken_item():
    text = "let a = )\nlet b = 1\nmodule M = struct\n  let c = 1x\n  let d = if if\nend\nlet e = ]\nlet f = 2"
    assert [diagnostic.span.line for diagnostic in errors(text)] == [1, 4, 6, 7]


def test_an_error_at_the_first_token_does_not_hide_the_others():
    assert [diagnostic.span.line for diagnostic in errors("#define N 3\nlet a = )")] == [1, 2]


def test_a_body_that_is_not_indented_gives_one_error():
    assert len(errors("let f x =\nlet a = ) in\nlet b = 2 in\nlet c = 3 in\nc")) == 1


def test_the_errors_of_one_file_are_bounded():
    assert len(errors("let a = )\n" * 1000)) == MAX_SYNTAX_ERRORS


def test_hints_for_names_from_other_languages():
    assert "`=`" in other_language_hint("==")
    assert "`a mod b`" in other_language_hint("%")
    assert "`<- -`" in other_language_hint("<--")
    assert other_language_hint("sqrt") is None


SAMPLE = """open Std
module M = struct
  type 'a t = A of 'a * int | B [@@sarek.type]
  let[@sarek.module] rec f { x; _ } = function A (y, _) as z when y > 0 -> "s" | _ -> M.(g [| 1; -2 |])
end
let k = [%kernel let open M in fun (v : int vector) ->
  let%shared (s : int) = 4 in (* comment *)
  for i = 0 to 3 do if v.(i) < 0 then begin s.(i) <- { r with x = 1.5 }.x end else pragma ["unroll"] () done]
[@@block 1, 2]"""


@pytest.mark.parametrize("name", ["k.sarek", "k.ml"])
def test_a_mutated_program_parses_or_is_refused_with_a_message(name):
    words = [SAMPLE[token.start : token.end] for token in lex(SAMPLE).tokens] + ["\n", "\n", '"', "(*", "and", ";;"]
    rng = random.Random(2)
    refused = 0
    for _ in range(600):
        text = SAMPLE
        for _ in range(rng.randint(1, 3)):
            cut = rng.randrange(len(text) + 1)
            text = f"{text[:cut]} {rng.choice(words)} {text[cut + rng.choice((0, 0, 3, 20, 999)) :]}"
        try:
            items(text, name)
        except CompileError as error:
            assert str(error).startswith(f"{name}:")
            refused += 1
    assert 100 < refused < 600
