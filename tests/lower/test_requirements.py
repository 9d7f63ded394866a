"""The conditions that lowering gives a kernel and a pipeline."""

import itertools
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import sarekc
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.host.evaluation import evaluate
from sarekc.runtime.errors import RequirementError
from tests.lower.lowering import analysed

KERNELS = """
let%kernel pairs (a : int32 vector) (b : int32 vector) (n : int32) = b.(global_idx_x) <- a.(global_idx_x) + n
[@@requires n > 0] [@@requires (Vector.length a) mod n = 0] [@@requires 1 < 2]
let%kernel whole (a : int32 vector) (size : int32 * int32) = a.(global_idx_x) <- 1
[@@requires fst size * snd size mod block_dim_x = 0]
let%kernel signed (a : int32 vector) (f : float32) (zero : float32) = a.(0) <- 1 [@@requires copysign f zero > 0.0]
"""


def pipeline(body, **options):
    text = f"{KERNELS}let%pipeline p (v : int32 vector) (w : int32 vector) (n : int32) = {body}"
    return analysed(text, **options).fused.program.pipelines[0]


def texts(routine):
    return [requirement.span.text for requirement in routine.requires]


def accepts(routine, *arguments):
    values = dict(zip(routine.parameters, arguments, strict=True))
    return all(evaluate(requirement.condition, values, (0, 0, 0), 0) for requirement in routine.requires)


def test_a_kernel_keeps_its_conditions_in_order_as_written():
    assert texts(analysed(KERNELS).program.kernels[0]) == ["n > 0", "(Vector.length a) mod n = 0"]


def test_a_pipeline_has_its_own_first_and_no_repeats():
    found = pipeline("pairs v w n; pairs v w n; pairs w v 2 [@@requires n < 9] [@@requires n > 0]")
    assert texts(found) == ["n < 9", "n > 0", *["(Vector.length a) mod n = 0"] * 2]


def test_conditions_that_differ_in_the_sign_of_a_zero_are_both_kept():
    assert len(pipeline("signed v (float n) 0.0; signed v (float n) (-0.0)").requires) == 2


@pytest.mark.parametrize("fuse", [True, False])
def test_conditions_on_a_temporary_are_written_in_the_parameters(fuse):
    body = """
        let t = Vector.create Int32 (Vector.length v + 1) in
        let u = Vector.create Int32 (ceil_div (Vector.length t) 2) in
        pairs v t 1; pairs t u (n - 1); pairs u w (Vector.length t - 4)"""
    found = pipeline(body, fuse=fuse)
    assert len(found.temporaries) == (0 if fuse else 2)
    outcomes = set()
    for length, n in itertools.product(range(12), range(5)):
        t, u = length + 1, (length + 2) // 2
        outcomes.add(expected := n > 1 and t % (n - 1) == 0 and t > 4 and u % (t - 4) == 0)
        assert accepts(found, length, 0, n) == expected
    assert outcomes == {True, False}


def test_a_condition_names_the_first_call_that_needs_it():
    found = pipeline("pairs v w 1; pairs v w n; pairs v w n [@@requires n < 9]")
    calls = [each.call and (each.call.index, each.call.kernel, each.call.span.text) for each in found.requires]
    assert calls == [None, (0, "pairs", "pairs v w 1"), *[(1, "pairs", "pairs v w n")] * 2]


def with_constant(condition, constant):
    return f"""
        let quotient a b = a / b
        let%kernel k (v : int32 vector) (n : int32) (d : int32) = v.(0) <- 1 [@@requires {condition}]
        let%pipeline p (v : int32 vector) (n : int32) = k v n ({constant})"""


@pytest.mark.parametrize(
    ("condition", "constant", "accepted"),
    [
        ("n <= 1 || n mod d = 0", 0, [0, 1]),
        ("n <= 1 || quotient 6 d = 0", 0, [0, 1]),
        ("n = 3 || ceil_div n d < 1", 0, [0, 3]),
        ("ceil_div n d < 0", -2, [5]),
        ("if d = 0 then n = 2 else n / d = 1", 0, [2]),
        ("n < 1 lsl d", 33, [0, 1]),
        ("n lsl d < 5", -31, [0, 1, 2]),
    ],
)
def test_a_constant_argument_means_what_it_does_in_a_direct_call(condition, constant, accepted):
    program = sarekc.load_source(with_constant(condition, constant))
    assert program.warnings == ()
    for n in range(6):
        for call in (partial(program.k, d=constant), program.p):
            with nullcontext() if n in accepted else pytest.raises(RequirementError):
                call(np.zeros(1, np.int32), n)


@pytest.mark.parametrize("condition", ["n mod d = 0", "n > 0 && 6 / d = n", "max d (-1) > 0", "Some d = Some 1"])
def test_a_constant_argument_that_no_call_can_meet(condition):
    with pytest.raises(CompileError, match="this launch never meets a condition of `k`"):
        analysed(with_constant(condition, 0))


def test_a_launch_has_its_default_block():
    found = pipeline("whole v (n, 2)", block=(64, 1, 1))
    assert [n for n in range(1, 100) if accepts(found, 0, 0, n)] == [32, 64, 96]


def test_a_long_chain_of_halvings_stays_within_the_limit():
    levels = (f"let t{n + 1} = Vector.create Int32 (ceil_div (Vector.length t{n}) 2) in" for n in range(30))
    found = pipeline(f"let t0 = v in {' '.join(levels)} pairs t30 w n")
    assert accepts(found, 2**31 - 1, 0, 2)
    assert not accepts(found, 2**30, 0, 2)


@pytest.mark.parametrize("type_", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("dividend", ["a", "(a lxor b lxor b lxor b lxor b)"], ids=["short", "long"])
def test_ceil_div_on_the_host(type_, dividend):
    text = f"let%kernel k (a : {type_}) (b : {type_}) (q : {type_}) = () [@@requires ceil_div {dividend} b = q]"
    (kernel,) = analysed(text).program.kernels
    scalar = kernel.parameters[0].type
    edges = (1, 2, 7, 8, scalar.highest // 2, scalar.highest - 1, scalar.highest)
    for a, b in itertools.product((scalar.lowest, 0, *edges), edges):
        assert accepts(kernel, a, b, max(-(-a // b), 0))
        assert not accepts(kernel, a, b, max(-(-a // b), 0) ^ 1)
