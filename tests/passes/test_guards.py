from itertools import pairwise

import numpy as np
import pytest

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.run import run_kernel
from sarekc.ir import walk
from sarekc.ir.types import Scalar
from tests.passes.helpers import body_text, expected, kernel_of, run

PRELUDE = """
let index t b d = (d * b) + t
let inside (i : int32) n = i < n
let pick (k : int32) = [| 10; 20; 30 |].(k)
let%kernel k (a : int32 vector) (out : int32 vector) (n : int32) =
  let i = global_idx_x in
"""
A = [1, 2, 3]
EMPTY = [0] * 5


def compiled(body, bounds="edge", attributes=""):
    return kernel_of(f"{PRELUDE}  {body}\n{attributes}", bounds)


def out_of(body, a=A, n=0, bounds="edge", attributes=""):
    """Eight threads, in two blocks, over vectors of three and five."""
    return run(compiled(body, bounds, attributes), a, EMPTY, n, blocks=2, threads=4)[1]


def test_a_guard_comes_once_just_before_the_first_access():
    kernel = compiled("ignore (Atomic.add out 0 n); out.(i) <- a.(i); out.(i) <- a.(i) + 1")
    assert body_text(kernel) == expected("""
        let i: int32 = global_idx_x
        let old: int32 = Atomic(add, out, 0, [n])
        if ((i >= Length(a)) || (i >= Length(out)))
          return
        out[i] <- a[i]
        out[i] <- (a[i] +! 1)
    """)


@pytest.mark.parametrize(
    ("body", "n", "result"),
    [
        ("out.(i) <- 7; out.(i) <- a.(i); out.(i) <- out.(i) * 2", 0, [2, 4, 6, 7, 7]),
        ("out.(i) <- (if n > 0 then a.(i) else 9)", 0, [9, 9, 9, 9, 9]),
        ("out.(i) <- (if n > 0 then a.(i) else 9)", 1, [1, 2, 3, 0, 0]),
        ("out.(i) <- (if n > 0 && a.(i) > 1 then 1 else 9)", 0, [9, 9, 9, 9, 9]),
        ("out.(i) <- (if n > 0 || a.(i) > 1 then 1 else 9)", 0, [9, 1, 1, 0, 0]),
        ("if n > 0 then out.(i) <- a.(i); out.(i) <- 9", 0, [9, 9, 9, 9, 9]),
        ("for _k = 1 to n do out.(i) <- a.(i) done; out.(i) <- a.(i) + 1", 0, [2, 3, 4, 0, 0]),
        ("let k = mut 0 in while k < 2 || k < a.(i) do k := k + 1; out.(i) <- k done", 0, [2, 2, 3, 2, 2]),
        ("ignore (Atomic.add out i 5)", 0, [5, 5, 5, 5, 5]),
        ("Array.blit_aligned a i out i 1", 0, [1, 2, 3, 0, 0]),
        ("if i mod 2 = 0 then Array.blit_aligned a i out i 2", 0, [1, 2, 0, 0, 0]),
        ("if i lxor 1 > i then out.(i) <- 1", 0, [1, 0, 1, 0, 1]),
        ("if i > n then out.(i) <- 1", 2, [0, 0, 0, 1, 1]),
        ("if i < n || n = 0 then out.(i) <- 1", 0, [1, 1, 1, 1, 1]),
    ],
)
def test_a_thread_ends_only_where_it_would_go_past_an_end(body, n, result):
    assert out_of(body, n=n) == result


@pytest.mark.parametrize(
    "body",
    [
        "if i < n then out.(i) <- 1",
        "if n > i then out.(i) <- 1",
        "if i + 1 <= n then out.(i) <- 1",
        "if n > 0 && i < n then out.(i) <- 1",
        "if i >= n || n < 0 then () else out.(i) <- 1",
        "if not (i >= n) then out.(i) <- 1",
        "let ok = i < n in if ok then out.(i) <- 1",
        "if inside i n then out.(i) <- 1",
        "if i < n && a.(i) > 0 then out.(0) <- 1",
        "ignore (if i < n then a.(i) else 0)",
        "if i < n && (let x = 2 * n in x > 0) then out.(i) <- 1",
        "if i >= n || (let x = 2 * n in x < 0) then () else out.(i) <- 1",
        "if Int64.of_int thread_idx_x + Int64.of_int (block_dim_x * block_idx_x) < Int64.of_int n then out.(i) <- 1",
    ],
)
def test_a_bound_on_the_id_takes_charge(body):
    assert "return" not in body_text(compiled(body))
    with pytest.raises(Fault):
        out_of(body, n=8)


@pytest.mark.parametrize(
    ("body", "bounds"),
    [
        ("out.(i) <- 1", "none"),
        ("out.(i + 1) <- 1", "edge"),
        ("let j = mut i in j := j + n; out.(j) <- 1", "edge"),
        ("let%shared (s : int32) = 4 in s.(thread_idx_x) <- a.(i); barrier (); out.(0) <- s.(0) * 0", "edge"),
        ("out.(i) <- warp_shuffle_xor a.(i) 1", "edge"),
        ("barrier (); if a.(i) > 0 then out.(0) <- 1", "edge"),
        ("barrier (); ignore (Atomic.add out i 1)", "edge"),
        ("let x = a.(2 * i) in out.(i) <- x", "edge"),
        ("let x = mut a.(i) in barrier (); while x <> 1 do x := x / 2 done; out.(i) <- x", "edge"),
    ],
)
def test_any_other_access_past_the_end_is_a_fault(body, bounds):
    with pytest.raises(Fault, match="out-of-"):
        out_of(body, bounds=bounds)


@pytest.mark.parametrize(
    ("body", "n", "result"),
    [
        ("barrier (); out.(i) <- 1; barrier ()", 0, [1, 1, 1, 1, 1]),
        ("let x = a.(i) in barrier (); out.(i) <- x + 1", 0, [2, 3, 4, 0, 0]),
        ("let x = a.(i) in barrier (); if x < 3 then out.(i) <- 1", 0, [1, 1, 0, 0, 0]),
        ("let x = a.(i) in barrier (); if i < n then out.(i) <- x + 1", 5, [2, 3, 4, 0, 0]),
        ("let x = if n > 0 then a.(i) else 8 in barrier (); out.(i) <- x + 1", 0, [9, 9, 9, 9, 9]),
        ("let x = if n > 0 then a.(i) else 8 in barrier (); out.(i) <- x + 1", 1, [2, 3, 4, 0, 0]),
        ("let x = mut 7 in for _k = 0 to n do out.(i) <- x; barrier (); x := a.(i) done", 1, [1, 2, 3, 7, 7]),
        ("out.(i) <- a.(i) + Warp.reduce ( + ) 1", 0, [5, 6, 7, 0, 0]),
    ],
)
def test_a_thread_that_others_wait_for_skips_its_own_element(body, n, result):
    assert "return" not in body_text(compiled(body))
    assert out_of(body, n=n) == result


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("out.(i) <- a.(i)", [1, 2, 3, 0, 0]),
        ("out.(i) <- a.(i - 1) + 1", [1, 2, 3, 4, 1]),
        ("out.(i - 6) <- i", [6, 7, 0, 0, 0]),
        ("out.(i) <- a.(a.(a.(i + n) - 1) - 1) + 1", [2, 3, 4, 1, 1]),
        ("out.(i) <- (if i > 0 && a.(a.(i + n) - 1) > 2 then a.(a.(i - 1) + n) else 9)", [9, 9, 3, 9, 9]),
        ("out.(i) <- a.(Int64.of_int32 i + 4294967296L) + 1", [1, 1, 1, 1, 1]),
        ("out.(i) <- a.(Uint32.of_int32 (i - 1))", [0, 1, 2, 3, 0]),
        ("out.(i) <- a.((i + 2147483647) + 2147483647 + 2)", [1, 2, 3, 0, 0]),
        ("out.(i) <- pick (i - 1)", [0, 10, 20, 30, 0]),
        ("out.(i) <- Atomic.add a (i - 1) 1 + 10", [10, 11, 12, 13, 10]),
        ("let k = mut 0 in while a.(k + i + n) > 0 do k := k + 1 done; out.(i) <- k", [3, 2, 1, 0, 0]),
        ("if i = 0 then (out.(3) <- 9; Array.blit_aligned a n out n 4)", [1, 2, 3, 0, 0]),
        ("let x = a.(i) in barrier (); out.(i) <- x + 1", [2, 3, 4, 1, 1]),
    ],
)
def test_bounds_all_loads_zero_and_drops_stores(body, result):
    assert out_of(body, bounds="all") == result


def test_bounds_all_skips_what_is_provably_in_range():
    body = """let xs = Array.make 32 0 in
      for k = 0 to Vector.length a - 1 do xs.(k land 31) <- a.(k) done;
      if n >= 0 && n < Vector.length a then out.(i) <- xs.(i mod 32) + a.(n)"""
    assert body_text(compiled(body, "all")).count("if ") == 2
    assert "Select" not in body_text(compiled(body, "all"))


def test_a_guarded_load_of_a_field_reads_only_that_field():
    text = """
        type pair = { x : int32; y : int32 }
        let%kernel k (ps : pair vector) = ps.(thread_idx_x).x <- ps.(thread_idx_x + 1).y
    """
    pairs = np.array([(0, 1), (0, 2)], dtype=[("x", "i4"), ("y", "i4")])
    run_kernel(kernel_of(text, "all"), [pairs], (1, 1, 1), (4, 1, 1))
    assert pairs.tolist() == [(2, 1), (0, 2)]


def test_bounds_all_refuses_a_tile_that_it_cannot_guard():
    with pytest.raises(CompileError, match="unguarded-tile"):
        kernel_of("let%kernel k (c : float32 vector) = Mma.store c 0 16 (Mma.zero ())", "all")


def test_the_zero_of_a_guarded_table_load_counts_in_the_proofs_after_it():
    body = "let own = [| a.(0); a.(1); a.(2) |] in out.(i) <- own.(places.(i) - 5)"
    kernel = kernel_of(f"let places = [| 5; 6; 7 |]{PRELUDE}  {body}", "all")
    assert run(kernel, A, [9] * 5, 0)[1] == [1, 2, 3, 0, 0]


def test_a_copy_that_overhangs_reads_its_index_once():
    body = "let own = Array.make 4 n in Array.blit_aligned a own.(0) own 0 4; Array.blit_aligned own 0 out 0 4"
    assert run(compiled(body, "all"), A, [9] * 4, 0, threads=1)[1] == [1, 2, 3, 0]


def test_a_wide_id_is_tested_in_its_own_type():
    """In a grid of more than 2^31 threads, the int32 id would wrap and pass the guard."""
    kernel = compiled("out.(Int64.of_int block_idx_x * Int64.of_int block_dim_x + Int64.of_int thread_idx_x) <- 1")
    guard = kernel.body[1].condition
    assert guard.left.type is guard.right.type is Scalar.INT64


def test_a_condition_is_copied_only_to_keep_an_operand_from_running():
    choice = "(match a.(n) with 0 -> let x = a.(i) in x * x | _ -> 1)"
    assert body_text(compiled(f"out.(0) <- {choice}")).count("a[n]") == 1
    assert body_text(compiled(f"out.(Atomic.add out 0 1) <- {choice}")).count("a[n]") == 2


def test_a_helper_that_needs_all_its_arguments_is_called_as_it_is():
    kernel = compiled("let x = pick a.(i) in barrier (); out.(i) <- x")
    assert [function.name for function in walk.called_functions([kernel.body])] == ["pick"]
    assert "has_" not in body_text(kernel)


def test_flags_reach_the_end_of_a_long_rotation():
    """Each round moves the missing value one place, so the search for flags gives up and makes them all."""
    names = [f"x{place}" for place in range(12)]
    declarations = "".join(f"let {name} = mut 7 in " for name in names)
    moves = "".join(f"{earlier} := {later}; " for earlier, later in pairwise(names))
    body = f"{declarations} for _k = 1 to n do barrier (); {moves} x11 := a.(i) done; out.(i) <- x0"
    assert out_of(body, n=11) == [7] * 5
    assert out_of(body, n=12) == [1, 2, 3, 0, 0]


def test_the_tests_of_a_long_chain_are_not_repeated():
    steps = "".join(f"x := x + (if n > {step} then a.(i) else 0); " for step in range(200))
    body = f"let x = mut 1 in barrier (); {steps} out.(i) <- x"
    assert body_text(compiled(body)).count("has_") < 200 * 20
    assert (out_of(body, n=0), out_of(body, n=2)) == ([1] * 5, [3, 5, 7, 0, 0])


def test_too_many_kinds_of_call_on_missing_values_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GUARDED_CALLS", 1)
    with pytest.raises(CompileError, match="reach helpers in more than 1 ways"):
        compiled("let x = a.(i) in barrier (); out.(i) <- index x 1 n + index n x 1")
