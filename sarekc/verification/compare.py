"""Compares the expected and actual contents of a vector or a tensor, with a tolerance for floats."""

from dataclasses import replace

import numpy as np

from sarekc.diagnostics.span import LibraryCall
from sarekc.frozen import frozen, unique
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.types import Scalar, Type
from sarekc.runtime.elements import columns

# Relative and absolute tolerances. They allow for FMA contraction, each target's maths library, and atomic sums in any
# order.
DEFAULT_TOLERANCES = {
    Scalar.FLOAT64: (1e-10, 1e-12),
    Scalar.FLOAT32: (1e-4, 1e-6),
    Scalar.FLOAT16: (2e-3, 1e-4),
    Scalar.BFLOAT16: (2e-2, 1e-3),
}
_TYPICAL = 0.25
_FREE_SUMS = ("Device.reduce", "Device.scan", "Device.exclusive_scan")


@frozen
class Tolerance:
    """The tolerances for comparing floats, where None selects the type's default. Other types must be equal.

    A sum that `may_regroup` has an error in proportion to its terms, even where they cancel. So has an element that a
    pipeline's loop computes from those of earlier rounds. The default absolute tolerance is then the relative one of a
    typical element, if that is more.
    """

    relative: float | None = None
    absolute: float | None = None
    may_regroup: bool = False

    def for_item(self, item: ir.Kernel | ir.Pipeline) -> "Tolerance":
        kernels = [item] if isinstance(item, ir.Kernel) else [launch.kernel for launch in item.launches]
        loops = isinstance(item, ir.Pipeline) and bool(item.loops)
        return replace(self, may_regroup=loops or any(map(_has_free_sums, kernels)))

    def of(self, type_: Scalar, expected: Array) -> tuple[float, float]:
        relative, absolute = DEFAULT_TOLERANCES[type_]
        relative = relative if self.relative is None else self.relative
        if self.absolute is not None:
            return relative, self.absolute
        if self.may_regroup and len(sizes := np.abs(expected[np.isfinite(expected) & (expected != 0)])):
            # A few huge elements, such as the marks of masked places, must not hide errors in all the others.
            absolute = max(absolute, relative * float(np.quantile(sizes, _TYPICAL, method="lower")))
        return relative, absolute


def _has_free_sums(kernel: ir.Kernel) -> bool:
    is_library_sum = isinstance(kernel.span, LibraryCall) and kernel.span.callee in _FREE_SUMS
    return is_library_sum or kernel.inventory.has(ir.TileMad, ir.TileReduce)


@unique
class Comparison:
    """The result of comparing two vectors.

    `differing` holds indices into `expected` and `actual`, which are flat. `shape` is the one that they had, unless
    they have been sorted for an unordered comparison. `largest_error` is the largest difference between two finite
    floats, whether or not it is within tolerance.
    """

    expected: Array
    actual: Array
    differing: Array
    largest_error: float
    shape: tuple[int, ...]


def compare(expected: Array, actual: Array, type_: Type, tolerance: Tolerance, *, is_ordered: bool) -> Comparison:
    """Compares two vectors element by element. NaN matches NaN, and an infinity matches only itself."""
    shape = expected.shape if is_ordered else (expected.size,)
    expected, actual = expected.reshape(-1), actual.reshape(-1)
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
            differs |= ~np.isclose(found, wanted, *tolerance.of(scalar, wanted), equal_nan=True)
            errors = np.abs(found - wanted)
        largest = max(largest, float(errors.max(initial=0.0, where=np.isfinite(errors))))
    return Comparison(expected, actual, np.flatnonzero(differs), largest, shape)


def _sorted(array: Array, type_: Type) -> Array:
    """Sorts by the non-float fields first, so that a rounding error does not pair up the wrong records."""
    keys = sorted(columns(array, type_), key=lambda each: each[0].is_float)
    return array[np.lexsort([column for _, column in reversed(keys)])]
