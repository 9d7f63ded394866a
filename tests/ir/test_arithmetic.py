"""The compiler's own arithmetic, against NumPy's."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sarekc.ir import arithmetic
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import INTEGERS, Scalar

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
RING = {BinaryOp.ADD: np.add, BinaryOp.SUBTRACT: np.subtract, BinaryOp.MULTIPLY: np.multiply}


def same(left, right):
    return repr(float(left)) == repr(float(right))


@QUICK
@given(st.sampled_from(INTEGERS), st.integers(-(2**64), 2**64), st.integers(-(2**64), 2**64))
def test_integers_wrap_and_divide_toward_zero(type_, left, right):
    a, b = np.array([left % 2**64, right % 2**64], np.uint64).astype(str(type_))
    left, right = arithmetic.wrap(left, type_), arithmetic.wrap(right, type_)
    assert (left, right) == (int(a), int(b))
    with np.errstate(all="ignore"):
        for op, function in RING.items():
            assert arithmetic.binary(op, left, right, type_) == int(function(a, b))
        if right != 0:
            assert arithmetic.binary(BinaryOp.REMAINDER, left, right, type_) == int(np.fmod(a, b))
            assert arithmetic.binary(BinaryOp.DIVIDE, left, right, type_) == int((a - np.fmod(a, b)) // b)


@QUICK
@given(st.floats(width=32), st.floats(width=32))
def test_float32_rounds_each_step(left, right):
    with np.errstate(all="ignore"):
        for op, function in (RING | {BinaryOp.DIVIDE: np.divide}).items():
            assert same(
                arithmetic.binary(op, left, right, Scalar.FLOAT32), function(np.float32(left), np.float32(right))
            )


@QUICK
@given(st.floats() | st.floats(-7e4, 7e4) | st.floats(-1e-4, 1e-4), st.sampled_from([Scalar.FLOAT16, Scalar.FLOAT32]))
def test_narrowing_rounds_to_nearest(value, type_):
    with np.errstate(all="ignore"):
        assert same(arithmetic.convert(value, type_), np.float64(value).astype(str(type_)))


@pytest.mark.parametrize(
    ("value", "type_", "expected"),
    [
        (2**60 + 2**36 + 1, Scalar.FLOAT32, 2.0**60 + 2.0**37),
        (2**60 + 2**36, Scalar.FLOAT32, 2.0**60),
        (257, Scalar.BFLOAT16, 256.0),
        (259, Scalar.BFLOAT16, 260.0),
        (65520.0, Scalar.FLOAT16, math.inf),
        (math.nan, Scalar.INT32, 0),
        (2.0**63, Scalar.INT64, 2**63 - 1),
        (-0.9, Scalar.UINT32, 0),
        (300.0, Scalar.INT8, 127),
        (300, Scalar.INT8, 44),
    ],
)
def test_conversions_at_the_edges(value, type_, expected):
    assert repr(arithmetic.convert(value, type_)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "type_", "bits"),
    [
        (-0.0, Scalar.FLOAT32, 0x80000000),
        (1.0, Scalar.BFLOAT16, 0x3F80),
        (1.0, Scalar.FLOAT16, 0x3C00),
        (-1, Scalar.INT16, 0xFFFF),
    ],
)
def test_bits_go_both_ways(value, type_, bits):
    assert arithmetic.to_bits(value, type_) == bits
    assert repr(arithmetic.from_bits(bits, type_)) == repr(value)
