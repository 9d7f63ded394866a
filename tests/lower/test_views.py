"""Tensor parameters, the faults of views, and what lowering proves about them. More views are in tests/cases."""

from functools import cache

import numpy as np
import pytest

from sarekc.interpreter.fault import Fault
from sarekc.ir import nodes as ir
from tests.lower.lowering import analysed
from tests.support.executors import executor_named

TENSORS = """
let interior m = Tensor.narrow (Tensor.narrow m 0 1 (Matrix.rows m - 2)) 1 1 (Matrix.cols m - 2)
let is_square m = Matrix.rows m = Matrix.cols m

let%kernel negate_interior (m : int32 matrix) =
  let inner = interior m in
  inner.{global_idx_y, global_idx_x} <- -inner.{global_idx_y, global_idx_x}
[@@block 4, 2] [@@cover Matrix.cols (interior m), Matrix.rows (interior m)] [@@requires not (is_square m)]

let%kernel slice (t : int32 tensor4) (out : int32 matrix) (i : int32) =
  let plane = Tensor.narrow (Tensor.select (Tensor.select t 2 i) 0 1) 1 1 4 in
  let row = Matrix.row (if i > 0 then plane else Tensor.select (Tensor.select t 0 0) 1 0) block_idx_x in
  Array.blit_aligned row 0 (Matrix.row out block_idx_x) 0 4;
  ignore (Atomic.add (Matrix.row out block_idx_x) 4L (Matrix.of_vector row 2 2).{1u, 1L})
[@@block 1] [@@grid Tensor.dim t 1]

let rec trace m sum =
  let n = Matrix.rows m - 1 in
  if n < 0 then sum else trace (Tensor.narrow (Tensor.narrow m 0 1 n) 1 1 n) (sum + m.{0, 0})

let%kernel diagonal (m : int32 matrix) (out : int32 vector) = out.(0) <- trace m 0 [@@block 1] [@@grid 1]
"""


@cache
def tensors(executor):
    return executor.load(TENSORS)


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def test_attributes_read_shapes_through_helpers(executor):
    whole, expected = numbers(7, 12), numbers(7, 12)
    tensors(executor).negate_interior(whole[:, 2:11])
    expected[1:-1, 3:10] *= -1
    np.testing.assert_array_equal(whole, expected)
    with pytest.raises(Exception, match=r"requires `not \(is_square m\)`"):
        tensors(executor).negate_interior(numbers(4, 4))


@pytest.mark.parametrize("i", [0, 2])
def test_views_of_views_of_a_strided_tensor(executor, i):
    t, out = numbers(2, 6, 3, 7)[:, ::2, :, 1:], np.ones((3, 5), np.int32)
    tensors(executor).slice(t, out, i)
    rows = t[1, :, i, 1:5] if i else t[0, :, 0, :4]
    np.testing.assert_array_equal(out, np.column_stack([rows, 1 + rows[:, 3]]))


def test_a_tail_call_may_pass_a_smaller_matrix(executor):
    m, out = numbers(5, 8)[:, 1:6], np.zeros(1, np.int32)
    tensors(executor).diagonal(m, out)
    assert out[0] == np.trace(m)


def kernel_with(body):
    return f"let%kernel k (v : int32 vector) (a : int32) (b : int32) = {body} [@@block 1] [@@grid 1]"


@pytest.mark.parametrize(
    ("body", "fine", "faulty", "message"),
    [
        (
            "ignore (Vector.sub v a b)",
            [(0, 8), (8, 0)],
            [(1, 8), (9, 0), (-1, 1), (2, -1), (2**31 - 1, 2)],
            "outside `v`",
        ),
        ("ignore (Matrix.of_vector v a b)", [(2, 4), (99, 0), (0, 99)], [(3, 3), (-1, -1), (2**16, 2**16)], "not fit"),
        ("ignore (Matrix.row (Matrix.of_vector v 2 b) a)", [(1, 0)], [(2, 4), (-1, 4)], "axis 0"),
        ("(Vector.sub v 2 b).(a) <- 1", [(2, 3)], [(3, 3), (-1, 3)], "`Vector.sub v 2 b`, whose length is 3"),
        ("let m = Matrix.of_vector v 2 b in m.{0, a} <- 1", [(3, 4)], [(4, 4)], "axis 1 of `m`"),
        ("Array.blit (Vector.sub v a 2) 0 (Vector.sub v b 2) 0 2", [(0, 2), (5, 3)], [(0, 1), (3, 3)], "overlap"),
        ("Array.blit_aligned (Vector.sub v a 4) b (Array.make 2 0) 0 2", [(1, 2)], [(1, 1)], "not a multiple"),
        ("Array.blit_aligned (Vector.sub v 4 a) b (Array.make 2 0) 0 2", [(4, 2)], [(3, 2)], "reach outside"),
    ],
)
def test_faults(body, fine, faulty, message):
    routine = executor_named("interp").load(kernel_with(body)).k
    for bounds in fine:
        routine(numbers(8), *bounds)
    for bounds in faulty:
        with pytest.raises(Fault, match=message):
            routine(numbers(8), *bounds)


def test_bounds_all_keeps_accesses_inside_a_view_and_a_view_inside_its_source(executor):
    body = "let part = Vector.sub (Vector.sub v 1 b) 1 2 in part.(a) <- 100 + part.(a - 1)"
    routine = executor.load(kernel_with(body), bounds="all").k
    for a, expected in ((0, [0, 1, 100, 3, 4]), (1, [0, 1, 2, 102, 4]), (2, [0, 1, 2, 3, 4])):
        routine(v := numbers(5), a, 3)
        assert v.tolist() == expected
    if executor.target is not None:
        routine(v := numbers(5), 1, 9)
        assert v.tolist() == [0, 1, 2, 3, 4]


def test_bounds_all_keeps_every_kind_of_access_off_a_view_that_leaves_its_source(executor):
    if executor.target is None:
        pytest.skip("the interpreter stops where the view is made")
    text = """
    let%kernel k (m : int32 matrix) (out : int32 vector) (a : int32) =
      let row = Matrix.row m a and rows = Tensor.narrow m 0 (a - 1) 2 in
      let square = Matrix.of_vector (Matrix.row m 0) a a in
      row.(0) <- 7; rows.{0, 0} <- 7; square.{0, 0} <- 7;
      Array.blit_aligned out 0 row 0 2;
      Array.blit_aligned row 0 out 0 2;
      out.(2) <- Atomic.add row 1 5 + (Matrix.row rows 0).(1) + square.{0, 1}
    [@@block 1] [@@grid 1]"""
    whole, out = numbers(4, 4), np.full(3, 9, np.int32)
    executor.load(text, bounds="all").k(whole[:3], out, 3)
    assert (whole.tolist(), out.tolist()) == (numbers(4, 4).tolist(), [0, 0, 0])


def test_fragments_stay_inside_their_views():
    text = """
    let%kernel k (a : float32 matrix) (c : float32 vector) (first : int32) (n : int32) =
      Mma.store (Vector.sub c first n) 0 16 (Mma.load_acc (Matrix.row a 1) 8 16)
    [@@block 32] [@@warp 32] [@@grid 1]
    """
    routine = executor_named("interp").load(text).k
    a, c = numbers(2, 272).astype(np.float32), np.zeros(300, np.float32)
    routine(a, c, 8, 256)
    np.testing.assert_array_equal(c[8:264], a[1, 8:264])
    with pytest.raises(Fault, match="reaches outside"):
        routine(a, c, 8, 255)
    with pytest.raises(Fault, match="misaligned"):
        routine(a, c, 4, 256)


@pytest.mark.parametrize(
    ("first", "counts"),
    [("8 * a", [8]), ("let row = a lsl 3 in row + 16", [8]), ("(8 * a) + 4", [4, 4]), ("a", []), ("(8 * a) + 1", [])],
)
def test_an_aligned_copy_is_as_wide_as_its_view_is_proved_aligned(first, counts):
    text = kernel_with(f"Array.blit_aligned (Vector.sub v ({first}) 8) 0 (Array.make 8 0) 0 8")
    (kernel,) = analysed(text).program.kernels
    assert [copy.count for copy in kernel.inventory.of(ir.Copy)] == counts
