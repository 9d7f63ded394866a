"""The built-in maths on Python numbers. Floats are computed in double precision, and nothing here raises."""

import math
from collections.abc import Callable

from sarekc.ir.arithmetic import round_float, round_ratio, to_bits, wrap
from sarekc.ir.types import Scalar


def total(function: Callable[..., float]) -> Callable[..., float]:
    """`function`, with NaN outside its domain and infinity where it overflows."""

    def apply(*arguments: float) -> float:
        try:
            return function(*arguments)
        except ValueError:
            return math.nan
        except OverflowError:
            return math.inf

    return apply


def logarithm(function: Callable[[float], float], pole: float = 0.0) -> Callable[[float], float]:
    return lambda x: -math.inf if x == pole else total(function)(x)


def whole(function: Callable[[float], int]) -> Callable[[float], float]:
    """Python's roundings give integers, which have no infinity and no sign of zero."""
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


def half_away(x: float) -> int:
    """The magnitude of the nearest integer. Adding a half first would round 0.49999999999999994 up."""
    fraction, integer = math.modf(abs(x))
    return int(integer) + (fraction >= 0.5)


def sinh(x: float) -> float:
    return math.copysign(total(math.sinh)(x), x)


def rsqrt(x: float) -> float:
    return math.copysign(math.inf, x) if x == 0 else 1 / total(math.sqrt)(x)


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and not y.is_integer():
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


def minimum(x: float, y: float) -> float:
    return y if math.isnan(x) or y < x or (y == x and math.copysign(1, y) < 0) else x


def maximum(x: float, y: float) -> float:
    return y if math.isnan(x) or y > x or (y == x and math.copysign(1, y) > 0) else x


def fma(type_: Scalar, x: float, y: float, z: float) -> float:
    if not (math.isfinite(x) and math.isfinite(y)) or x == 0 or y == 0:
        return round_float(x * y + z, type_)
    if not math.isfinite(z):
        return z
    (a, b), (c, d), (e, f) = x.as_integer_ratio(), y.as_integer_ratio(), z.as_integer_ratio()
    return round_ratio(a * c * f + e * b * d, b * d * f, type_)


def popcount(type_: Scalar, x: int) -> int:
    return to_bits(x, type_).bit_count()


def clz(type_: Scalar, x: int) -> int:
    return type_.bits - to_bits(x, type_).bit_length()


def ctz(type_: Scalar, x: int) -> int:
    return popcount(type_, ~x & (x - 1))


def mul_hi(type_: Scalar, x: int, y: int) -> int:
    return (x * y) >> type_.bits


def integer_power(base: int, exponent: int) -> int:
    """A negative exponent gives the reciprocal truncated toward zero, and 0 for a zero base."""
    if exponent < 0 and abs(base) != 1:
        return 0
    return wrap(pow(base, abs(exponent), 1 << 32), Scalar.INT32)
