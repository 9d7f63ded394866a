"""The language's scalar arithmetic, on Python numbers. Python's own operators are wrong for almost all of it."""

import math
import operator
import struct
from collections.abc import Callable
from typing import assert_never

from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.types import Number, Scalar

# Bits of significand, the exponent of the least subnormal, and the exponent at which a value is infinite.
_FLOAT_FORMATS = {
    Scalar.FLOAT16: (11, -24, 16),
    Scalar.BFLOAT16: (8, -133, 128),
    Scalar.FLOAT32: (24, -149, 128),
    Scalar.FLOAT64: (53, -1074, 1024),
}
_PACKING = {Scalar.FLOAT16: "<e", Scalar.FLOAT32: "<f", Scalar.FLOAT64: "<d"}
TESTS: dict[BinaryOp, Callable[[Number, Number], object]] = {
    BinaryOp.EQUAL: operator.eq,
    BinaryOp.NOT_EQUAL: operator.ne,
    BinaryOp.LESS: operator.lt,
    BinaryOp.LESS_EQUAL: operator.le,
    BinaryOp.GREATER: operator.gt,
    BinaryOp.GREATER_EQUAL: operator.ge,
    BinaryOp.AND: operator.and_,
    BinaryOp.OR: operator.or_,
}


def wrap(value: int, type_: Scalar) -> int:
    """Keeps the low bits."""
    return ((value - type_.lowest) & ((1 << type_.bits) - 1)) + type_.lowest


def round_ratio(numerator: int, denominator: int, type_: Scalar) -> float:
    """The float nearest to an exact ratio, ties to even. Going through a double first would round twice."""
    if numerator == 0:
        return 0.0
    precision, least, limit = _FLOAT_FORMATS[type_]
    magnitude = abs(numerator)
    exponent = magnitude.bit_length() - denominator.bit_length()
    if magnitude << max(-exponent, 0) >= denominator << max(exponent, 0):
        exponent += 1
    step = max(exponent - precision, least)
    divisor = denominator << max(step, 0)
    steps, rest = divmod(magnitude << max(-step, 0), divisor)
    if 2 * rest > divisor or (2 * rest == divisor and steps & 1):
        steps += 1
    result = math.inf if steps.bit_length() + step > limit else math.ldexp(steps, step)
    return -result if numerator < 0 else result


def round_float(value: float, type_: Scalar) -> float:
    if type_ is Scalar.FLOAT64 or value == 0 or not math.isfinite(value):
        return value
    return round_ratio(*value.as_integer_ratio(), type_)


def convert(value: Number, type_: Scalar) -> Number:
    """Float to integer truncates and saturates, and NaN gives 0. Integer to integer keeps the low bits."""
    if not isinstance(value, float):
        return round_ratio(value, 1, type_) if type_.is_float else wrap(value, type_)
    if type_.is_float:
        return round_float(value, type_)
    return 0 if math.isnan(value) else int(min(max(value, type_.lowest), type_.highest))


def to_bits(value: Number, type_: Scalar) -> int:
    """The bytes of a scalar, as an unsigned integer."""
    if type_ is Scalar.BFLOAT16:
        return to_bits(value, Scalar.FLOAT32) >> 16
    if type_.is_float:
        return int.from_bytes(struct.pack(_PACKING[type_], value), "little")
    return int(value) & ((1 << type_.bits) - 1)


def from_bits(bits: int, type_: Scalar) -> Number:
    if type_ is Scalar.BFLOAT16:
        return from_bits(bits << 16, Scalar.FLOAT32)
    if type_.is_float:
        return float(struct.unpack(_PACKING[type_], bits.to_bytes(type_.bits // 8, "little"))[0])
    return bits != 0 if type_ is Scalar.BOOL else wrap(bits, type_)


def unary(op: UnaryOp, value: Number, type_: Scalar) -> Number:
    match op:
        case UnaryOp.NEGATE:
            return -value if type_.is_float else wrap(-int(value), type_)
        case UnaryOp.NOT:
            return not value
        case UnaryOp.BIT_NOT:
            return wrap(~int(value), type_)
        case _:
            assert_never(op)


def binary(op: BinaryOp, left: Number, right: Number, type_: Scalar) -> Number:
    """`type_` is that of `left`. An integer division by zero raises `ZeroDivisionError`."""
    if test := TESTS.get(op):
        return bool(test(left, right))
    if type_.is_float:
        # A double has over twice float32's precision, so rounding its result again changes nothing for these four.
        return round_float(_float_binary(op, float(left), float(right)), type_)
    return wrap(_integer_binary(op, int(left), int(right), type_.bits), type_)


def _float_binary(op: BinaryOp, left: float, right: float) -> float:
    match op:
        case BinaryOp.ADD:
            return left + right
        case BinaryOp.SUBTRACT:
            return left - right
        case BinaryOp.MULTIPLY:
            return left * right
        case BinaryOp.DIVIDE:
            return left / right if right != 0 else left * math.copysign(math.inf, right)
    raise ValueError(f"{op.value} is not an operation on floats")


def _integer_binary(op: BinaryOp, left: int, right: int, bits: int) -> int:
    match op:
        case BinaryOp.ADD:
            return left + right
        case BinaryOp.SUBTRACT:
            return left - right
        case BinaryOp.MULTIPLY:
            return left * right
        case BinaryOp.DIVIDE | BinaryOp.REMAINDER:
            quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
            return quotient if op is BinaryOp.DIVIDE else left - quotient * right
        case BinaryOp.BIT_AND:
            return left & right
        case BinaryOp.BIT_OR:
            return left | right
        case BinaryOp.BIT_XOR:
            return left ^ right
        case BinaryOp.SHIFT_LEFT:
            return left << (right % bits)
        case BinaryOp.SHIFT_RIGHT_LOGICAL:
            return (left % (1 << bits)) >> (right % bits)
        case BinaryOp.SHIFT_RIGHT_ARITHMETIC:
            # The top bit is the sign here even in an unsigned type.
            half = 1 << (bits - 1)
            return ((left + half) % (1 << bits) - half) >> (right % bits)
    raise ValueError(f"{op.value} is not an operation on integers")
