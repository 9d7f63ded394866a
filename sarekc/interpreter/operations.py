"""Vectorised versions of the operations in `ir.arithmetic`.

A test checks that the two are bit-identical. Callers must turn NumPy's warnings off.
"""

from types import MappingProxyType
from typing import Any

import numpy as np

from sarekc.interpreter.dtypes import Array, decode_floats, dtype_of, encode_floats
from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.types import Scalar

_UFUNCS: MappingProxyType[BinaryOp, Any] = MappingProxyType(
    {
        BinaryOp.ADD: np.add,
        BinaryOp.SUBTRACT: np.subtract,
        BinaryOp.MULTIPLY: np.multiply,
        BinaryOp.BIT_AND: np.bitwise_and,
        BinaryOp.BIT_OR: np.bitwise_or,
        BinaryOp.BIT_XOR: np.bitwise_xor,
        BinaryOp.EQUAL: np.equal,
        BinaryOp.NOT_EQUAL: np.not_equal,
        BinaryOp.LESS: np.less,
        BinaryOp.LESS_EQUAL: np.less_equal,
        BinaryOp.GREATER: np.greater,
        BinaryOp.GREATER_EQUAL: np.greater_equal,
        BinaryOp.AND: np.logical_and,
        BinaryOp.OR: np.logical_or,
    }
)
_DOUBLE_PRECISION = 53


def unary(op: UnaryOp, operand: Array) -> Array:
    return -operand if op is UnaryOp.NEGATE else ~operand


def binary(op: BinaryOp, left: Array, right: Array, type_: Scalar) -> Array:
    """Applies a binary operator. `type_` is the type of `left`, and an integer divisor must not be zero."""
    if type_ is Scalar.BFLOAT16:
        left, right = decode_floats(left), decode_floats(right)
    result: Array
    if (ufunc := _UFUNCS.get(op)) is not None:
        result = ufunc(left, right)
    elif type_.is_float:
        result = left / right
    elif op is BinaryOp.DIVIDE or op is BinaryOp.REMAINDER:
        result = _divide(op, left, right, type_)
    else:
        # The operator decides whether the shift is arithmetic or logical, regardless of the type's signedness.
        shifted = left.view(f"{'i' if op is BinaryOp.SHIFT_RIGHT_ARITHMETIC else 'u'}{left.itemsize}")
        count = (right & (type_.bits - 1)).astype(shifted.dtype)
        result = (shifted << count if op is BinaryOp.SHIFT_LEFT else shifted >> count).view(left.dtype)
    return result


def _divide(op: BinaryOp, left: Array, right: Array, type_: Scalar) -> Array:
    if type_.is_signed and (left.min() < 0 or right.min() < 0):
        # Divide the magnitudes as unsigned numbers, which can represent even that of the minimum integer.
        unsigned = f"u{left.itemsize}"
        quotient = (np.abs(left).view(unsigned) // np.abs(right).view(unsigned)).view(left.dtype)
        quotient = np.where((left < 0) == (right < 0), quotient, -quotient)
    else:
        quotient = left // right
    result: Array = quotient if op is BinaryOp.DIVIDE else left - quotient * right
    return result


def overflows(op: BinaryOp, left: Array, right: Array, wrapped: Array) -> Array:
    """Returns a mask of the threads whose signed `+`, `-` or `*` overflowed, given its `wrapped` result."""
    found: Array
    if len(wrapped) == 1:
        # Most index arithmetic is on loop counters, and Python is faster than NumPy for a single number.
        a, b = left.item(), right.item()
        exact = a + b if op is BinaryOp.ADD else a - b if op is BinaryOp.SUBTRACT else a * b
        found = np.array([exact != wrapped.item()])
    elif op is BinaryOp.ADD:
        found = ((left ^ wrapped) & (right ^ wrapped)) < 0
    elif op is BinaryOp.SUBTRACT:
        found = ((left ^ right) & (left ^ wrapped)) < 0
    else:
        # Wrapping changes a product by at least 2^32, far more than a double's error on a product that fits.
        found = np.abs(np.multiply(left, right, dtype=np.float64) - wrapped) > 2.0**31
    return found


def convert(operand: Array, source: Scalar, type_: Scalar) -> Array:
    if source is Scalar.BFLOAT16:
        operand = decode_floats(operand)
    if type_ is Scalar.BFLOAT16:
        return encode_floats(operand if source.is_float else _to_double_without_ties(operand))
    if source.is_float and not type_.is_float:
        return _saturate(operand.astype(np.float64), type_)
    if type_ is Scalar.FLOAT16:
        operand = operand.astype(np.float64)
    return operand.astype(dtype_of(type_))


def _to_double_without_ties(integers: Array) -> Array:
    """Converts integers to doubles, keeping the lost bits as a sticky bit so that a second rounding is correct."""
    negative = integers < 0
    magnitude = np.abs(integers.astype(np.int64)).view(np.uint64) if negative.any() else integers.astype(np.uint64)
    low = np.uint64((1 << (64 - _DOUBLE_PRECISION)) - 1)
    folded = (magnitude | ((magnitude & low) + low)) & ~low
    doubles = np.where(magnitude >> np.uint64(_DOUBLE_PRECISION), folded, magnitude).astype(np.float64)
    return np.where(negative, -doubles, doubles)


def _saturate(doubles: Array, type_: Scalar) -> Array:
    too_high = doubles >= float(type_.highest + 1)
    fitting = np.where(too_high | np.isnan(doubles), 0.0, np.maximum(doubles, float(type_.lowest)))
    result: Array = fitting.astype(dtype_of(type_))
    result[too_high] = type_.highest
    return result
