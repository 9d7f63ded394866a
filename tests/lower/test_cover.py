"""Which threads a `[@@cover]` launches, and which of them do anything."""

import numpy as np
import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from tests.lower.lowering import analysed

COUNTERS = """
let visit seen = ignore (Atomic.add seen (global_idx_x + (40 * (global_idx_y + (40 * global_idx_z)))) 1)
let%kernel line (seen : int32 vector) (x : int32) = visit seen [@@cover x]
let%kernel plane (seen : int32 vector) (x : int32) (y : int32) = visit seen [@@cover x, y] [@@block 8, 4]
let%kernel space (seen : int32 vector) (x : int32) (y : int32) (z : int32) = visit seen [@@cover x, y, z]
let%kernel together (seen : int32 vector) (x : int32) = barrier (); visit seen [@@cover x] [@@block 16]
"""


def visits(routine, *extents, **launch):
    seen = np.zeros(40**3, np.int32)
    routine(seen, *extents, **launch)
    return seen.reshape(40, 40, 40)


def box(x, y=1, z=1):
    expected = np.zeros((40, 40, 40), np.int32)
    expected[: max(z, 0), : max(y, 0), : max(x, 0)] = 1
    return expected


@pytest.mark.parametrize("bounds", ["edge", "none", "all"])
def test_each_thread_of_the_cover_runs_once_and_no_other_does(executor, bounds):
    program = executor.load(COUNTERS, bounds=bounds)
    for x in (-(2**31), -300, 0, 1, 16, 17, 40):
        assert (visits(program.line, x) == box(x)).all()
        assert (visits(program.line, x, block=8) == box(x)).all()
        assert (visits(program.line, x, grid=(9, 2, 3), block=(8, 2, 2)) == box(x)).all()
    for extents in ((9, 5), (8, 4), (3, 0), (-9, -5)):
        assert (visits(program.plane, *extents) == box(*extents)).all()
        assert (visits(program.plane, *extents, grid=(3, 3, 2)) == box(*extents)).all()
    assert (visits(program.space, 9, 3, 5, block=(4, 2, 2)) == box(9, 3, 5)).all()
    assert (visits(program.space, 9, 3, 5) == box(9, 3, 5)).all()
    assert (visits(program.line, 40, grid=2, block=8) == box(16)).all()


def test_cooperating_threads_all_run(executor):
    program = executor.load(COUNTERS)
    for x, threads in ((-1, 0), (0, 0), (1, 16), (16, 16), (17, 32)):
        assert (visits(program.together, x) == box(threads)).all()


def test_a_short_vector_keeps_its_edge_guard(executor):
    program = executor.load("let%kernel k (v : int32 vector) (n : int32) = v.(global_idx_x) <- n [@@cover n]")
    for length, n in ((5, 3), (3, 500)):
        v = np.zeros(length, np.int32)
        program.k(v, n)
        assert v.tolist() == [n if index < n else 0 for index in range(length)]


def test_a_cover_of_a_length_is_tested_once():
    text = "let%kernel k (v : int32 vector) = let i = global_idx_x in v.(i) <- 1 [@@cover Vector.length v]"
    (kernel,) = analysed(text).simplified.kernels
    assert sum(isinstance(part, ir.Length) for part in walk.all_expressions(kernel.body)) == 1


def with_extent(extent, body="ignore (Atomic.add v 0 1)"):
    return f"let%kernel k (v : int32 vector) (n : int32) (f : float32) = {body} [@@cover {extent}]"


@pytest.mark.parametrize(
    ("extent", "fp", "threads"),
    [
        ("int_of_float (float n *. f)", "fast", 450),
        ("int_of_float (ceil (float n /. 8.0))", "contract", 38),
        ("int_of_float ((float n *. f) +. 1.5)", "strict", 451),
        ("int_of_float (sqrt 100.0) + min n (2 * block_dim_x)", "contract", 310),
    ],
)
def test_floats_that_every_device_rounds_alike(executor, extent, fp, threads):
    count = np.zeros(1, np.int32)
    executor.load(with_extent(extent), fp=fp).k(count, 300, 1.5)
    assert count[0] == threads


@pytest.mark.parametrize("formula", ["sqrt f", "f /. 3.0", "2.0 /. f", "(f *. f) +. 1.0"])
def test_floats_that_a_device_may_round_differently(formula):
    extent = f"int_of_float ({formula})"
    with pytest.raises(CompileError, match="a device may round this differently"):
        analysed(with_extent(extent))
    assert analysed(with_extent(extent, body="barrier ()")).program.kernels[0].grid


@pytest.mark.parametrize("extents", ["n, 1", "n, 1, 1"])
def test_a_last_extent_of_one_is_as_if_left_out(executor, extents):
    text = f"""
        let%kernel k (v : int32 vector) (n : int32) = v.(global_idx_x) <- v.(global_idx_x) + 1 [@@cover {extents}]
        let%pipeline p (v : int32 vector) (n : int32) = k v n; k v (n - 1)"""
    assert len(analysed(text).fused.program.pipelines[0].launches) == 1
    program, v = executor.load(text), np.zeros(4, np.int32)
    program.p(v, 3)
    program.k(v, 1, block=(4, 2))
    assert v.tolist() == [3, 2, 1, 0]
