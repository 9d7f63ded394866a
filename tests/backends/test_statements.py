"""Loops at their limits, programs too deep for the target compilers, native code and debugging."""

import numpy as np
import pytest

from sarekc.ir.target import target_names
from tests.backends.building import accepted, text_of

LOOPS = """
let%kernel k (ends : int32 vector) (out : int32 vector) =
  let count at = out.(at) <- out.(at) + 1 in
  let high = ends.(0) and low = ends.(1) and zero = Uint32.of_int ends.(2) in
  for _i = 2147483646 to high do count 0 done;
  for _i = 2147483645 to 2147483647 do count 1 done;
  for _i = -2147483647 downto low do count 2 done;
  for _i = 3u downto zero do count 3 done;
  for _i = 4294967294u to zero - 1u do count 4 done;
  for _i = high to low do count 5 done;
  for[@unroll 2] _i = 0 to ends.(3) - 1 do count 6; ends.(3) <- 0 done;
  let short = [| 1; 2 |] in
  if high < 0 then out.(7) <- short.(ends.(2)) + out.(-1)
[@@block 1] [@@grid 1]
"""


def test_loops_end_at_the_ends_of_their_types(executor):
    out = np.zeros(8, np.int32)
    executor.load(LOOPS).k(np.array([2**31 - 1, -(2**31), 0, 5], np.int32), out)
    assert out.tolist() == [2, 3, 2, 4, 2, 0, 5, 0]


DEPTH = 300
DEEP = f"""
let%kernel k (v : int32 vector) (x : float32 vector) (out : int32 vector) =
  let i = v.(0) and one = v.(1) and zero = v.(2) and y = x.(0) in
  out.(0) <- {" + ".join(["one"] * DEPTH)};
  out.(1) <- {"one - (" * DEPTH}one{")" * DEPTH};
  out.(2) <- {"".join(f"if i = {n} then {2 * n} else " for n in range(DEPTH))}one / zero;
  out.(3) <- (if {" && ".join(f"i <> {n}" for n in range(DEPTH))} && v.(1000) = 1 then 1 else 2);
  ({"".join(f"if y *. y < {n}.0 then out.(4) <- {n} else " for n in range(DEPTH))}out.(4) <- -1);
  while {" + ".join(["out.(5)"] * 60)} < 200 do out.(5) <- out.(5) + 1 done
[@@block 1] [@@grid 1]
"""


def test_deep_expressions_and_long_chains(executor):
    out = np.zeros(6, np.int32)
    executor.load(DEEP).k(np.array([250, 1, 0], np.int32), np.array([15], np.float32), out)
    assert out.tolist() == [DEPTH, 1, 500, 2, 226, 4]


NATIVE = """
let%sarek_intrinsic (twice : int32 -> int32) =
  { cuda = "%s * 2"; opencl = "%s * 2"; vulkan = "%s * 2"; metal = "%s * 2"; default = (fun x -> 2 * x) } [@@pure]
let%sarek_intrinsic (gap : int32 -> int32 -> int32) =
  { cuda = "%s-%s"; opencl = "%s-%s"; vulkan = "%s-%s"; metal = "%s-%s"; default = (fun x y -> x - y) }

let%kernel k (v : int32 vector) =
  let x = v.(0) and total = mut 0 in
  v.(1) <- 100 / twice (x lor 1);
  v.(2) <- gap x (-3);
  for _i = 1 to 2 do
    [%native { cuda = "int t = ${x}; ${total} += t;"; opencl = "int t = ${x}; ${total} += t;";
               vulkan = "int t = ${x}; ${total} += t;"; metal = "int t = ${x}; ${total} += t;";
               default = (total := total + x) }]
  done;
  v.(3) <- total
[@@block 1] [@@grid 1]
"""


def test_spellings_are_bracketed(executor):
    v = np.array([4, 0, 0, 0], np.int32)
    executor.load(NATIVE).k(v)
    assert v.tolist() == [4, 10, 7, 8]


DEBUG = r"""
let%kernel k (v : int64 vector) (x : float32) (ignored : bool) =
  let%shared (never_read : int32) = 4 in
  let only_shown = v.(0) + 1L and _old = Atomic.add never_read 0 1 in
  assert (x > 0.0);
  Printf.printf "100%% \"%d\" \\ ??/ é %5.2f\n" only_shown x
"""


@pytest.mark.parametrize("target", target_names())
def test_compilers_do_not_warn(target):
    accepted(LOOPS + DEEP.replace("kernel k", "kernel deep") + NATIVE.replace("kernel k", "kernel native"), target)
    accepted(DEBUG, target, debug=True, line_directives=True)


def test_debug_output():
    assert "printf" not in text_of(DEBUG, "cuda")
    cuda = text_of(DEBUG, "cuda", debug=True)
    assert r'printf("100%% \"%lld\" \\ \?\?/ \303\251 %5.2f\n", only_shown, x);' in cuda
    assert r'printf("k.sarek:5: assertion failed\n");' in cuda


def test_a_choice_between_records_inside_another_value_compiles_and_runs(executor):
    text = """type inner = { a : int32; b : int32 }
    type outer = { inner : inner; c : int32 }
    let make a = { a; b = a + 1 }
    let second (x, _) = x.inner.b + x.c
    let%kernel k (v : outer vector) (out : int32 vector) (n : int32) =
      let pick m = if m > 0 then v.(0) else { inner = make m; c = 100 } in
      out.(0) <- second (pick n, n);
      let both = [| pick (-n); pick n |] in
      out.(1) <- second (both.(n - 5), 0)
    [@@block 1] [@@grid 1]"""
    accepted(text, "cuda")
    v = np.array([((1, 2), 3)], [("inner", [("a", np.int32), ("b", np.int32)]), ("c", np.int32)])
    out = np.zeros(2, np.int32)
    executor.load(text).k(v, out, 5)
    assert out.tolist() == [5, 96]
