"""Evaluates the expressions that a host needs before a launch: grids, temporaries' lengths, pipeline arguments."""

from collections.abc import Mapping
from typing import Any

from sarekc.frozen import frozen
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.types import Number, Record, Scalar, Type, Variant


@frozen
class Tagged:
    """A variant's value."""

    tag: int
    payload: "Value | None"


Value = Number | tuple["Value", ...] | Tagged


def evaluate(expr: ir.Expr, values: Mapping[ir.Parameter, Any], block: ir.Shape, warp_size: int) -> Number:
    """The value of a scalar expression. A division by zero raises `ZeroDivisionError`.

    `values` has a vector's length, a scalar's number, and for a record anything that a member's position indexes,
    such as a tuple or a NumPy scalar. A variant is a `Tagged`.
    """
    result = evaluate_value(expr, values, block, warp_size)
    assert not isinstance(result, (tuple, Tagged)), f"{expr.type} is not a scalar"
    return result


def evaluate_value(expr: ir.Expr, values: Mapping[ir.Parameter, Any], block: ir.Shape, warp_size: int) -> Value:
    """Like `evaluate`, at any type. A record gives a tuple."""

    def number(operand: ir.Expr) -> Number:
        return evaluate(operand, values, block, warp_size)

    def value(operand: ir.Expr) -> Any:
        return evaluate_value(operand, values, block, warp_size)

    result: Value | None = None
    match expr:
        case ir.Const():
            result = expr.value
        case ir.Read():
            result = _native(values[expr.var], expr.type)
        case ir.Length():
            result = int(values[expr.memory])
        case ir.Position(place=Place.BLOCK_DIM):
            result = block[expr.axis]
        case ir.Position(place=Place.WARP_SIZE):
            result = warp_size
        case ir.Unary():
            result = arithmetic.unary(expr.op, number(expr.operand), expr.type)
        case ir.Binary(op=BinaryOp.AND):
            result = bool(number(expr.left) and number(expr.right))
        case ir.Binary(op=BinaryOp.OR):
            result = bool(number(expr.left) or number(expr.right))
        case ir.Binary():
            result = arithmetic.binary(expr.op, number(expr.left), number(expr.right), build.scalar_type(expr.left))
        case ir.Select():
            result = value(expr.then if number(expr.condition) else expr.otherwise)
        case ir.Convert():
            result = arithmetic.convert(number(expr.operand), expr.type)
        case ir.Bitcast():
            bits = arithmetic.to_bits(number(expr.operand), build.scalar_type(expr.operand))
            result = arithmetic.from_bits(bits, expr.type)
        case ir.MakeRecord():
            result = tuple(map(value, expr.members))
        case ir.Field():
            result = value(expr.record)[expr.index]
        case ir.MakeVariant():
            result = Tagged(expr.tag, None if expr.payload is None else value(expr.payload))
        case ir.HasTag():
            result = value(expr.variant).tag == expr.tag
        case ir.Payload():
            result = value(expr.variant).payload
        case ir.Zero():
            result = _zero(expr.type)
        case ir.Assume():
            result = value(expr.operand)
        case ir.Intrinsic() if expr.primitive.evaluate is not None:
            result = expr.primitive.evaluate(*map(number, expr.arguments))
    if result is None:
        raise ValueError(f"a host cannot evaluate `{expr.span.text}`")
    return result


def _native(given: Any, type_: Type) -> Any:
    """Python's numbers for NumPy's, whose arithmetic has other rules."""
    if isinstance(type_, Record):
        return tuple(_native(given[index], member.type) for index, member in enumerate(type_.members))
    if isinstance(type_, Scalar):
        return float(given) if type_.is_float else int(given) if type_.is_integer else bool(given)
    return given


def _zero(type_: Type) -> Value:
    if isinstance(type_, Record):
        return tuple(_zero(member.type) for member in type_.members)
    if isinstance(type_, Variant):
        payload = type_.cases[0].payload
        return Tagged(0, None if payload is None else _zero(payload))
    if isinstance(type_, Scalar):
        return arithmetic.from_bits(0, type_)
    raise ValueError(f"a host cannot make a value of the type {type_}")
