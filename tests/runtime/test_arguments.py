"""What a launch refuses. One piece of code checks for every device, so the interpreter stands for them all."""

from collections import namedtuple

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError

SOURCE = """
type point = { x : float32; y : float32 }

let%kernel add (a : float32 vector) (b : float32 vector) (out : float32 vector) =
  out.(global_idx_x) <- a.(global_idx_x) +. b.(global_idx_x)

let%kernel wide (a : float32 vector) (out : float32 vector) = Array.blit_aligned a 0 out 0 4 [@@block 1]
let%kernel values (n : int32) (flag : bool) (p : point) (o : int32 option) (out : float32 vector) = out.(0) <- p.x
let%kernel points (ps : point vector) = ps.(global_idx_x).y <- 1.0
let%kernel plane (out : int32 vector) = out.(0) <- global_idx_y
let%kernel lanes (out : int32 vector) = out.(global_idx_x) <- lane_id
let%kernel small (out : int32 vector) = pragma ["sarek.max_threads 64"] (out.(0) <- 1)
let%kernel parts (n : int32) = () [@@grid 8 / n]

let%pipeline twice (a : float32 vector) (out : float32 vector) (n : int32) =
  let t = Vector.create Float32 n in
  add a a t;
  add t t out
"""


@pytest.fixture(scope="module")
def program():
    return sarekc.load_source(SOURCE, fuse=False)


def floats(length=8):
    return np.ones(length, np.float32)


def read_only():
    return np.frombuffer(bytes(32), np.float32)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(8), "`out : float32 vector` takes an array of float32, not of float64"),
        (np.zeros(8, ">f4"), "not of >f4"),
        (floats(16)[::2], "contiguous"),
        (np.zeros((4, 2), np.float32, order="F"), "contiguous"),
        (np.zeros(33, np.uint8)[1:].view(np.float32), "aligned to 4 bytes"),
        (read_only(), "read-only"),
        ([0.0] * 8, "not a value of the type list"),
    ],
)
def test_a_wrong_array_is_refused(program, out, message):
    with pytest.raises(LaunchError, match=message):
        program.add(floats(), floats(), out)


def test_a_vector_is_at_most_int32_long(tmp_path):
    huge = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=2**31)
    with pytest.raises(LaunchError, match="at most 2,147,483,647 elements"):
        sarekc.load_source("let%kernel k (a : uint8 vector) = ()").k(huge)


def test_wide_accesses_need_their_alignment(program):
    with pytest.raises(LaunchError, match=r"`a : float32 vector` must be aligned to 16 bytes"):
        program.wide(floats()[1:], floats())


def test_only_a_written_vector_may_not_overlap(program):
    whole = floats(16)
    with pytest.raises(LaunchError, match="`out` is written, so it must not overlap `b`"):
        program.add(floats(), whole[:8], whole[7:15])
    with pytest.raises(LaunchError, match="`out` is written, so it must not overlap `a`"):
        program.twice(whole, whole, 16)
    program.add(whole[:8], whole[:8], whole[8:])
    assert whole.tolist() == [1] * 8 + [2] * 8


def test_arrays_may_be_named_read_only_or_have_several_axes(program):
    out = np.zeros((2, 4), np.float32)
    program.add(read_only(), out=out, b=floats())
    assert out.tolist() == [[1] * 4] * 2


def test_the_number_of_arguments_is_checked(program):
    with pytest.raises(LaunchError, match=r"`add` takes \(a, b, out\), but was not given `out`"):
        program.add(floats(), floats())
    with pytest.raises(LaunchError, match="was given 4 arguments"):
        program.add(floats(), floats(), floats(), 1)
    with pytest.raises(LaunchError, match="was given `a` twice"):
        program.add(floats(), floats(), a=floats())


@pytest.mark.parametrize("fields", [[("x", "f4"), ("y", "f4")], [("u", "f4"), ("v", "f4")], [("both", "f4", 2)]])
def test_records_match_by_layout(program, fields):
    ps = np.zeros(2, fields)
    program.points(ps)
    assert ps.view(np.float32).ravel().tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("fields", [[("y", "f4"), ("x", "f4")], [("x", "f4"), ("y", "i4")], [("x", "f8")], "f4"])
def test_another_layout_is_refused(program, fields):
    with pytest.raises(LaunchError, match="`ps : point vector` takes an array of"):
        program.points(np.zeros(2, fields))


@pytest.mark.parametrize(
    "point",
    [{"y": 2, "x": 3}, (3, 2.0), namedtuple("P", "y x")(2, 3), np.array([(3, 2)], [("x", "f4"), ("y", "f4")])[0]],
)
def test_a_record_has_several_forms(program, point):
    out = floats(1)
    program.values(np.int64(1), 1, point, "None", out)
    assert out[0] == 3


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"n": 1.0}, "`n` must be an int32, but it is 1.0"),
        ({"n": True}, "`n` must be an int32"),
        ({"n": 2**31}, "cannot hold 2147483648"),
        ({"flag": 2}, "`flag` must be a bool"),
        ({"p": {"x": 1}}, "with the fields x, y, but was given x"),
        ({"p": (1, "2")}, r"`p.y` must be a float32"),
        ({"p": (1, 1e40)}, r"`p.y` has the type float32, which cannot hold"),
        ({"o": "Some"}, "Some takes int32"),
        ({"o": {"None": 1}}, "None takes no argument"),
        ({"o": 3}, '"None" or {"Some": ...}'),
    ],
)
def test_a_wrong_value_is_refused(program, wrong, message):
    with pytest.raises(LaunchError, match=message):
        program.values(**{"n": 1, "flag": True, "p": (1, 2), "o": {"Some": 1}, "out": floats(), **wrong})


@pytest.mark.parametrize(
    ("kernel", "shape", "message"),
    [
        ("plane", {}, "no default grid"),
        ("plane", {"grid": 8388609}, "more threads than an int32 counts"),
        ("plane", {"grid": -1}, "none negative"),
        ("plane", {"grid": (1, 1, 1, 1)}, "one to three"),
        ("plane", {"grid": 1, "block": (64, 32)}, "block of 64 x 32: interp runs it with at most 1024 threads"),
        ("plane", {"grid": 1, "block": 0}, "at least one thread"),
        ("lanes", {"block": 48}, "whole number of warps of 32 lanes"),
        ("small", {"block": 65}, "at most 64 threads"),
    ],
)
def test_a_wrong_shape_is_refused(program, kernel, shape, message):
    with pytest.raises(LaunchError, match=message):
        program[kernel](np.zeros(4, np.int32), **shape)


def test_a_fixed_block_is_the_only_one(program):
    with pytest.raises(LaunchError, match="compiled for blocks of 1"):
        program.wide(floats(), floats(), block=2)


def test_host_expressions_are_checked(program):
    with pytest.raises(LaunchError, match="divides by zero"):
        program.parts(0)
    with pytest.raises(LaunchError, match="grid of -8: a size is negative"):
        program.parts(-1)
    with pytest.raises(LaunchError, match="`t` of `twice` would have length -1"):
        program.twice(floats(), floats(), -1)
    with pytest.raises(LaunchError, match="is a pipeline"):
        program.twice(floats(), floats(), 8, grid=1)
