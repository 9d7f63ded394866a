"""Evaluates the expressions that a host needs before a launch: grids, temporaries' lengths, pipeline arguments."""

from collections.abc import Mapping
from typing import Any, assert_never

from sarekc.frozen import frozen
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import as_host_expr
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.types import Number, Record, Scalar, Type


@frozen
class Tagged:
    """The value of a variant: the position of its case, and that case's data, if it has any."""

    tag: int
    payload: "Value | None"


Value = Number | tuple["Value", ...] | Tagged
_NO_GRID = (0, 0, 0)


def evaluate(
    expr: ir.Expr, values: Mapping[ir.Parameter, Any], block: ir.Shape, warp_size: int, grid: ir.Shape = _NO_GRID
) -> Number:
    """The value of a scalar expression. A division by zero raises `ZeroDivisionError`.

    `values` has a vector's length, a scalar's number, and for a record anything that a member's position indexes,
    such as a tuple or a NumPy scalar. A variant is a `Tagged`. Only the expressions of a fast entry need `grid`.
    """
    result = evaluate_value(expr, values, block, warp_size, grid)
    assert not isinstance(result, (tuple, Tagged)), f"{expr.type} is not a scalar"
    return result


def evaluate_value(
    expr: ir.Expr, values: Mapping[ir.Parameter, Any], block: ir.Shape, warp_size: int, grid: ir.Shape = _NO_GRID
) -> Value:
    """Like `evaluate`, at any type. A record gives a tuple."""

    def number(operand: ir.Expr) -> Number:
        return evaluate(operand, values, block, warp_size, grid)

    def value(operand: ir.Expr) -> Any:
        return evaluate_value(operand, values, block, warp_size, grid)

    node = as_host_expr(expr)
    result: Value | None
    match node:
        case None:
            result = None
        case ir.Const():
            result = node.value
        case ir.Read():
            result = _native(values[node.var], node.type)
        case ir.Length():
            result = int(values[node.memory])
        case ir.Position():
            result = (
                warp_size
                if node.place is Place.WARP_SIZE
                else (grid if node.place is Place.GRID_DIM else block)[node.axis]
            )
        case ir.Unary():
            result = arithmetic.unary(node.op, number(node.operand), node.type)
        case ir.Binary(op=BinaryOp.AND):
            result = bool(number(node.left) and number(node.right))
        case ir.Binary(op=BinaryOp.OR):
            result = bool(number(node.left) or number(node.right))
        case ir.Binary():
            result = arithmetic.binary(node.op, number(node.left), number(node.right), build.scalar_type(node.left))
        case ir.Select():
            result = value(node.then if number(node.condition) else node.otherwise)
        case ir.Convert():
            result = arithmetic.convert(number(node.operand), node.type)
        case ir.Bitcast():
            bits = arithmetic.to_bits(number(node.operand), build.scalar_type(node.operand))
            result = arithmetic.from_bits(bits, node.type)
        case ir.MakeRecord():
            result = tuple(map(value, node.members))
        case ir.Field():
            result = value(node.record)[node.index]
        case ir.MakeVariant():
            result = Tagged(node.tag, None if node.payload is None else value(node.payload))
        case ir.HasTag():
            result = value(node.variant).tag == node.tag
        case ir.Payload():
            result = value(node.variant).payload
        case ir.Intrinsic():
            function = node.primitive.evaluate
            result = None if function is None else function(*map(number, node.arguments))
        case _:
            assert_never(node)
    if result is None:
        raise ValueError(f"a host cannot evaluate `{expr.span.text}`")
    return result


def _native(given: Any, type_: Type) -> Any:
    """Converts NumPy's numbers to Python's, because NumPy's arithmetic has other rules."""
    if isinstance(type_, Record):
        return tuple(_native(given[index], member.type) for index, member in enumerate(type_.members))
    if isinstance(type_, Scalar):
        return float(given) if type_.is_float else int(given) if type_.is_integer else bool(given)
    return given
