"""An equality on a value that was clamped at zero. For sm_90, NVIDIA's assembler would read it from the wrong flag."""

import numpy as np
import pytest

from tests.backends.building import text_of

PRELUDE = """
let limit x top = if x < 0 then 0 else if x > top then top else x
let same (a : int32) b = a = b
"""
HEAD = "(a : int32 vector) (clamped : int32 vector) (answers : int32 vector) (top : int32)"
CLAMPS = [
    "max (min x 255) 0",
    "max (min x top) 0",
    "clamp (min x 255) 0 255",
    "limit x 255",
    "if x < 0 then 0 else if x > 255 then 255 else x",
    "let r = mut x in if r > 255 then r := 255; if r < 0 then r := 0; r",
    "let r = mut 0 in if x > 0 then r := min x 255; r",
    "clamped.(i) <- max (min x 255) 0; clamped.(i)",
    "(Array.init 2 (fun k -> max (min x (255 + k)) 0)).(0)",
    "match (if top > 5 then Some (max (min x 255) 0) else None) with Some y -> y | None -> 1",
]
X = np.array([-(2**31), -300, -1, 0, 1, 100, 254, 255, 256, 1000, 2**31 - 1], np.int32)
Y = X.clip(0, 255)
TESTS = {
    "y = 255": Y == 255,
    "y <> x": Y != X,
    "same y top": Y == 255,
    "y - x = 0": Y == X,
    "Int64.cast y = Int64.cast x": Y == X,
}
CASES = [(clamp, test) for clamp in CLAMPS for test in TESTS]


def kernel(clamp, test, name="k"):
    return f"""let%kernel {name} {HEAD} =
      let i = global_idx_x in let x = a.(i) in let y = ({clamp}) in
      clamped.(i) <- y; answers.(i) <- (if {test} then 7 else top)\n"""


def test_the_answers_are_right(executor):
    # Only a GPU has the fault, and elsewhere a few cases show that the way round it is right.
    cases = CASES if executor.device.is_gpu else CASES[::8]
    program = executor.load(PRELUDE + "".join(kernel(*case, f"case_{k}") for k, case in enumerate(cases)))
    wrong = []
    for k, (clamp, test) in enumerate(cases):
        clamped, answers = np.zeros_like(X), np.zeros_like(X)
        program[f"case_{k}"](X, clamped, answers, 255)
        if not (np.array_equal(clamped, Y) and np.array_equal(answers, np.where(TESTS[test], 7, 255))):
            wrong.append((clamp, test, answers.tolist()))
    assert not wrong


def test_a_clamp_is_followed_from_one_fused_launch_to_the_next(executor):
    text = """let%pipeline p (a : int32 vector) (clamped : int32 vector) (answers : int32 vector) (top : int32) =
      Device.iter (Vector.length a) (fun i -> clamped.(i) <- max (min a.(i) 255) 0);
      Device.iter (Vector.length a) (fun i -> answers.(i) <- if clamped.(i) = 255 then 7 else top)"""
    assert "differing_bits" in text_of(text, "cuda")
    executor.load(text, optimise=True).p(X, np.zeros_like(X), answers := np.zeros_like(X), 255)
    assert answers.tolist() == np.where(Y == 255, 7, 255).tolist()


@pytest.mark.parametrize("target", ["cuda", "opencl"])
def test_the_equality_is_hidden(target):
    for case in CASES[::2] if target == "cuda" else CASES[1::2]:
        assert "differing_bits" in text_of(PRELUDE + kernel(*case), target), case


@pytest.mark.parametrize("value", ["min x 255", "ceil_div x 8", "if i < top then x else 0", "a.(max x 0)"])
def test_other_equalities_stay_as_they_are(value):
    assert "differing_bits" not in text_of(kernel(value, "y = 255"), "cuda")
