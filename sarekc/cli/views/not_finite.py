"""Says how many results are NaN or infinite."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sarekc.cli.failures import report_message
from sarekc.cli.reporter import Reporter
from sarekc.interpreter.dtypes import Array
from sarekc.ir.types import Type
from sarekc.runtime.elements import columns
from sarekc.verification.trial import Results

_TRAP = "with --trap-nan, the interpreter stops at the operation that makes the first NaN"
_NOT_MADE = "no operation made them from numbers, so look at the input, and at `nan` and bit casts in the code"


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


def report_not_finite(results: Results, reporter: Reporter, *, is_trapped: bool, were_counted: bool) -> None:
    """Writes a note, unless there are only infinities and those `were_counted` on standard output."""
    counts = {each.name: not_finite([(results.vectors[each], each.element)]) for each in results.written}
    hint = None
    if any(count.nan for count in counts.values()):
        hint = _NOT_MADE if is_trapped else _TRAP
    message = "; ".join(f"`{name}` has {count}" for name, count in counts.items() if any(count))
    if message and (hint or not were_counted):
        report_message("note", "not-finite", message, hint, as_json=reporter.as_json)
