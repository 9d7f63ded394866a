"""Words the fault for an operation that makes a NaN, whether a kernel or a pipeline's host computes it."""

from collections.abc import Sequence

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import LibraryCall, Span
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir


def nan_diagnostic(span: Span, what: str) -> Diagnostic:
    """`what` is the operation, and may go on to say who ran it."""
    subject = "this call" if isinstance(span, LibraryCall) or span.source.is_library else "this"
    hint = "an infinity comes from an overflow, a division by zero, or the input" if "inf" in _words(what) else None
    return Diagnostic("nan", f"{subject} makes a NaN from numbers: {what}", span, hint)


def _words(text: str) -> list[str]:
    return [word.strip("(-),") for word in text.split()]


def operation_text(operation: ir.Binary | ir.Intrinsic, operands: Sequence[str]) -> str:
    if isinstance(operation, ir.Binary):
        return f" {operation.op.value}. ".join(operands)
    return " ".join([operation.primitive.name, *(f"({text})" if text[0] == "-" else text for text in operands)])


def product_text(row: Array, column: Array, place: tuple[int, int]) -> str:
    """Explains a NaN in one element of a matrix product."""
    terms = np.flatnonzero(np.isnan(row * column))
    if len(terms) == 0:
        return f"element {place} of the product adds inf and -inf"
    return f"element {place} of the product has the term {row[terms[0]]:.8g} *. {column[terms[0]]:.8g}"
