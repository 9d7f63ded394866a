"""Arrays as tensors: what is taken, what is refused, and what is written. NumPy's own slicing is the oracle."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import sarekc
from sarekc import LaunchError
from sarekc.runtime.interp import InterpreterDevice
from tests.runtime.torch_or_skip import import_torch

SOURCE = """
type point = { x : float32; on : uint8; y : float32 }

let%kernel add (a : 'a matrix) (b : 'a matrix) =
  let i = global_idx_y and j = global_idx_x in
  b.{i, j} <- cast (Int32.cast b.{i, j} + Int32.cast a.{i, j})
[@@types int32, uint8, float16] [@@block 8, 4] [@@cover Matrix.cols b, Matrix.rows b]
[@@requires Matrix.rows a = Matrix.rows b && Matrix.cols a = Matrix.cols b]

let%kernel copy4 (a : int32 tensor4) (b : int32 tensor4) =
  for h = 0 to Tensor.dim b 0 - 1 do
    b.{h, global_idx_z, global_idx_y, global_idx_x} <- a.{h, global_idx_z, global_idx_y, global_idx_x}
  done
[@@block 4, 2] [@@cover Tensor.dim b 3, Tensor.dim b 2, Tensor.dim b 1]

let%kernel negate (m : bool matrix) = m.{global_idx_y, global_idx_x} <- not m.{global_idx_y, global_idx_x}
[@@block 4] [@@cover Matrix.cols m, Matrix.rows m]

let%kernel lift (m : point matrix) = m.{global_idx_y, global_idx_x}.y <- m.{global_idx_y, global_idx_x}.x
[@@block 4] [@@cover Matrix.cols m, Matrix.rows m]

let%kernel corner (m : uint8 matrix) (v : uint8 vector) = v.(0) <- m.{0, 0} [@@block 1]

let%pipeline parts (t : int32 tensor3) (v : int32 vector) (out : int32 matrix) (k : int32) =
  let rows = Matrix.rows out and cols = Matrix.cols out in
  let sum = Matrix.of_vector (Vector.create Int32 (rows * cols)) rows cols in
  add (Tensor.narrow (Tensor.select t 1 k) 1 k cols) sum;
  add (Matrix.of_vector (Vector.sub v k (rows * cols)) rows cols) sum;
  add sum out
"""
POINT = np.dtype([("x", "f4"), ("on", "u1"), ("y", "f4")], align=True)
SLICES = {
    "whole": np.s_[:, :],
    "misaligned": np.s_[1:, 3:16],
    "every third row": np.s_[::3, :8],
    "one row backwards": np.s_[4:3:-1, 1:],
    "one column with a step": np.s_[:, 2:3:5],
    "no rows": np.s_[:0, ::-2],
    "no columns": np.s_[2:, 5:5],
}


@cache
def loaded(executor):
    return executor.load(SOURCE, optimise=True)


class Recorder(InterpreterDevice):
    """Has the arguments of the last launch, and the size of each upload."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def borrow(self, data):
        self.sizes.append(data.size)

    def dispatch(self, step):
        self.arguments = step.arguments
        super().dispatch(step)


@pytest.fixture(scope="module")
def program():
    return sarekc.load_source(SOURCE, Recorder())


def numbered(*shape, dtype=np.int32):
    return (np.arange(np.prod(shape)) % 97).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.float16])
def test_only_the_elements_of_a_slice_are_read_and_written(executor, dtype):
    for name, part in SLICES.items():
        a, b = numbered(9, 20, dtype=dtype), np.full((9, 20), 100, dtype)
        expected = b.copy()
        expected[part] += a[part]
        loaded(executor).add(a[part], b[part])
        assert b.tolist() == expected.tolist(), name


def test_an_input_may_repeat_its_elements(executor):
    for a in (np.broadcast_to(numbered(6), (5, 6)), sliding_window_view(numbered(10), 6)):
        loaded(executor).add(a, b := np.zeros((5, 6), np.int32))
        assert b.tolist() == a.tolist()


def test_the_leading_axes_may_have_any_order(executor):
    a, whole = numbered(3, 2, 4, 7).transpose(2, 0, 1, 3)[..., 1:6], np.zeros((2, 4, 3, 6), np.int32)
    loaded(executor).copy4(a, b := whole.transpose(1, 2, 0, 3)[..., :5])
    assert b.tolist() == a.tolist()
    assert not whole[..., 5].any()


def test_bools_and_records(executor):
    bools, points = numbered(3, 7) % 3 == 0, np.zeros((3, 5), POINT)
    points["x"], expected = numbered(3, 5), bools.copy()
    expected[1:, 2:] ^= True
    loaded(executor).negate(bools[1:, 2:])
    loaded(executor).lift(points[::2, 1:3])
    assert bools.tolist() == expected.tolist()
    assert points["y"].tolist() == [[0, 1, 2, 0, 0], [0] * 5, [0, 11, 12, 0, 0]]


def test_a_pipeline_takes_views_of_its_tensors_vectors_and_temporaries(executor):
    t, v, whole = numbered(5, 4, 12)[::2, 1:, 1:], numbered(30), np.ones((3, 9), np.int32)
    loaded(executor).parts(t, v, whole[:, 1:8], 2)
    assert whole[:, 1:8].tolist() == (1 + t[:, 2, 2:9] + v[2:23].reshape(3, 7)).tolist()
    assert whole[:, ::8].tolist() == [[1, 1]] * 3
    with pytest.raises(LaunchError, match=r"Tensor.select t 1 k.*Tensor.dim t 1 = 3"):
        loaded(executor).parts(t, v, whole[:, 1:8], 3)


def test_a_buffer_has_a_shape(executor):
    program, a = loaded(executor), numbered(3, 5)
    with program.device.upload(a) as source, program.device.allocate(np.int32, (3, 5)) as sums:
        for _ in range(2):
            program.add(source, sums)
        assert sums.read().tolist() == (2 * a).ravel().tolist()
        with pytest.raises(LaunchError, match="must not overlap"):
            program.add(sums, sums)
    with pytest.raises(LaunchError, match=r"with 2 axes, not one of the shape \(15,\)"):
        program.add(program.device.allocate(np.int32, 15), a)


def test_a_host_array_keeps_its_layout_unless_it_is_sparse(program):
    device, memory = program.device, program.device.reserve(1 << 22, None).view(np.int32).reshape(-1, 1024)
    program.add(np.broadcast_to(memory[0, :900], (4, 900)), memory[1:5, 3:903])
    assert [each.sizes for each in device.arguments] == [(4, 900, 0, 0), (4, 900, 1024, 3)]
    device.sizes.clear()
    memory[...] = 1
    program.add(np.ones((1024, 2), np.int32), memory[:, 4:6])
    assert (device.sizes, device.arguments[1].sizes) == ([8192, 8192], (1024, 2, 2, 0))
    assert (memory.sum(axis=0) // 1024)[3:7].tolist() == [1, 2, 2, 1]


def test_rows_that_are_no_whole_number_of_elements_apart_are_packed(program):
    rows = np.zeros(3, [("values", np.int32, 4), ("mark", np.uint8)])
    program.add(numbered(3, 4), rows["values"])
    assert (rows["values"].tolist(), rows["mark"].any()) == (numbered(3, 4).tolist(), False)


def test_timing_writes_nothing_back(program):
    program.add.time(numbered(2, 3), (b := np.zeros((2, 5), np.int32))[:, :3], repeats=1)
    assert not b.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda m: (m[0], m), r"`a : int32 matrix` takes an array with 2 axes, not one of the shape \(4,\)"),
        (lambda m: (m.copy().T, m), "last axis is contiguous"),
        (lambda m: (np.broadcast_to(np.int32(1), (4, 4)), m), "last axis is contiguous"),
        (lambda m: (m.copy()[::-1], m), "axis 0 of the array runs backwards"),
        (
            lambda m: (m.copy(), as_strided(m, (4, 4), (0, 4))),
            "`b : int32 matrix` is written, so its elements must not",
        ),
        (lambda m: (m.copy(), as_strided(m, (4, 4), (12, 4))), "its elements must not share memory"),
        (lambda m: (m[:, :2], m[:, 2:]), "`b` is written, so its span.*take views inside the kernel"),
        (lambda m: (m[:3].copy(), m), "is false for Matrix.rows a = 3, Matrix.rows b = 4, Matrix.cols a = 4"),
        (lambda m: (np.broadcast_to(m[0].copy(), (2**31, 4)), m), "at most 2,147,483,647 elements along an axis"),
        (lambda m: (np.ndarray((4, 4), np.int32, bytearray(80), 1), m), "misaligned by 1"),
        (lambda m: (m.astype(np.int64), m), "takes an array of int32, not of int64"),
    ],
)
def test_a_wrong_array_is_refused(program, arguments, message):
    with pytest.raises(LaunchError, match=message):
        program.add_int32(*arguments(m := numbered(4, 4)))
    assert m.tolist() == numbered(4, 4).tolist()


def test_the_top_and_the_bottom_of_a_matrix_do_not_overlap(program):
    m = numbered(4, 3)
    program.add(m[:2], m[2:])
    assert m[2:].tolist() == [[6, 8, 10], [12, 14, 16]]


def test_a_kernel_with_a_tensor_has_no_default_grid(program):
    m, v = np.full((2, 2), 7, np.uint8), np.zeros(1, np.uint8)
    with pytest.raises(LaunchError, match="`corner` has a tensor parameter, so it has no default grid"):
        program.corner(m, v)
    program.corner(m, v, grid=1)
    assert v.tolist() == [7]


def test_a_device_may_limit_spans_and_offsets():
    device = InterpreterDevice()
    device.limits = replace(device.limits, tensor_span=100, tensor_offset=10)
    program = sarekc.load_source(SOURCE, device)
    with pytest.raises(LaunchError, match="spans at most 100 elements on interp, not 101"):
        program.add(numbered(1, 101), numbered(1, 101))
    with pytest.raises(LaunchError, match="a view of `t` starts 11 elements into its buffer, but interp allows 10"):
        program.parts(device.upload(numbered(2, 3, 10)), numbered(9), numbered(2, 2), 1)


def test_a_view_must_be_aligned_unless_it_is_empty():
    source = """
    let%kernel clear (m : float32 matrix) =
      if Matrix.cols m > 0 then Mma.store (Matrix.row m 0) 0 16 (Mma.zero ())
    [@@block 32] [@@grid 1]
    let%pipeline part (m : float32 matrix) (left : int32) (n : int32) = clear (Tensor.narrow m 1 left n)
    """
    device = InterpreterDevice()
    device.limits = replace(device.limits, tensor_offset=8)
    part, m = sarekc.load_source(source, device).part, device.upload(np.ones((1, 300), np.float32))
    with pytest.raises(LaunchError, match="`clear` needs its view of `m` to be aligned to 32 bytes"):
        part(m, 4, 256)
    for left, n in ((3, 0), (300, 0), (8, 256)):
        part(m, left, n)
    assert m.read().tolist() == [1] * 8 + [0] * 256 + [1] * 36


def test_torch_tensors_on_the_host(program):
    torch = import_torch()
    a, b = torch.arange(6, dtype=torch.float16).expand(2, 6), torch.zeros(4, 8, dtype=torch.float16)
    program.add(a, b[::2, 1:7])
    assert (b[2].tolist(), b[1].any(), b._version) == ([0, 0, 1, 2, 3, 4, 5, 0], False, 1)
    points = np.zeros((2, 3), POINT)
    points["x"] = 5
    program.lift(torch.from_numpy(points.view(np.uint8))[:, 12:])
    assert points["y"].tolist() == [[0, 5, 5]] * 2
    with pytest.raises(LaunchError, match="12 bytes for each element, but the last axis has 6"):
        program.lift(torch.zeros(2, 6, dtype=torch.uint8))


def test_an_operator_copies_only_a_tensor_whose_last_axis_is_strided(program):
    torch = import_torch()
    add = sarekc.custom_op("tensor_tests::add", program.add)
    a, b = torch.from_numpy(numbered(4, 3)), torch.zeros(3, 8, dtype=torch.int32)
    add(a.T, b[:, :4])
    assert [each.strides for each in program.device.arguments] == [(4, 1), (8, 1)]
    add(a.T, b[:, 1::2])
    expected = torch.zeros_like(b)
    expected[:, :4] += a.T
    expected[:, 1::2] += a.T
    assert b.tolist() == expected.tolist()
    torch.library.opcheck(add, (a.T, b[:, :4]), test_utils=("test_schema", "test_faketensor"))
    with pytest.raises(LaunchError, match="must not share memory"):
        add(a, torch.zeros(3, dtype=torch.int32).expand(4, 3))
