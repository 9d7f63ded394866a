"""A choice between loads from two vectors. NVIDIA's compilers would merge them, and lose the store before."""

import re
from functools import cache

import numpy as np
import pytest

from sarekc import driver
from sarekc.runtime.compilers import to_ptx
from tests.backends.building import text_of
from tests.lower.lowering import analysed
from tests.support.tools import require

THREADS, FRESH, STALE, OTHER = 32, 7, -1, 100
PRELUDE = f"""
let large = Array.init 4096 (fun k -> {OTHER} + (k / 2048))
let pick c (x : int32) y = if c then x else y
let%sarek_intrinsic (select : bool -> int32 -> int32 -> int32) =
  {{ cuda = "(%s ? %s : %s)"; opencl = "(%s ? %s : %s)"; default = pick }} [@@pure]
"""
HEAD = "(o : int32 vector) (a : int32 vector) (f : float32 vector) (zero : int32)"
# `same` is `t`, but no compiler can know that. Each body leaves FRESH in the odd cells, and OTHER in the even ones.
START = f"let t = thread_idx_x in let same = t + zero and odd = t land 1 = 1 in o.(t) <- {FRESH};"
BODIES = [
    "o.(t) <- (if odd then o.(same) else a.(same))",
    "o.(t) <- (if not odd then a.(same) else o.(same))",
    "if odd then o.(t) <- o.(same) else o.(t) <- a.(same)",
    "let r = mut o.(same) in if not odd then r := a.(same); o.(t) <- r",
    "let r = mut a.(same) in if odd then r := o.(same); o.(t) <- r",
    "let x = o.(same) and y = a.(same) in if odd then o.(t) <- x else o.(t) <- y",
    "o.(t) <- pick odd o.(same) a.(same)",
    "o.(t) <- select odd o.(same) a.(same)",
    "o.(t) <- (if odd then o.(same) else Int32.bits_of_float f.(same))",
    "o.(t) <- (if odd then o.(same) else large.(same))",
    "o.(t) <- (match t land 1 with 1 -> o.(same) | _ -> a.(same))",
    f"let r = mut a.(same) in for[@unroll 1] _k = 1 to t land 1 do o.(t) <- {FRESH}; r := o.(same) done; o.(t) <- r",
]


def kernel(body, name="k"):
    return f"let%kernel {name} {HEAD} = {START} {body} [@@bounds none]\n"


@cache
def module_on(executor):
    return executor.load(PRELUDE + "".join(kernel(body, f"case_{number}") for number, body in enumerate(BODIES)))


@pytest.mark.parametrize("body", BODIES)
def test_a_chosen_load_sees_the_store_before_it(executor, body):
    o, a = np.full(THREADS, STALE, np.int32), np.full(THREADS, OTHER, np.int32)
    getattr(module_on(executor), f"case_{BODIES.index(body)}")(o, a, a.view(np.float32), 0, grid=1, block=THREADS)
    assert o.tolist() == [OTHER, FRESH] * (THREADS // 2)


@pytest.mark.parametrize("body", BODIES)
def test_the_real_compiler_keeps_the_store_and_reads_through_the_cache_that_sees_it(body):
    require("nvrtc")
    [file] = driver.generate(analysed(PRELUDE + kernel(body)), "cuda")
    ptx = to_ptx(file, "sm_90")
    assert len(re.findall(r"\bst\.global", ptx)) >= 2
    assert re.search(r"\bld\.global\.[usb]32", ptx)


@pytest.mark.parametrize(
    ("body", "restricted"),
    [
        ("let i = global_idx_x in o.(i) <- o.(i) + a.(i); f.(i) <- f.(i) *. 2.0", "oaf"),
        ("let i = global_idx_x in o.(i) <- (if zero > 0 then a.(i) else Int32.bits_of_float f.(i))", "oaf"),
        ("for k = 0 to zero do o.(k) <- o.(k) + 1 done", "oaf"),
        ("for k = 0 to zero do ignore (Atomic.add o a.(k) 1) done", "oaf"),
        ("for k = 0 to zero do o.(k + 1) <- a.(o.(k)); f.(k) <- 0.0 done", "f"),
        ("o.(0) <- o.(zero); if zero > 1 then o.(0) <- a.(zero)", "f"),
        ("if (zero > 1 && o.(0) > 3) || (zero <= 1 && a.(0) > 3) then o.(1) <- 1", "f"),
        ("if zero > 1 then o.(0) <- a.(zero); f.(0) <- float o.(0)", "f"),
    ],
)
def test_only_the_vectors_at_risk_lose_restrict(body, restricted):
    text = text_of(f"let%kernel k {HEAD} = {body}", "cuda")
    assert "".join(re.findall(r"__restrict__ (\w+)", text)) == restricted
