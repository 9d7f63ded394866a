"""Says how many results are NaN or infinite."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.ir.types import Type
from sarekc.runtime.elements import columns
from sarekc.verification.trial import Results


class NotFinite(NamedTuple):
    """Counts of floats, in which each field of a record counts by itself. Its text is empty if both are 0."""

    nan: int
    infinite: int

    def __str__(self) -> str:
        counts = ((self.nan, "NaN"), (self.infinite, "infinite"))
        return " and ".join(f"{count:,} {kind}" for count, kind in counts if count)


def not_finite(arrays: Iterable[tuple[Array, Type]]) -> NotFinite:
    floats = [each for array, type_ in arrays for scalar, each in columns(array.reshape(-1), type_) if scalar.is_float]
    return NotFinite(*(sum(int(np.count_nonzero(test(each))) for each in floats) for test in (np.isnan, np.isinf)))


def not_finite_results(results: Results) -> dict[str, NotFinite]:
    """The counts of each written vector that has any."""
    counts = {each.name: not_finite([(results.vectors[each], each.element)]) for each in results.written}
    return {name: count for name, count in counts.items() if any(count)}


def nan_advice(results: Results, *, is_trapped: bool, is_interpreter: bool = True) -> str | None:
    if not any(count.nan for count in not_finite_results(results).values()):
        return None
    if is_trapped:
        return "no operation made these NaNs from numbers, so look at the input, and at `nan` and bit casts in the code"
    return (
        f"--trap-nan{'' if is_interpreter else ', on the interpreter,'} stops at the operation that makes the first NaN"
    )
