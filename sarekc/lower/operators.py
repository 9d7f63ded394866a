"""Operators and conversions."""

from sarekc.diagnostics.diagnostic import Diagnostic, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import COMPARISONS, SHIFTS, BinaryOp
from sarekc.ir.types import Record, Scalar, Variant
from sarekc.lower.context import Context
from sarekc.lower.values import Bundle, Value


def widened(value: ir.Expr) -> ir.Expr:
    """A bool or a storage value as the 32-bit number that holds it exactly."""
    type_, span = build.scalar_type(value), value.span
    if type_ is Scalar.BOOL:
        return build.select(value, build.int32(1, span), build.int32(0, span), span)
    if type_.is_storage:
        return build.convert(value, Scalar.FLOAT32 if type_.is_float else Scalar.INT32, span)
    return value


def binary(cx: Context, op: BinaryOp, left: Value, right: Value, span: Span) -> ir.Expr:
    if op is BinaryOp.EQUAL or op is BinaryOp.NOT_EQUAL:
        same = _equal(cx, left, right, span)
        if op is BinaryOp.EQUAL:
            return same
        if isinstance(same, ir.Binary) and same.op is BinaryOp.EQUAL:
            return build.binary(op, same.left, same.right, span)
        return build.negation(same)
    first, second = cx.expr(left, span), cx.expr(right, span)
    if op in COMPARISONS:
        first, second = widened(first), widened(second)
    elif op is BinaryOp.AND or op is BinaryOp.OR:
        # Passed around as a function, it has had both arguments evaluated.
        second = cx.out.pin_expr(second)
    elif isinstance(second, ir.Const) and second.type.is_integer:
        second = _checked_constant(cx, op, build.scalar_type(first), second, span)
    return build.binary(op, first, second, span)


def _checked_constant(cx: Context, op: BinaryOp, type_: Scalar, operand: ir.Const, span: Span) -> ir.Const:
    if op in (BinaryOp.DIVIDE, BinaryOp.REMAINDER) and operand.value == 0:
        cx.report(error("division-by-zero", "this divides by zero", span))
        return ir.Const(1, operand.type, span)
    if op in SHIFTS and not 0 <= operand.value < type_.bits:
        count = int(operand.value) % type_.bits
        message = f"a shift count is taken modulo {type_.bits}, so {operand.value} shifts by {count}"
        cx.diagnostics[Diagnostic("shift-count", message, span, severity="warning")] = None
        return ir.Const(count, operand.type, span)
    return operand


def _equal(cx: Context, left: Value, right: Value, span: Span) -> ir.Expr:
    if isinstance(left, ir.Expr) and isinstance(left.type, Scalar):
        return _equal_data(left, cx.expr(right, span), span)
    left, right = cx.out.pin(left, "left"), cx.out.pin(right, "right")
    for side in (left, right):
        if isinstance(side, Bundle):
            pairs = [(cx.member(left, at, span), cx.member(right, at, span)) for at in range(len(side.members))]
            return build.all_of([_equal(cx, *pair, span) for pair in pairs], span)
    return _equal_data(cx.expr(left, span), cx.expr(right, span), span)


def _equal_data(left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    """Compares members and live payloads, never padding."""
    type_ = left.type
    if isinstance(type_, Scalar):
        if type_.is_storage:
            left, right = widened(left), widened(right)
        return build.binary(BinaryOp.EQUAL, left, right, span)
    if isinstance(type_, Record):
        fields = [(build.field(left, at, span), build.field(right, at, span)) for at in range(len(type_.members))]
        return build.all_of([_equal_data(*pair, span) for pair in fields], span)
    if not isinstance(type_, Variant):
        raise error("not-data", f"values of type {type_} cannot be compared", span)
    known = [side.tag for side in (left, right) if isinstance(side, ir.MakeVariant)]
    cases = []
    for tag in known[:1] or range(len(type_.cases)):
        if any(other != tag for other in known):
            continue
        tests = [build.has_tag(left, tag, span), build.has_tag(right, tag, span)]
        if type_.cases[tag].payload is not None:
            tests.append(_equal_data(build.payload(left, tag, span), build.payload(right, tag, span), span))
        cases.append(build.all_of(tests, span))
    return build.any_of(cases, span)
