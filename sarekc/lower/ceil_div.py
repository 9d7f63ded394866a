"""Lowers `ceil_div` to ordinary operators, so that targets, analyses and hosts need not know it."""

from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar
from sarekc.lower import intrinsics
from sarekc.lower.context import Context
from sarekc.lower.values import Request
from sarekc.registry.entry import Overloads
from sarekc.registry.modules import table

_MOST_COPIED_NODES = 8
_HOLDS_A_SUM = {Scalar.INT32: Scalar.UINT32, Scalar.UINT32: Scalar.UINT64, Scalar.INT64: Scalar.UINT64}
"""For each integer type that has one, a type that holds the sum of any two of its values that are not negative."""


def ceil_div(cx: Context, call: Request) -> ir.Expr:
    span = call.span
    dividend, divisor = (cx.out.pin_expr(cx.expr(argument, span)) for argument in call.arguments)
    if isinstance(divisor, ir.Const) and divisor.value <= 0:
        code = "out-of-range" if divisor.value else "division-by-zero"
        cx.report(error(code, f"`ceil_div` needs a positive divisor, and this is {divisor.value}", span))
        return dividend
    if cx.out.is_on_host and dividend.type in _HOLDS_A_SUM and _may_compound(cx, dividend):
        return _with_dividend_once(cx, dividend, divisor, call)
    return build.ceil_div(dividend, divisor, span)


def _may_compound(cx: Context, formula: ir.Expr) -> bool:
    """A host formula has no variables, so one that is copied twice at each of several steps grows exponentially.

    The length of a temporary stands for another formula.
    """
    return walk.nodes_in(formula, _MOST_COPIED_NODES) > _MOST_COPIED_NODES or any(
        isinstance(part, ir.Length) and part.memory in cx.temporaries for part in walk.subexpressions(formula)
    )


def _with_dividend_once(cx: Context, dividend: ir.Expr, divisor: ir.Expr, call: Request) -> ir.Expr:
    """`(max a 0 + b - 1) / b`, in a type in which the sum cannot overflow."""
    type_, span = build.scalar_type(dividend), call.span
    if type_.is_signed and not isinstance(dividend, ir.Length):
        greater = table("")["max"].meaning
        assert isinstance(greater, Overloads)
        signature, operands = ("->", (type_, ("->", (type_, type_)))), (dividend, build.zero(type_, span))
        dividend = cx.expr(intrinsics.registered(cx, greater, signature, operands, call.site), span)
    wide = _HOLDS_A_SUM[type_]
    dividend, divisor = build.convert(dividend, wide, span), build.convert(divisor, wide, span)
    most_left_over = build.binary(BinaryOp.SUBTRACT, divisor, ir.Const(1, wide, span), span)
    total = build.binary(BinaryOp.ADD, dividend, most_left_over, span)
    return build.convert(build.binary(BinaryOp.DIVIDE, total, divisor, span), type_, span)
