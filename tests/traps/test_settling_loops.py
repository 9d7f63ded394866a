"""A loop that only some threads enter sets a variable to a fixed value. PoCL 3.1 would give it to all."""

from functools import cache

import numpy as np
import pytest

PRELUDE = """
let rec settle x left = if left <= 0 then x else settle 0 (left / 2)
let rec settle_on value x left = if left <= 0 then x else settle_on value value (left / 2)
let rec forget x left = if left <= 0 then x else forget None (left - 1)
"""
HALVING = "let left = mut t in while left > 0 do {}; left := left / 2 done"
CASES = {
    HALVING.format("x := 0"): lambda t: 0 if t else 5,
    HALVING.format("x := n"): lambda t: 2 if t else 5,
    HALVING.format("let thrice = 3 * n in x := thrice + 1"): lambda t: 7 if t else 5,
    "let y = mut 6 in " + HALVING.format("x := y; y := 7"): lambda t: 5 + min(t, 2),
    "let a = [| 5 |] in " + HALVING.format("a.(0) <- n") + "; x := a.(0)": lambda t: 2 if t else 5,
    HALVING.format("x := x lor 2"): lambda t: 7 if t else 5,
    HALVING.format("x := (if left > 0 then 1 else 2)"): lambda t: 1 if t else 5,
    "let p = mut (5, 0) in " + HALVING.format("p := (0, left)") + "; x := fst p": lambda t: 0 if t else 5,
    "let p = mut None in " + HALVING.format("p := Some left") + "; if p <> None then x := 1": lambda t: 1 if t else 5,
    "for _k = 1 to t land 3 do x := n done": lambda t: 2 if t & 3 else 5,
    "x := settle 5 t": lambda t: 0 if t else 5,
    "x := settle_on n 5 t": lambda t: 2 if t else 5,
    "x := (match forget (Some (1, 8)) (t land 3) with Some (p, q) -> p + q | None -> 0)": lambda t: 0 if t & 3 else 9,
}
NAMES = {body: f"case_{number}" for number, body in enumerate(CASES)}


@cache
def module_on(executor):
    head = "(o : int32 vector) (n : int32) = let t = thread_idx_x and x = mut 5 in"
    kernels = (f"let%kernel {name} {head} ({body}); barrier (); o.(t) <- x" for body, name in NAMES.items())
    return executor.load(PRELUDE + "\n".join(kernels))


@pytest.mark.parametrize("body", CASES)
def test_each_thread_keeps_its_own_value_across_a_barrier(executor, body):
    o = np.zeros(32, np.int32)
    getattr(module_on(executor), NAMES[body])(o, 2, grid=1, block=32)
    assert o.tolist() == [CASES[body](t) for t in range(32)]
