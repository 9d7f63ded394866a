"""Widening on tensors and views: which entry a call takes, and that it gives NumPy's bits and touches nothing else."""

import numpy as np
import pytest

import sarekc
from sarekc.ir import nodes as ir
from sarekc.passes.fast_entries import UNLIMITED
from tests.passes.helpers import analyse
from tests.support.capabilities import skip_without
from tests.support.executors import executor_named
from tests.support.fast_entries import device_for_fast_entries

KERNELS = """
let%kernel step (src : float32 matrix) (dst : float32 matrix) (alpha : float32) =
  let j = global_idx_x and i = global_idx_y in
  let here = src.{i, j} in
  let inside = i > 0 && j > 0 && i < Matrix.rows src - 1 && j < Matrix.cols src - 1 in
  dst.{i, j} <-
    (if inside then
       here +. (alpha *. (src.{i - 1, j} +. src.{i + 1, j} +. src.{i, j - 1} +. src.{i, j + 1} -. (4.0 *. here)))
     else here)
[@@block 16, 8] [@@cover Matrix.cols dst, Matrix.rows dst]

let%kernel copy (src : float32 matrix) (dst : float32 matrix) =
  dst.{global_idx_y, global_idx_x} <- src.{global_idx_y, global_idx_x}
[@@block 16, 8] [@@cover Matrix.cols dst, Matrix.rows dst]

let%kernel add_bias (t : float16 tensor3) (bias : float32 vector) (gains : float32 matrix) =
  let j = global_idx_x and i = global_idx_y and k = global_idx_z in
  t.{k, i, j} <- cast ((gains.{k, i} *. Float32.cast t.{k, i, j}) +. bias.(j))
[@@block 32, 2] [@@cover Tensor.dim t 2, Tensor.dim t 1, Tensor.dim t 0]

let%kernel gather (table : int32 matrix) (ids : int32 vector) (out : int32 matrix) =
  let row = Matrix.row out block_idx_y in
  row.(global_idx_x) <- (Matrix.row table ids.(block_idx_y)).(global_idx_x)
[@@block 32] [@@cover Matrix.cols out, Matrix.rows out]

let%kernel add_rows (m : int32 matrix) (first : int32) (second : int32) =
  let j = global_idx_x in
  m.{first, j} <- m.{first, j} + 1;
  m.{second, j} <- m.{second, j} * m.{first, j}
[@@block 32] [@@cover Matrix.cols m]

type point = { x : float32; y : float32; z : float32 }
let%kernel turn (m : point matrix) =
  let p = m.{global_idx_y, global_idx_x} in
  m.{global_idx_y, global_idx_x} <- { x = p.y; y = p.z; z = p.x }
[@@block 16, 2] [@@cover Matrix.cols m, Matrix.rows m]

let%kernel double (v : int32 vector) = v.(global_idx_x) <- 2 * v.(global_idx_x)
let%pipeline double_part (v : int32 vector) (first : int32) (n : int32) = double (Vector.sub v first n)
let%pipeline double_row (m : int32 matrix) (i : int32) = double (Matrix.row m i)
"""
random = np.random.default_rng(0)


@pytest.fixture
def load(executor):
    skip_without(executor.target, "fast entries")
    device = device_for_fast_entries(executor)
    return lambda name: getattr(sarekc.load_source(KERNELS, device=device, fp="strict", kernel=name), name)


def aligned(*shape, dtype=np.float32):
    """Small random numbers, starting at a multiple of 16 bytes."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 16, np.uint8)
    array = raw[-raw.ctypes.data % 16 :][:size].view(dtype).reshape(shape)
    array[...] = random.uniform(-50, 50, shape)
    return array


def is_widened(routine, *arguments):
    """Runs it, and says which way."""
    (entry,) = routine.entries(*arguments)
    routine(*arguments)
    return "_widened" in entry


def test_a_stencil_on_slices(load):
    step = load("step")
    for cols, pitch, left, wide in (256, 256, 0, True), (261, 272, 4, True), (261, 263, 0, False), (261, 272, 1, False):
        src, whole = aligned(11, pitch)[:, left : left + cols], aligned(12, 272)
        expected, here = whole.copy(), src[1:-1, 1:-1]
        expected[1:, 8 : 8 + cols] = src
        around = src[:-2, 1:-1] + src[2:, 1:-1] + src[1:-1, :-2] + src[1:-1, 2:]
        expected[2:-1, 9 : 7 + cols] = here + np.float32(0.3) * (around - 4 * here)
        assert is_widened(step, src, whole[1:, 8 : 8 + cols], 0.3) == wide
        assert whole.tobytes() == expected.tobytes()


def test_ragged_rows_and_a_row_that_is_repeated(load):
    copy = load("copy")
    for cols in 1, 4, 7, 66:
        for src in aligned(9, 68)[:, :cols], aligned(5, 68)[:, : cols - 1], np.broadcast_to(aligned(cols), (9, cols)):
            whole = aligned(9, 72)
            expected = whole.copy()
            expected[: len(src), 4 : 4 + src.shape[1]] = src
            assert is_widened(copy, src, whole[:, 4 : 4 + cols]) or not src.size
            assert whole.tobytes() == expected.tobytes()


def test_every_stride_of_a_tensor_must_keep_its_rows_aligned(load):
    add_bias, bias, gains = load("add_bias"), aligned(37), aligned(2, 3)
    for layer, row, wide in (128, 40, True), (124, 40, False), (128, 38, False):
        whole = aligned(256, dtype=np.float16)
        expected = whole.copy()
        t, part = (np.ndarray((2, 3, 37), np.float16, each, 0, (2 * layer, 2 * row, 2)) for each in (whole, expected))
        part[...] = gains[..., None] * t.astype(np.float32) + bias
        assert is_widened(add_bias, t, bias, gains) == wide
        assert whole.tobytes() == expected.tobytes()


def test_rows_that_data_chooses(load):
    table, ids, out = aligned(6, 44, dtype=np.int32), np.array([5, 0, 3], np.int32), aligned(3, 48, dtype=np.int32)
    expected = np.concatenate([table[ids, :42], out[:, 42:]], 1)
    assert is_widened(load("gather"), table, ids, out[:, :42])
    assert out.tolist() == expected.tolist()


def test_two_rows_that_may_be_one(load):
    add_rows = load("add_rows")
    for first, second in (0, 2), (1, 1):
        m = aligned(3, 40, dtype=np.int32)
        expected = m.copy()
        expected[first, :38] += 1
        expected[second, :38] *= expected[first, :38]
        assert is_widened(add_rows, m[:, :38], first, second)
        assert m.tolist() == expected.tolist()


def test_records_whose_size_does_not_divide_a_chunk(load):
    turn = load("turn")
    for left in 0, 1, 4:
        whole = aligned(3, 16, 3)
        expected = whole.copy()
        expected[:, left : left + 9] = np.roll(whole[:, left : left + 9], -1, 2)
        points = whole.view([(name, np.float32) for name in "xyz"])[:, left : left + 9, 0]
        assert is_widened(turn, points) == (left % 4 == 0)
        assert whole.tobytes() == expected.tobytes()


def test_a_pipelines_views(load):
    double_part, double_row = load("double_part"), load("double_row")
    for first, wide in (8, True), (6, False):
        v = aligned(50, dtype=np.int32)
        expected = np.concatenate([v[:first], 2 * v[first : first + 31], v[first + 31 :]])
        assert is_widened(double_part, v, first, 31) == wide
        assert v.tolist() == expected.tolist()
    for row, wide in (2, True), (1, False):
        m = aligned(3, 22, dtype=np.int32)
        expected = m * np.where(np.arange(3) == row, 2, 1)[:, None]
        assert is_widened(double_row, m, row) == wide
        assert m.tolist() == expected.tolist()


def entries_of(text, limits=(UNLIMITED,) * 3):
    fast = analyse(text).fast_entries
    return fast.within(limits), fast.not_widened


def test_each_row_of_a_stencil_moves_in_chunks_of_16_bytes():
    entry = entries_of(KERNELS)[0][0]
    copies = [(each.source.name, each.count) for each in entry.kernel.inventory.of(ir.Copy)]
    assert (entry.portable, set(copies)) == ("step", {("src", 4), ("dst_cells", 4)})
    assert copies.count(("src", 4)) >= 3


def test_a_column_is_not_widened():
    text = "let%kernel k (m : int32 matrix) = m.{global_idx_x, 0} <- 1 [@@cover Matrix.rows m]"
    assert entries_of(text) == ([], {"k": "it has no access that is known to be contiguous and aligned along x"})


TILED = """
let%kernel k (m : int32 matrix) =
  Tile.store m (2 * block_idx_y) 0 (Tile.map (fun x -> x + block_idx_y) (Tile.load m (2 * block_idx_y) 0 2 4))
[@@grid 1, ceil_div (Matrix.rows m) 2]
"""


def test_a_kernel_with_tiles_is_only_folded():
    (entry,), reasons = entries_of(TILED, (UNLIMITED, 65535, 65535))
    assert (entry.kernel.name, reasons) == ("k_folded", {"k": "it has tiles, which make their own wide accesses"})


def test_tiles_on_a_grid_that_is_folded():
    k, m = executor_named("vulkan").load(TILED, optimise=True).k, np.zeros((2 * 65536 + 1, 3), np.int32)
    assert k.entries(m) == ["k_folded"]
    k(m)
    assert np.array_equal(m.T, [np.arange(len(m)) // 2] * 3)
