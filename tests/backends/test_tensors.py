"""Tensors in generated code: their ABI, their names and their addresses."""

import numpy as np
import pytest

from sarekc.backends.output import Feature
from sarekc.host.abi import abi_of, size_suffix
from sarekc.ir.target import target_names
from tests.backends.building import accepted, files_of, text_of
from tests.passes.helpers import kernel_of

MIXED = """
let%kernel k (a : float32 matrix) (scale : float32) (v : int32 vector) (t : float32 tensor3) (a_rows : int32) =
  let i = global_idx_y and j = global_idx_x in
  for layer = 0 to Tensor.dim t 0 - 1 do
    t.{layer, i, j} <- (scale *. a.{i + layer, j}) +. float (v.(0) + a_rows + Matrix.rows a)
  done
[@@cover Tensor.dim t 2, Tensor.dim t 1]
"""


def test_the_argument_block_has_each_tensors_sizes_where_a_length_would_be():
    slots = abi_of(kernel_of(MIXED).parameters).slots
    names = [slot.parameter.name + (f".{size_suffix(slot.size)}" if slot.size else "") for slot in slots]
    assert names == [
        *("a.rows", "a.cols", "a.stride", "a.offset", "v.len"),
        *("t.dim0", "t.dim1", "t.dim2", "t.stride0", "t.stride1", "t.offset", "scale", "a_rows"),
    ]
    assert [slot.offset for slot in slots] == list(range(0, 52, 4))


@pytest.mark.parametrize("target", target_names())
def test_only_a_target_that_is_given_buffers_has_an_offset(target):
    (file,) = accepted(MIXED, target)
    assert ("a_offset" in file.text) == (target not in ("cuda", "hip", "cpu"))


def test_the_users_names_come_before_those_of_the_sizes():
    text = text_of(MIXED, "cuda")
    assert "a, int a_rows_2, int a_cols, int a_stride,\n" in text
    assert "    int a_rows\n" in text


def test_an_address_is_a_plain_sum_of_products():
    assert "a[(long long)(i + layer) * a_stride + j]" in text_of(MIXED, "cuda")
    assert "a[(long)(i + layer) * a_stride + j]" in text_of(MIXED, "opencl")
    (shader,) = files_of(MIXED, "vulkan")
    assert "a[a_offset + (i + layer) * a_stride + j]" in shader.text
    assert Feature.INT64 not in shader.entry_points[0].features


def test_slices_are_used_where_they_lie(executor):
    random = np.random.default_rng(0)
    a, whole = random.integers(0, 99, (9, 20)).astype(np.float32)[1:, 3:], np.zeros((4, 9, 13), np.float32)
    expected = whole.copy()
    expected[1:, 1::2, 2:9] = [2 * a[layer : layer + 4, :7] + 10 + 5 + 8 for layer in range(3)]
    executor.load(MIXED).k(a, 2.0, np.array([10], np.int32), whole[1:, 1::2, 2:9], 5)
    assert whole.tolist() == expected.tolist()


def test_atomics_fields_and_wrapped_indices_on_a_slice(executor):
    program = executor.load("""
        type cell = { count : int16; total : float32 }
        let%kernel k (sums : float32 matrix) (cells : cell matrix) (v : int32 matrix) =
          let t = thread_idx_x in
          for i = 0 to 1 do
            let x = v.{Int64.of_int32 i, (3 * t) land 63} in
            ignore (Atomic.add (Matrix.row sums i) (t mod 3) (float x));
            cells.{i, t}.total <- float x
          done
        [@@block 64] [@@grid 1]
    """)
    v = np.arange(3 * 70, dtype=np.int32).reshape(3, 70)[1:, 5:69]
    sums, cells = (
        np.zeros((3, 5), np.float32),
        np.zeros((2, 65), np.dtype([("count", "i2"), ("total", "f4")], align=True)),
    )
    program.k(sums[1:, 2:], cells[:, 1:], v)
    taken = v[:, 3 * np.arange(64) % 64]
    assert sums.tolist() == [[0] * 5, *([0, 0, *(row[start::3].sum() for start in range(3))] for row in taken)]
    assert cells["total"].tolist() == np.pad(taken, ((0, 0), (1, 0))).tolist()
