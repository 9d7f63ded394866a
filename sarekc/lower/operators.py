"""Lowers binary operators, and checks constant divisors and shift counts."""

from sarekc.diagnostics.diagnostic import Diagnostic, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import COMPARISONS, DIVISIONS, SHIFTS, SHORT_CIRCUITS, BinaryOp
from sarekc.ir.types import Scalar
from sarekc.lower.context import Context
from sarekc.lower.equality import equal
from sarekc.lower.values import Value

_EQUALITIES = frozenset({BinaryOp.EQUAL, BinaryOp.NOT_EQUAL})


def widened(value: ir.Expr) -> ir.Expr:
    """Converts a bool or a storage value to the 32-bit type that holds it exactly."""
    type_, span = build.scalar_type(value), value.span
    if type_ is Scalar.BOOL:
        return build.select(value, build.int32(1, span), build.int32(0, span), span)
    if type_.is_storage:
        return build.convert(value, type_.widened, span)
    return value


def binary(cx: Context, op: BinaryOp, left: Value, right: Value, span: Span) -> ir.Expr:
    if op in _EQUALITIES:
        same = equal(cx, left, right, span)
        if op is BinaryOp.EQUAL:
            return same
        if isinstance(same, ir.Binary) and same.op is BinaryOp.EQUAL:
            return build.binary(op, same.left, same.right, span)
        return build.negation(same)
    first, second = cx.expr(left, span), cx.expr(right, span)
    if op in COMPARISONS:
        first, second = widened(first), widened(second)
    elif op in SHORT_CIRCUITS:
        # `&&` or `||` used as a function value does not short-circuit, so both arguments are evaluated.
        second = cx.out.pin_expr(second)
    elif isinstance(second, ir.Const) and second.type.is_integer:
        second = _checked_constant(cx, op, build.scalar_type(first), second, span)
    return build.binary(op, first, second, span)


def _checked_constant(cx: Context, op: BinaryOp, type_: Scalar, operand: ir.Const, span: Span) -> ir.Const:
    if op in DIVISIONS and operand.value == 0:
        cx.report(error("division-by-zero", "this divides by zero", span))
        return ir.Const(1, operand.type, span)
    if op in SHIFTS and not 0 <= operand.value < type_.bits:
        count = int(operand.value) % type_.bits
        message = f"a shift count is taken modulo {type_.bits}, so {operand.value} shifts by {count}"
        cx.diagnostics[Diagnostic("shift-count", message, span, severity="warning")] = None
        return ir.Const(count, operand.type, span)
    return operand
