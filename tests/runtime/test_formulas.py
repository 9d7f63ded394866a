"""The translation of host expressions to Python agrees with the language's arithmetic, at the edges of each type."""

import math
from itertools import product

import pytest

from sarekc.diagnostics.span import Source, Span
from sarekc.host.evaluation import prepare
from sarekc.ir import arithmetic
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import NUMBERS

SPAN = Span(Source("formula", ""), 0, 0)
OPERATORS = [BinaryOp.ADD, BinaryOp.SUBTRACT, BinaryOp.MULTIPLY, BinaryOp.DIVIDE]


def edges(type_):
    if type_.is_float:
        return [arithmetic.round_float(x, type_) for x in (0.0, -0.0, 0.1, -3.0, 3e38, 1e-45, math.inf, math.nan)]
    return sorted({arithmetic.wrap(n, type_) for n in (0, 1, -1, 7, -7, 2, type_.lowest, type_.highest)})


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))
    except ZeroDivisionError:
        return "divides by zero"


@pytest.mark.parametrize("type_", NUMBERS, ids=str)
def test_nested_operators_on_parameters_and_constants(type_):
    parameters = [ir.Var(name, type_, SPAN) for name in "ab"]
    a, b = (ir.Read(each, type_, SPAN) for each in parameters)
    operators = OPERATORS + [BinaryOp.REMAINDER] * type_.is_integer

    def expected(outer, inner, x, y):
        left, right = arithmetic.binary(inner, x, y, type_), arithmetic.binary(BinaryOp.SUBTRACT, y, x, type_)
        return arithmetic.binary(outer, left, right, type_)

    for outer, inner, y in product(operators, operators, edges(type_)):
        for operand in (b, ir.Const(y, type_, SPAN)):
            left, right = ir.Binary(inner, a, operand, type_, SPAN), ir.Binary(BinaryOp.SUBTRACT, b, a, type_, SPAN)
            formula = prepare(ir.Binary(outer, left, right, type_, SPAN), parameters.index)
            for x in edges(type_):
                assert outcome(formula, (x, y)) == outcome(expected, outer, inner, x, y), (outer, inner, x, y)
