"""The translation of host expressions to Python agrees with the language's arithmetic, at the edges of each type."""

import math
from itertools import product

import pytest

from sarekc.diagnostics.span import Source, Span
from sarekc.host.evaluation import Script, evaluate
from sarekc.ir import arithmetic
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import INTEGERS, NUMBERS

SPAN = Span(Source("formula", ""), 0, 0)
OPERATORS = [BinaryOp.ADD, BinaryOp.SUBTRACT, BinaryOp.MULTIPLY, BinaryOp.DIVIDE]
SHIFTS = [BinaryOp.SHIFT_LEFT, BinaryOp.SHIFT_RIGHT_LOGICAL, BinaryOp.SHIFT_RIGHT_ARITHMETIC]
INTEGER_OPERATORS = [BinaryOp.REMAINDER, BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, *SHIFTS]


def edges(type_):
    if type_.is_float:
        return [arithmetic.round_float(x, type_) for x in (0.0, -0.0, 0.1, -3.0, 3e38, 1e-45, math.inf, math.nan)]
    return sorted({arithmetic.wrap(n, type_) for n in (0, 1, -1, 7, -7, 2, type_.lowest, type_.highest)})


def translated(expr):
    """A function of the parameters `a` and `b`."""
    script = Script()
    script.add(f"return {script.text(expr, lambda parameter: parameter.name)}")
    return script.function("a", "b")


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))
    except ZeroDivisionError:
        return "divides by zero"


@pytest.mark.parametrize("type_", NUMBERS, ids=str)
def test_nested_operators_on_parameters_and_constants(type_):
    parameters = [ir.Var(name, type_, SPAN) for name in "ab"]
    a, b = (ir.Read(each, type_, SPAN) for each in parameters)
    operators = OPERATORS + INTEGER_OPERATORS * type_.is_integer

    def expected(outer, inner, x, y):
        left, right = arithmetic.binary(inner, x, y, type_), arithmetic.binary(BinaryOp.SUBTRACT, y, x, type_)
        return arithmetic.binary(outer, left, right, type_)

    for outer, inner, y in product(operators, operators, edges(type_)):
        for operand in (b, ir.Const(y, type_, SPAN)):
            left, right = ir.Binary(inner, a, operand, type_, SPAN), ir.Binary(BinaryOp.SUBTRACT, b, a, type_, SPAN)
            formula = translated(ir.Binary(outer, left, right, type_, SPAN))
            for x in edges(type_):
                assert outcome(formula, x, y) == outcome(expected, outer, inner, x, y), (outer, inner, x, y)


@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_conversions_between_integers(source):
    for target, x in product(INTEGERS, edges(source)):
        converted = ir.Convert(ir.Const(x, source, SPAN), target, SPAN)
        assert evaluate(converted, {}, (1, 1, 1), 32) == arithmetic.convert(x, target)
