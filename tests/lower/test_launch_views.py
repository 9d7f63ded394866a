"""Pipelines that pass tensors and views to their launches."""

from functools import cache

import numpy as np
import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir import nodes as ir
from sarekc.runtime.errors import RequirementError
from tests.lower.lowering import analysed
from tests.support.executors import executor_named

PIPELINES = """
let%kernel threads (v : int32 vector) = v.(global_idx_x) <- global_size_x [@@block 4]
let%kernel add (a : int32 vector) (b : int32 vector) (out : int32 vector) =
  out.(global_idx_x) <- a.(global_idx_x) + b.(global_idx_x)
[@@requires Vector.length a = Vector.length b]
let%kernel negate (a : int32 vector) (out : int32 vector) = Grid.map (fun x -> -x) a out
let%kernel flip (a : int32 matrix) (out : int32 matrix) =
  out.{global_idx_x, global_idx_y} <- a.{global_idx_y, global_idx_x}
[@@block 4, 4] [@@cover Matrix.cols a, Matrix.rows a] [@@requires Matrix.rows out = Matrix.cols a]

let%pipeline part (v : int32 vector) (first : int32) (n : int32) =
  threads (if n >= 0 then Vector.sub v first n else v)

let%pipeline neighbours (v : int32 vector) (m : int32 matrix) =
  let n = Vector.length v - 1 in
  add (Vector.sub v 0 n) (Vector.sub v 1 n) (Matrix.row m 1);
  negate (Vector.sub v 4 (n - 4)) (Matrix.row m 0)

let%pipeline twice (t : int32 tensor3) (out : int32 matrix) =
  let plane = Tensor.narrow (Tensor.select t 1 1) 1 1 3 in
  let rows = Matrix.rows plane in
  let turned = Tensor.narrow (Matrix.of_vector (Vector.create Int32 (3 * (rows + 2))) 3 (rows + 2)) 1 1 rows in
  flip plane turned;
  flip turned out
"""


@cache
def pipelines(executor):
    return executor.load(PIPELINES)


def test_a_default_grid_covers_the_view_and_not_its_source(executor):
    for first, n, expected in ((3, 5, [0] * 3 + [8] * 5 + [0] * 6), (14, 0, [0] * 14), (99, -1, [16] * 14)):
        pipelines(executor).part(v := np.zeros(14, np.int32), first, n)
        assert v.tolist() == expected


def test_a_launch_may_read_two_views_of_one_vector_and_write_a_row(executor):
    v, whole = np.arange(11, dtype=np.int32) ** 2, np.zeros((2, 13), np.int32)
    pipelines(executor).neighbours(v, whole[:, 1:11])
    assert whole.tolist() == [[0, *-v[4:10], *[0] * 6], [0, *(v[:-1] + v[1:]), 0, 0]]


def test_views_of_tensors_and_temporaries(executor):
    t, out = np.arange(5 * 2 * 6, dtype=np.int32).reshape(5, 2, 6), np.zeros((5, 3), np.int32)
    pipelines(executor).twice(t, out)
    np.testing.assert_array_equal(out, t[:, 1, 1:4])


def test_views_and_conditions_are_tested_before_anything_runs():
    program = pipelines(executor_named("interp"))
    v, m = np.ones(4, np.int32), np.zeros((2, 3), np.int32)
    with pytest.raises(RequirementError, match=r"`Vector.sub v 4 \(n - 4\) lies inside its source`"):
        program.neighbours(v, m)
    assert not m.any()
    with pytest.raises(RequirementError, match=r"call 2 .* `flip` requires `Matrix.rows out = Matrix.cols a`"):
        program.twice(np.zeros((5, 2, 6), np.int32), m)


def test_launches_that_pass_views_alike_share_a_private_copy():
    text = """
    let%kernel fill (v : int32 vector) = Array.blit_aligned (Array.make 4 1) 0 v 0 4 [@@grid 1] [@@block 1]
    let%kernel fill_view () = ()
    let%pipeline p (v : int32 vector) (n : int32) =
      fill v; fill (Vector.sub v n 4); fill (Vector.sub v 1 n); fill (Vector.sub v (8 * n) 4)
    """
    (pipeline,) = analysed(text).program.pipelines
    kernels = [(launch.kernel.name, launch.kernel.inventory.has(ir.Copy)) for launch in pipeline.launches]
    assert kernels == [("fill", True), ("fill_view2", False), ("fill_view2", False), ("fill_view3", True)]


@pytest.mark.parametrize(
    ("index", "second", "message"),
    [("global_idx_x", "x", "but `copy` writes `b`"), ("global_idx_y", "y", "`copy` reads a y or z position")],
)
def test_an_error_names_the_kernel_and_not_its_private_copy(index, second, message):
    text = f"""
    let%kernel copy (a : int32 vector) (b : int32 vector) = b.({index}) <- a.(0)
    let%pipeline p (x : int32 vector) (y : int32 vector) = copy (Vector.sub x 0 2) (Vector.sub {second} 2 2)"""
    with pytest.raises(CompileError, match=message):
        analysed(text)
