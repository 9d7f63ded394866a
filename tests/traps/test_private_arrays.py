"""An element of a private array is used twice, and a variable that shares its index's value changes in between.

Lavapipe 22.3 would send the second access to the element that the other variable has come to name.
"""

import numpy as np
import pytest

from tests.backends.building import text_of

FRAME = """let%kernel k (n : int32) (o : int32 vector) =
  let t = thread_idx_x in
  let a = Array.make 64 0 in
  for i = 0 to 63 do a.(i) <- i + n - 5 done;
  {};
  o.(t) <- a.(2)
[@@block 4] [@@grid 1]"""
EARLY = "let x = a.(i) in let next = i + 1 in sum := sum + next; a.(i) <- x + 10 * next"
CASES = {
    "a loop counts down from the index": (
        "o.(4 + t) <- a.(t); let left = mut t in while left > 0 do a.(9) <- 0; left := left - 1 done; a.(t) <- 20",
        [2, 2, 20, 2],
    ),
    "a branch changes a copy of the index": (
        "o.(4 + t) <- a.(t); let m = mut t in if t > 0 then (o.(8 + t) <- 1; m := 0); a.(t) <- 20; o.(4 + t) <- m",
        [2, 2, 20, 2],
    ),
    "the counter's next value comes early": (
        f"let sum = mut 0 in for i = t land 1 to (n land 7) - 1 do {EARLY} done; o.(4 + t) <- sum",
        [32] * 4,
    ),
    "so it does in a loop of constant length": (
        f"let sum = mut 0 in for i = 0 to 59 do if n > t + i - 2 then ({EARLY}) done; o.(4 + t) <- sum",
        [32] * 4,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_both_accesses_reach_one_element(executor, case):
    body, expected = CASES[case]
    o = np.zeros(12, np.int32)
    executor.load(FRAME.format(body)).k(5, o)
    assert o[:4].tolist() == expected


def test_an_index_that_unrolling_makes_constant_is_printed_bare():
    body = "for i = 0 to 7 do for j = 0 to 7 do let at = 8 * i + j in a.(at) <- a.(at) * n done done"
    assert "sarek_own_index" not in text_of(FRAME.format(body), "vulkan")
