"""Traps the NaNs that a pipeline's own arithmetic makes, for an interpreter that traps those of kernels."""

from functools import partial

from sarekc.diagnostics.trace import links_of, notes_for
from sarekc.host.evaluation import Reader, Script
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.nan_wording import nan_diagnostic, operation_text
from sarekc.interpreter.values import from_numbers, show
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.types import Number


class TrappingScript(Script):
    def operation(self, expr: ir.Expr, read: Reader, depth: int) -> str:
        if not build.may_make_nan(expr):
            return super().operation(expr, read, depth)
        if isinstance(expr, ir.Const):
            assert expr.origin is not None
            return self.text(expr.origin, read, depth)
        assert isinstance(expr, (ir.Binary, ir.Intrinsic))
        return self.call(partial(_checked, expr), *(self.text(each, read, depth + 1) for each in walk.operands(expr)))


def _checked(operation: ir.Binary | ir.Intrinsic, *numbers: Number) -> Number:
    span, types = operation.span, [build.scalar_type(operand) for operand in walk.operands(operation)]
    constants = [ir.Const(number, type_, span) for number, type_ in zip(numbers, types, strict=True)]
    if isinstance(operation, ir.Binary):
        result: ir.Expr | None = build.binary(operation.op, constants[0], constants[1], span)
    else:
        result = build.evaluated(operation.primitive, constants, span)
    assert isinstance(result, ir.Const)
    if result.origin is None:
        return result.value
    shown = [show(from_numbers([each.value], each.type), each.type, 0) for each in constants]
    fault = Fault(nan_diagnostic(span, f"{operation_text(operation, shown)}, on the host"))
    fault.notes = tuple(notes_for(links_of(span)))
    raise fault
