"""Fusion leaves kernels on tensors and tiles alone, keeps their order, and still fuses the kernels around them."""

import numpy as np
import pytest

from sarekc.passes.fusion.verdict import fusion_refusal
from tests.passes.helpers import analyse

KERNELS = """
let%kernel bump (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- x.(global_idx_x) + n
let%kernel scale (v : int32 vector) (n : int32) = v.(global_idx_x) <- n * v.(global_idx_x)
let%kernel mark (v : int32 vector) (n : int32) = v.(block_idx_x) <- n [@@block 1] [@@grid n]
let%kernel transpose (a : int32 matrix) (b : int32 matrix) =
  b.{global_idx_y, global_idx_x} <- a.{global_idx_x, global_idx_y}
[@@block 4, 4] [@@cover Matrix.cols b, Matrix.rows b]

let%pipeline around (x : int32 vector) (out : int32 matrix) =
  let rows = Matrix.cols out and cols = Matrix.rows out in
  let first = Vector.create Int32 (rows * cols) in
  let second = Vector.create Int32 (Vector.length first) in
  bump x first rows;
  bump first second 1;
  transpose (Matrix.of_vector second rows (Vector.length first / rows)) out

let%pipeline parts (v : int32 vector) =
  scale (Vector.sub v 0 4) 2;
  scale (Vector.sub v 1 4) 3

let%pipeline sized (m : int32 matrix) (v : int32 vector) (w : int32 vector) =
  mark v (Matrix.rows m);
  mark w (Matrix.cols m)

let%pipeline chained (m : int32 matrix) (v : int32 vector) =
  mark v (Matrix.rows m);
  mark v (Matrix.rows m)
"""


@pytest.mark.parametrize(
    ("name", "launches", "removed", "reason"),
    [
        ("around", [((0, 1),), ((2,),)], ["first"], "`transpose` is not fusable: it has a tensor parameter"),
        ("parts", [((0,),), ((1,),)], [], "writes `v`"),
        ("sized", [((0,), (1,))], [], "neither writes"),
    ],
)
def test_a_view_counts_as_all_of_its_source(name, launches, removed, reason):
    (plan,) = (each for each in analyse(KERNELS).fused.plans if each.source.name == name)
    assert [launch.chains for launch in plan.launches] == launches
    assert [memory.name for memory in plan.removed] == removed
    assert reason in plan.neighbours[-1].reason


def test_the_values(executor):
    program, x, out = executor.load(KERNELS), np.arange(15, dtype=np.int32), np.zeros((3, 5), np.int32)
    program.around(x, out)
    assert out.tolist() == (x + 6).reshape(5, 3).T.tolist()
    program.parts(v := np.ones(6, np.int32))
    assert v.tolist() == [2, 6, 6, 6, 3, 1]
    program.sized(out, v, w := np.zeros(6, np.int32))
    assert (v.tolist(), w.tolist()) == ([3, 3, 3, 6, 3, 1], [5, 5, 5, 5, 5, 0])


def test_a_kernel_with_tiles_is_not_fusable():
    text = "let%kernel k (v : int32 vector) = Tile.store v 0 0 (Tile.make 1 8 1) [@@block 32]"
    assert fusion_refusal(analyse(text).program.kernels[0]) == "it has tiles"
