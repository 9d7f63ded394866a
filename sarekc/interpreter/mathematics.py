"""Vectorised implementations of the built-ins that do not map to a single NumPy function.

They exist only for speed. A test checks that each gives the same results as the registry's `evaluate`.
"""

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.values import bits_of


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _minimum(x: Array, y: Array) -> Array:
    if x.dtype.kind != "f":
        return np.where(y < x, y, x)
    return np.where(np.isnan(x) | (y < x) | ((y == x) & np.signbit(y)), y, x)


def _maximum(x: Array, y: Array) -> Array:
    if x.dtype.kind != "f":
        return np.where(y > x, y, x)
    return np.where(np.isnan(x) | (y > x) | ((y == x) & ~np.signbit(y)), y, x)


def _round(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _power(x: Array, y: Array) -> Array:
    """Computes C's `pow`. NumPy may use a square root for the exponent 0.5, which differs at -0 and minus infinity."""
    base = np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x)
    result: Array = np.power(base, y, dtype=np.float64)
    return result


def _fma(x: Array, y: Array, z: Array) -> Array | None:
    """Computes a float32 FMA in doubles.

    The product is exact, and rounding the sum to odd avoids a double-rounding error.
    """
    if x.dtype != np.float32:
        return None
    product, addend = np.multiply(x, y, dtype=np.float64), z.astype(np.float64)
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    moves = np.isfinite(total) & (error != 0) & (bits_of(total) & np.uint64(1) == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)


def _popcount(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x).view(np.uint8))
    counts: Array = bits.reshape(len(x), -1).sum(axis=1, dtype=np.int32)
    return counts


def _leading_zeros(x: Array) -> Array:
    smeared = _unsigned(x)
    for step in range((8 * x.itemsize - 1).bit_length()):
        smeared = smeared | smeared >> (1 << step)
    return _popcount(~smeared)


def _multiply_high(x: Array, y: Array) -> Array | None:
    if x.itemsize == 8:
        return None
    high: Array = np.multiply(x, y, dtype=f"{x.dtype.kind}8") >> 32
    return high


BUILTINS: MappingProxyType[str, Callable[..., Array | None]] = MappingProxyType(
    {
        "min": _minimum,
        "max": _maximum,
        "clamp": lambda x, low, high: _minimum(_maximum(x, low), high),
        "abs": np.abs,
        "round": _round,
        "rsqrt": lambda x: 1 / np.sqrt(x, dtype=np.float64),
        "pow": _power,
        "fma": _fma,
        "popcount": _popcount,
        "clz": _leading_zeros,
        "ctz": lambda x: _popcount(~x & (x - 1)),
        "mul_hi": _multiply_high,
    }
)
"""The implementations, keyed by `Primitive.name`.

One returns None if it does not support the argument type; otherwise the caller converts its result to the result type.
"""
