"""Compares two results for one vector."""

import numpy as np

from sarekc.frozen import frozen, unique
from sarekc.interpreter.dtypes import Array
from sarekc.ir.types import Scalar, Type
from sarekc.runtime.elements import columns

# Relative and absolute. They allow for fused multiply-adds, the targets' own maths, and atomic sums in any order.
DEFAULT_TOLERANCES = {
    Scalar.FLOAT64: (1e-10, 1e-12),
    Scalar.FLOAT32: (1e-4, 1e-6),
    Scalar.FLOAT16: (2e-3, 1e-4),
    Scalar.BFLOAT16: (2e-2, 1e-3),
}


@frozen
class Tolerance:
    """For floats; None is the type's own default. Everything else must be equal."""

    relative: float | None = None
    absolute: float | None = None

    def of(self, type_: Scalar) -> tuple[float, float]:
        relative, absolute = DEFAULT_TOLERANCES[type_]
        return (
            relative if self.relative is None else self.relative,
            absolute if self.absolute is None else self.absolute,
        )


@unique
class Comparison:
    """`differing` holds indices into `expected` and `actual`, which are sorted if order did not matter.

    `largest_error` is the greatest distance between two finite floats, allowed or not.
    """

    expected: Array
    actual: Array
    differing: Array
    largest_error: float


def compare(expected: Array, actual: Array, type_: Type, tolerance: Tolerance, *, is_ordered: bool) -> Comparison:
    """NaN agrees with NaN, and an infinity only with itself."""
    if not is_ordered:
        expected, actual = _sorted(expected, type_), _sorted(actual, type_)
    differs, largest = np.zeros(len(expected), np.bool_), 0.0
    for scalar, column in columns(np.concatenate([expected, actual], dtype=expected.dtype), type_):
        wanted, found = np.split(column, 2)
        if not scalar.is_float:
            differs |= wanted != found
            continue
        with np.errstate(all="ignore"):
            wanted, found = wanted.astype(np.float64), found.astype(np.float64)
            differs |= ~np.isclose(found, wanted, *tolerance.of(scalar), equal_nan=True)
            errors = np.abs(found - wanted)
        largest = max(largest, float(errors.max(initial=0.0, where=np.isfinite(errors))))
    return Comparison(expected, actual, np.flatnonzero(differs), largest)


def _sorted(array: Array, type_: Type) -> Array:
    """Exact fields decide first, so that a rounding error in a float does not pair the wrong records."""
    keys = sorted(columns(array, type_), key=lambda each: each[0].is_float)
    return array[np.lexsort([column for _, column in reversed(keys)])]
