"""Gives a literal its type, in an expression or a pattern."""

from sarekc.diagnostics.span import Span
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.syntax import ast
from sarekc.syntax.literals import exact_value
from sarekc.typecheck import typed
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.unify import UNIT

_SUFFIXES = {"l": Scalar.INT32, "L": Scalar.INT64, "u": Scalar.UINT32, "U": Scalar.UINT64, "G": Scalar.FLOAT64}


def unit(span: Span) -> typed.Expr:
    return typed.Product((), None, UNIT, span)


def constant(context: Context, literal: ast.Literal) -> typed.Expr:
    span, value = literal.span, literal.value
    if value is None:
        return unit(span)
    if isinstance(value, bool):
        return typed.Constant(value, Scalar.BOOL, span)
    if literal.kind == "string":
        hint = "a string can only be a format, or a `%s` argument, of `Printf.printf`"
        context.error("not-a-value", "a kernel has no strings", span, hint)
        return poisoned(span)
    fixed = _SUFFIXES.get(literal.suffix)
    if isinstance(value, str):
        exact = exact_value(value)
        type_ = fixed or context.fresh(FLOATS)
        return typed.Constant(abs(exact.numerator), type_, span, exact.denominator, value.startswith("-"))
    if fixed:
        return typed.Constant(value, fixed, span, is_bit_pattern=not literal.is_decimal)
    variable = context.fresh(INTEGERS)
    if literal.is_decimal:
        context.session.unifier.literals[variable] = span
    return typed.Constant(value, variable, span, is_bit_pattern=not literal.is_decimal)
