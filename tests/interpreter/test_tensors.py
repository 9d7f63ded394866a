import numpy as np
import pytest

from sarekc.diagnostics.span import Source, Span
from sarekc.interpreter.tensors import Tensor, address_of
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Quantity, Space
from sarekc.ir.target import Modes
from sarekc.ir.types import Scalar
from tests.interpreter.launching import fault, ints, run

SPAN = Span(Source("test.sarek", "k"), 0, 1)


def on_matrix(body):
    return f"let%kernel k (m : int32 matrix) (v : int32 vector) = let t = thread_idx_x in {body} [@@grid 1]"


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


@pytest.mark.parametrize(
    "source",
    [
        numbers(2, 3, 4, 5),
        numbers(4, 7, 6, 9)[1::2, 2:5, 1:5, 3:8],
        numbers(4, 3, 2, 5).transpose(2, 1, 0, 3),
        np.broadcast_to(numbers(3, 1, 5), (2, 3, 4, 5)),
    ],
    ids=["dense", "sliced", "transposed", "broadcast"],
)
def test_a_tensor_is_read_and_written_where_it_lies(source):
    text = """
    let%kernel k (a : int32 tensor4) (b : int32 tensor4) =
      b.{block_idx_x, thread_idx_z, thread_idx_y, thread_idx_x} <-
        1000 * Tensor.dim a 2 + a.{block_idx_x, thread_idx_z, thread_idx_y, thread_idx_x}
    [@@grid 2]"""
    whole = np.full((3, 4, 9, 7), -1, np.int32)
    wanted = whole.copy()
    wanted[1:, :3, 1::2, 2:] = 4000 + source
    run(text, source, whole[1:, :3, 1::2, 2:], grid=2, block=(5, 4, 3))
    np.testing.assert_array_equal(whole, wanted)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("v.(0) <- m.{0, t + 4}", "index 4 is out of range for axis 1 of `m`, whose size is 4"),
        ("m.{1, t - 1} <- 0", "index -1 is out of range for axis 1 of `m`, whose size is 4"),
        ("m.{t + 3, 0} <- 0", "index 3 is out of range for axis 0 of `m`, whose size is 3"),
        ("m.{0, Int64.of_int32 t + 4294967296L} <- 0", "index 4294967296 is out of range for axis 1 of `m`"),
        ("let part = Vector.sub v 2 3 in part.(t + 3) <- 0", "index 3 is out of range for `part`, whose length is 3"),
        ("let g = Matrix.of_vector v 2 3 in g.{0, t + 3} <- 0", "index 3 is out of range for axis 1 of `g`"),
        ("let row = Matrix.row m 1 in ignore (Atomic.add row (t + 4) 1)", "index 4 is out of range for `row`"),
    ],
)
def test_an_index_outside_its_own_axis_is_a_fault_though_the_memory_has_that_cell(body, message):
    found = fault(on_matrix(body), numbers(5, 6)[1:4, 1:5], ints(8), block=1)
    assert found.code == "out-of-range"
    assert message in found.message


def test_an_empty_tensor_has_no_element():
    found = fault(on_matrix("v.(0) <- m.{0, t}"), numbers(3, 0), ints(1), block=1)
    assert "axis 1 of `m`, whose size is 0" in found.message


def test_a_race_names_the_element_by_its_indices():
    found = fault(on_matrix("(Matrix.row m 2).(3) <- t"), numbers(5, 6)[1:4, 1:5], ints(1), block=2)
    assert found.message == "data race: thread 1 of block 0 writes 1 to `m.{2, 3}`, which thread 0 of block 0 writes"


@pytest.mark.parametrize("strides", [(20, 4), (4, 20), (2, 3), (0, 1)])
def test_each_position_leads_back_to_indices_that_reach_it(strides):
    array = np.ndarray((3, 3, 1), np.int32, numbers(64), 0, (4 * strides[0], 4 * strides[1], 4))
    tensor = Tensor("t", array)
    for position in range(len(tensor.span)):
        indices = tensor.indices_at(position)
        assert position not in array if indices is None else array[tuple(indices)] == position


@pytest.mark.parametrize("array", [numbers(3, 4)[::-1], numbers(3, 4).T, numbers(12)])
def test_an_array_that_is_no_such_tensor_is_refused(array):
    with pytest.raises(TypeError, match="`m` must"):
        run(on_matrix("v.(0) <- m.{0, t}"), array, ints(1), block=1)


def test_the_profile_sees_the_strides():
    def uncoalesced(body):
        return run(on_matrix(body), numbers(40, 40), ints(32), block=32, profile=True).lines[0].uncoalesced

    assert (uncoalesced("v.(t) <- m.{3, t}"), uncoalesced("v.(t) <- m.{t, 3}")) == (0, 1)


def lowered(body_of):
    """A kernel over a matrix and a vector, with nodes that only a pass makes."""
    m, v = (ir.Memory(name, Space.VECTOR, Scalar.INT32, SPAN, rank=rank) for name, rank in (("m", 2), ("v", 1)))
    return ir.Kernel("k", (m, v), (), (body_of(m, v),), Modes(), SPAN, None, (1, 1, 1))


def matrix_at(misalignment):
    """A matrix of 3 by 8 that starts so many bytes after a multiple of 16."""
    flat = numbers(32)
    skipped = (misalignment - address_of(flat)) % 16 // 4
    return flat[skipped : skipped + 24].reshape(3, 8)


def place(m, *indices):
    return build.address(m, [build.int32(index, SPAN) for index in indices], SPAN)


@pytest.mark.parametrize("misalignment", [0, 4, 12])
def test_misalignment_is_that_of_the_real_array(misalignment):
    out = ints(1)
    kernel = lowered(lambda m, v: ir.Store(v, place(v, 0), (), build.measure(m, Quantity.MISALIGNMENT, 0, SPAN), SPAN))
    run(kernel, matrix_at(misalignment), out, block=1)
    assert out[0] == misalignment


def test_a_tested_copy_must_really_be_aligned():
    kernel = lowered(lambda m, v: ir.Copy(m, place(m, 1, 3), v, place(v, 0), 4, SPAN, is_tested=True))
    source, out = matrix_at(4), matrix_at(0)[0]
    run(kernel, source, out, block=1)
    np.testing.assert_array_equal(out[:4], source[1, 3:7])
    assert fault(kernel, matrix_at(8), out, block=1).code == "misaligned"


def test_an_address_without_tests_still_keeps_to_its_axes():
    kernel = lowered(lambda m, v: ir.Store(m, place(m, 0, 8), (), build.int32(1, SPAN), SPAN))
    assert "index 8 is out of range for axis 1 of `m`" in fault(kernel, matrix_at(0), ints(1), block=1).message
