"""Every "did you mean" in source text has a fix, and applying the fix gives the program that was meant."""

import random
import re
from pathlib import Path

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.driver import Options, analyse
from sarekc.lint.skipped_kernels import no_kernel_note
from sarekc.stack import on_deep_stack
from sarekc.syntax.lexer import lex

EXAMPLES = Path(__file__).parents[2] / "examples"
KERNEL = "let%kernel k (v : float32 vector) = "
POINT = "type point = { width : float32; height : float32 }\n"
SHAPES = "module Shapes = struct type shape = Circle | Square type size = { width : int32 } let area = 1.0 end\n"

# Each `«wrong|right»` marks the slip and what its fix must write.
SLIPS = {
    "local": KERNEL + "let total = 1.0 in v.(0) <- «totl|total»",
    "in brackets": KERNEL + "let total = 1.0 in v.(0) <- ((«totl|total»))",
    "built-in": KERNEL + "v.(«global_idx_X|global_idx_x») <- 1.0",
    "operator": KERNEL + "v.(0) <- v.(1) «+..|+.» 1.0",
    "operator in brackets": KERNEL + "v.(0) <- ( «+..|+.» ) v.(1) 1.0",
    "operator that is a word": "let f x = x «mdo|mod» 2",
    "name that is near such an operator": "let f x node = x + «mode|node»",
    "member": KERNEL + "v.(0) <- Float32.«sqr|sqrt» 2.0",
    "member after a comment": SHAPES + KERNEL + "v.(0) <- Shapes . (* aera *) «aera|area»",
    "missing module": SHAPES + KERNEL + "v.(0) <- «area|Shapes.area»",
    "wrong module": KERNEL + "«Vector.fill|Array.fill» v 0 2 1.0",
    "native code": SHAPES + KERNEL + 'v.(0) <- [%native { cuda = "${«area|Shapes.area»}"; default = 1.0 }]',
    "module": KERNEL + "v.(0) <- «Flaot32|Float32».sqrt 2.0",
    "opened module": SHAPES + "open «Shaps|Shapes»\n" + KERNEL + "v.(0) <- area",
    "locally opened module": SHAPES + KERNEL + "v.(0) <- «Shaps|Shapes».(area)",
    "aliased module": SHAPES + "module S = «Shaps|Shapes»\n" + KERNEL + "v.(0) <- S.area",
    "inner module": "module Inner = struct module Inne = struct let x = 1.0 end end\n"
    + KERNEL
    + "v.(0) <- Inner.«Inner|Inne».x",
    "field": POINT + "let f (p : point) = p.«widht|width»",
    "field of an unknown type": POINT + "let f p = p.«widht|width»",
    "field in a record": POINT + "let p = { width = 1.0; «heigth|height» = 2.0 }",
    "field in a pattern": POINT + "let f { «widht|width» = w; height = h } = w +. h",
    "value of a punned field": POINT + "let f widht = { «width|width = widht»; height = widht }",
    "qualified field": SHAPES + "let f p = p.Shapes.«widht|width»",
    "constructor": "let f x = «Smoe|Some» x",
    "constructor in a pattern": SHAPES + "let f (s : Shapes.shape) = match s with «Circel|Circle» -> 1 | _ -> 2",
    "qualified constructor": SHAPES + "let s = Shapes.«Sqare|Square»",
    "type": "let f (x : «flaot32|float32») = x",
    "applied type": "let%kernel k (v : float32 «vectr|vector») = v.(0) <- 1.0",
    "type of C": "let f (x : «double|float64») = x",
    "qualified type": SHAPES + "let f (x : Shapes.«shap|shape») = x",
    "module for a type": "let%kernel k (v : 'a vector) = v.(0) <- v.(1) [@@types «Float32|float32»]",
    "attribute": KERNEL + "v.(0) <- 1.0 [@@«blok|block» 64]",
    "attribute that repeats in its payload": "let blok = 64\n" + KERNEL + "v.(0) <- 1.0 [@@«blok|block» blok]",
    "attribute of a loop": KERNEL + "for[@«unrol|unroll»] i = 0 to 3 do v.(i) <- 1.0 done",
    "target": 'let%sarek_intrinsic f : int32 -> int32 = { «cdua|cuda» = "abs"; default = (fun x -> x) }',
    "extension": "«let%kernal|let%kernel» k (v : float32 vector) = v.(0) <- 1.0",
    "bracketed extension": "let k = «[%kernal|[%kernel» fun (v : float32 vector) -> v.(0) <- 1.0]",
    "keyword": "«tpye|type» t = A | B",
    "integer for a float": KERNEL + "v.(0) <- «2|2.0»",
    "negative integer for a float": KERNEL + "v.(0) <- («-2|-2.0»)",
    "negated integer for a float": KERNEL + "v.(0) <- «- 2|- 2.0»",
}


@on_deep_stack
def diagnostics(text, name="slip.sarek"):
    try:
        return analyse(Source(name, text), Options()).warnings
    except CompileError as refusal:
        return refusal.diagnostics


def applied(fix):
    text = fix.span.source.text
    return text[: fix.span.start] + fix.replacement + text[fix.span.end :]


@pytest.mark.parametrize("marked", SLIPS.values(), ids=SLIPS)
def test_a_fix_gives_the_program_that_was_meant(marked):
    wrong, right = (re.sub("«(.*)\\|(.*)»", side, marked) for side in (r"\1", r"\2"))
    (found,) = diagnostics(wrong)
    assert applied(found.fix) == right
    assert f"{found.fix.replacement.split()[-1]}`" in found.hint
    assert diagnostics(right) == ()


def test_the_note_of_a_host_file_without_kernels_has_a_fix():
    note = no_kernel_note(Source("host.ml", "let k = [%kernal fun () -> ()]"))
    assert applied(note.fix) == "let k = [%kernel fun () -> ()]"


def test_an_infix_operator_is_not_given_a_module():
    (found,) = diagnostics("module M = struct let ( +++ ) a b = a + b end\nlet x = 1 +++ 2")
    assert "`M." in found.hint
    assert found.fix is None


def test_a_misspelling_anywhere_in_an_example_is_fixed_where_it_stands():
    rng, fixed = random.Random(0), 0
    for path in sorted(EXAMPLES.rglob("*.sarek"), key=lambda path: path.stat().st_size)[:12]:
        text = path.read_text()
        words = [token for token in lex(text).tokens if token.kind in ("LOWER", "UPPER") and len(token.text) > 3]
        for token in rng.sample(words, min(len(words), 4)):
            for found in diagnostics(f"{text[: token.end]}q{text[token.end :]}", str(path)):
                if found.hint == f"did you mean `{token.text}`?":
                    assert applied(found.fix) == text
                    fixed += 1
                else:
                    assert found.fix or "did you mean" not in (found.hint or "")
    assert fixed > 15
