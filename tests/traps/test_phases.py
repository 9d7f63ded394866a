"""Each thread takes its own way between two barriers. PoCL would give all of them the way, or the values, of one."""

from functools import cache
from math import isqrt

import numpy as np
import pytest

from tests.traps import mixed_control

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
    "for k = 0 to t land 3 do x := x + k * n done": lambda t: [5, 7, 11, 17][t & 3],
    "x := 0; let go = mut true in while go do x := x + 1; go := x * x < t done": lambda t: 1 + isqrt(max(t - 1, 0)),
    "x := 0; while Atomic.add o t 1 < t do x := x + 1 done": lambda t: t,
    "let left = mut t in while x := x + 1; left > 0 do left := left / 2 done": lambda t: 6 + t.bit_length(),
    HALVING.format("x := 0; o.(t) <- o.(t)"): lambda t: 0 if t else 5,
    "if n > 5 || Atomic.add o t 1 < t land 1 then (x := 0; o.(t) <- 1)": lambda t: 0 if t & 1 else 5,
    "if n > 1 && o.(t) < t land 1 then o.(t) <- 1 else (x := 0; ignore (Atomic.add o t 1))": lambda t: 5 * (t & 1),
    "if n > 5 || o.(t) < t land 1 then for k = 0 to n do x := x * n + k done": lambda t: 44 if t & 1 else 5,
    "x := settle 5 t": lambda t: 0 if t else 5,
    "x := settle_on n 5 t": lambda t: 2 if t else 5,
    "x := (match forget (Some (1, 8)) (t land 3) with Some (p, q) -> p + q | None -> 0)": lambda t: 0 if t & 3 else 9,
}
NAMES = {body: f"case_{number}" for number, body in enumerate(CASES)}
# Without the workaround, PoCL 3.1 gets each of these wrong.
SEEDS = [12, 31, 32, 38, 39, 75, 83, 146, 147]
# The runner gives PoCL a column as one row, in which `thread_idx_x` is a constant.
LINES = {"x": (32, 1, 1), "y": (1, 32, 1), "z": (1, 1, 32)}


def whole_warps(executor):
    """What a kernel that uses warps needs after it, to run on 32 threads."""
    return " [@@warp 32]\n" if executor.warp_size > 32 else ""


@cache
def module_on(executor, axis):
    head = f"(o : int32 vector) (n : int32) = let t = thread_idx_{axis} and x = mut 5 in"
    kernels = (f"let%kernel {name} {head} ({body}); barrier (); o.(t) <- x" for body, name in NAMES.items())
    return executor.load(PRELUDE + "\n".join(kernels))


@pytest.mark.parametrize("body", CASES)
@pytest.mark.parametrize("axis", LINES)
def test_each_thread_keeps_its_own_value_across_a_barrier(executor, axis, body):
    o = np.zeros(32, np.int32)
    getattr(module_on(executor, axis), NAMES[body])(o, 2, grid=1, block=LINES[axis])
    assert o.tolist() == [CASES[body](t) for t in range(32)]


@pytest.mark.parametrize("after", ["()", "w.(32 + t) <- 3", "barrier (); w.(t) <- 3"])
@pytest.mark.parametrize(("test", "stores"), [("t < 5", range(5)), ("t > 5", range(6, 32))])
def test_each_thread_leaves_a_branch_with_a_barrier_by_its_own_way(executor, test, stores, after):
    text = f"""let%kernel k (o : int32 vector) (w : int32 vector) (d : int32 vector) (n : int32) =
      let t = thread_idx_x in
      if n > 0 then (w.(t) <- t; barrier (); if {test} && d.(t) > 0 then o.(t) <- w.(31 - t));
      {after}"""
    o = np.full(32, -1, np.int32)
    executor.load(text).k(o, np.zeros(64, np.int32), np.ones(32, np.int32), 1, grid=1, block=32)
    assert o.tolist() == [31 - t if t in stores else -1 for t in range(32)]


@pytest.mark.parametrize(
    ("before", "rounds"),
    [
        ("let rounds = t land 3 in {};", "rounds"),
        ("{}; let rounds = (t + w.(t)) land 3 in", "rounds"),
        ("let rounds = mut n in {}; rounds := t land 3;", "rounds"),
        ("{}; let pair = [| t land 3; n |] in", "pair.(0)"),
    ],
)
@pytest.mark.parametrize(
    "loop", ["x := last_even d n t x {}", "for _k = 1 to {} do if is_even d n t then x := 64 done"]
)
def test_a_loop_that_is_too_short_for_its_vector_version(executor, before, rounds, loop):
    branches = "(if t > 3 then w.(t) <- 4); (if d.(t) > 2 then w.(t) <- 8)"
    text = f"""
    let is_even d n t = (if t + 17 < n then d.(t + 17) else 0) land 1 = 0
    let rec last_even d n t x left =
      if left <= 0 then x else last_even d n t (if is_even d n t then 64 else x) (left - 1)
    let%kernel[@block 32] k (o : int32 vector) (w : int32 vector) (d : int32 vector) (n : int32) =
      let t = thread_idx_x in {before.format(branches)} barrier ();
      let x = mut (d.(t) + 1) in {loop.format(rounds)}; barrier ();
      o.(t) <- x + {rounds}"""
    o, d = np.zeros(32, np.int32), [(7 * k * k + 3) % 11 for k in range(64)]
    executor.load(text).k(o, np.zeros(32, np.int32), np.array(d, np.int32), 64, grid=1)
    assert o.tolist() == [(64 if t & 3 and d[t + 17] % 2 == 0 else d[t] + 1) + (t & 3) for t in range(32)]


@pytest.mark.parametrize("axis", ["x", "y"])
def test_random_branches_and_loops_between_barriers(executor, axis):
    kernels = {f"k{seed}": mixed_control.kernel(f"k{seed}", seed, axis) for seed in SEEDS}
    module = executor.load(
        mixed_control.PRELUDE + "".join(text + whole_warps(executor) for text, _, _ in kernels.values())
    )
    for name, (text, *expected) in kernels.items():
        o, w = np.zeros(mixed_control.THREADS, np.int32), np.zeros(mixed_control.THREADS, np.int32)
        getattr(module, name)(o, w, mixed_control.DATA, mixed_control.N, grid=1, block=LINES[axis])
        assert [o.tolist(), w.tolist()] == expected, text


@pytest.mark.parametrize(
    ("shuffle", "expected"),
    [
        ("warp_shuffle t (settle 3 lane_id)", lambda t, lane: t - lane + (0 if lane else 3)),
        ("warp_shuffle t (if n > 5 || d.(t) > 0 then d.(1) else 2)", lambda t, lane: t - lane + (1 if t & 1 else 2)),
        ("let c = n > 5 || d.(t) > 0 in warp_shuffle t (if c then d.(1) else 2)", lambda t, lane: t - lane + 2 - t % 2),
        ("Int64.to_int32 (warp_shuffle_xor (settle_on 0L 0x500000000L t) 1 lsr 32)", lambda t, _: 5 * (t == 1)),
    ],
)
@pytest.mark.parametrize("axis", ["x", "y"])
def test_each_thread_computes_its_own_operands_of_a_shuffle(executor, axis, shuffle, expected):
    head = f"let%kernel k (o : int32 vector) (d : int32 vector) (n : int32) = let t = thread_idx_{axis} in"
    o, d = np.zeros(32, np.int32), np.arange(32, dtype=np.int32) % 2
    executor.load(f"{PRELUDE}{head} o.(t) <- ({shuffle}){whole_warps(executor)}").k(o, d, 2, grid=1, block=LINES[axis])
    assert o.tolist() == [expected(t, t % executor.warp_size) for t in range(32)]
