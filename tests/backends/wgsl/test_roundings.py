"""Under `--fp contract` a driver must not cancel terms or merge constants, by whatever way a value has travelled."""

import numpy as np
import pytest

from tests.backends.building import text_of
from tests.backends.wgsl.comparing import BOTH_COMPILERS, assert_agrees

HEAD = """let add (a : float32) b = a +. b
let sub (a : float32) b = a -. b
let mul (a : float32) b = a *. b
let both (a : float32) b = (a +. b, a *. b)
let%kernel[@block 1] k (v : float32 vector) (o : float32 vector) (n : int32) =
  let a = v.(0) and b = v.(1) and c = v.(2) in
  o.(0) <- """

# Lavapipe or SwiftShader rearranges each of these, if it is printed as it is written.
TEMPTING = {
    "one expression": "(a +. b) -. a",
    "a result": "add a b -. a",
    "an argument": "sub (a +. b) a",
    "a copy": "let s = mut 0.0 and t = a +. b in s := t; if n > 5 then s := t; s -. a",
    "a second load": "(a +. b) -. v.(0)",
    "a tuple": "let s, _ = both a b in s -. a",
    "a field": "let r = mut (Vec2.make a a) in r.x <- a +. b; r.x -. a",
    "a variant": "let s = Array.make 2 None in s.(0) <- Some (a +. b); match s.(0) with Some x -> x -. a | None -> b",
    "a private array": "let p = Array.make 2 0.0 in p.(0) <- a +. b; p.(0) -. a",
    "a vector": "o.(1) <- a +. b; o.(1) -. a",
    "an fma": "fma b b a -. a",
    "constant terms": "add (add c 12582912.0) (-12582912.0)",
    "constant factors": "mul (mul a 1e32) 1e-32",
    "a compensated sum": """let s = mut a and e = mut 0.0 in
      for _ = 0 to n + 3 do let y = sub b e in let t = add s y in e := sub (sub t s) y; s := t done; s -. a""",
}
HARMLESS = {
    "distinct terms": "add a b +. c",
    "an update in place": "2.0 *. o.(0) +. a",
    "across a barrier": "o.(1) <- a +. b; barrier (); o.(1) -. a",
}


@pytest.mark.parametrize("name", BOTH_COMPILERS)
@pytest.mark.parametrize("case", TEMPTING | HARMLESS)
def test_each_operation_rounds_as_it_is_written(name, case):
    text = f"{HEAD}({(TEMPTING | HARMLESS)[case]})"
    assert_agrees(name, text, np.float32([2**24, 1, 0.3]), np.float32([7, 7]), 1, fp="contract")


@pytest.mark.parametrize("case", HARMLESS)
def test_what_tempts_no_driver_is_printed_as_it_is_written(case):
    assert "sarek_rounded" not in text_of(f"{HEAD}({HARMLESS[case]})", "wgsl")
