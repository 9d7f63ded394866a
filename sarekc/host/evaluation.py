"""Evaluates the expressions that a host needs before a launch: grids, temporaries' lengths, pipeline arguments.

A launcher may evaluate one at every call, so an expression is first turned into nested closures, a `Formula`.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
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
Formula = Callable[[Sequence[Any]], Any]
"""A function of a frame: a sequence that ends with the warp size, the block and the grid, after the caller's items."""

WARP_SIZE, BLOCK, GRID = -3, -2, -1
_NO_GRID = (0, 0, 0)
_Operation = Callable[[Any, Any], Any]
# Python's operator is the language's if the left operand is not negative, the right is positive, and the result fits.
_ON_NATURALS: dict[BinaryOp, _Operation] = {
    BinaryOp.ADD: operator.add,
    BinaryOp.SUBTRACT: operator.sub,
    BinaryOp.MULTIPLY: operator.mul,
    BinaryOp.DIVIDE: operator.floordiv,
    BinaryOp.REMAINDER: operator.mod,
    BinaryOp.BIT_AND: operator.and_,
}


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

    def read(parameter: ir.Parameter) -> Formula:
        type_ = parameter.type if isinstance(parameter, ir.Var) else Scalar.INT32
        return lambda _: _native(values[parameter], type_)

    result: Value = prepare(expr, read)((warp_size, block, grid))
    return result


def prepare(expr: ir.Expr, read: Callable[[ir.Parameter], Formula]) -> Formula:
    """Makes the formula of an expression. `read` makes that of a parameter's `Value`, or of a vector's length."""
    node = as_host_expr(expr)
    match node:
        case None:
            pass
        case ir.Const(value=value):
            return lambda _: value
        case ir.Read():
            return read(node.var)
        case ir.Length():
            return read(node.memory)
        case ir.Position(place=Place.WARP_SIZE):
            return operator.itemgetter(WARP_SIZE)
        case ir.Position(axis=axis):
            shape = GRID if node.place is Place.GRID_DIM else BLOCK
            return lambda frame: frame[shape][axis]
        case ir.Unary():
            return _applied(partial(arithmetic.unary, node.op, type_=node.type), prepare(node.operand, read))
        case ir.Binary():
            return _binary(node, prepare(node.left, read), prepare(node.right, read))
        case ir.Select():
            condition, then, otherwise = (prepare(part, read) for part in (node.condition, node.then, node.otherwise))
            return lambda frame: then(frame) if condition(frame) else otherwise(frame)
        case ir.Convert():
            return _applied(partial(arithmetic.convert, type_=node.type), prepare(node.operand, read))
        case ir.Bitcast():
            to_bits = partial(arithmetic.to_bits, type_=build.scalar_type(node.operand))
            bits = _applied(to_bits, prepare(node.operand, read))
            return _applied(partial(arithmetic.from_bits, type_=node.type), bits)
        case ir.MakeRecord():
            members = [prepare(member, read) for member in node.members]
            return lambda frame: tuple([member(frame) for member in members])
        case ir.Field():
            return _applied(operator.itemgetter(node.index), prepare(node.record, read))
        case ir.MakeVariant():
            payload = (lambda _: None) if node.payload is None else prepare(node.payload, read)
            return _applied(partial(Tagged, node.tag), payload)
        case ir.HasTag(tag=tag):
            return _applied(lambda variant: variant.tag == tag, prepare(node.variant, read))
        case ir.Payload():
            return _applied(operator.attrgetter("payload"), prepare(node.variant, read))
        case ir.Intrinsic():
            if (function := node.primitive.evaluate) is not None:
                arguments = [prepare(argument, read) for argument in node.arguments]
                return lambda frame: function(*[argument(frame) for argument in arguments])
        case _:
            assert_never(node)
    raise ValueError(f"a host cannot evaluate `{expr.span.text}`")


def _applied(function: Callable[[Any], Any], operand: Formula) -> Formula:
    return lambda frame: function(operand(frame))


def _binary(node: ir.Binary, left: Formula, right: Formula) -> Formula:
    op, type_ = node.op, build.scalar_type(node.left)
    if op is BinaryOp.AND:
        return lambda frame: left(frame) and right(frame)
    if op is BinaryOp.OR:
        return lambda frame: left(frame) or right(frame)
    if (test := arithmetic.TESTS.get(op)) is not None:
        if isinstance(node.right, ir.Const):
            constant = node.right.value
            return lambda frame: test(left(frame), constant)
        return lambda frame: test(left(frame), right(frame))
    if not type_.is_integer or op not in _ON_NATURALS:
        return lambda frame: arithmetic.binary(op, left(frame), right(frame), type_)
    plain, lowest, highest = _ON_NATURALS[op], type_.lowest, type_.highest

    def formula(frame: Sequence[Any]) -> Any:
        a, b = left(frame), right(frame)
        if a >= 0 and b > 0 and lowest <= (result := plain(a, b)) <= highest:
            return result
        return arithmetic.binary(op, a, b, type_)

    return formula


def _native(given: Any, type_: Type) -> Any:
    """Converts NumPy's numbers to Python's, because NumPy's arithmetic has other rules."""
    if isinstance(type_, Record):
        return tuple(_native(given[index], member.type) for index, member in enumerate(type_.members))
    if isinstance(type_, Scalar):
        return float(given) if type_.is_float else int(given) if type_.is_integer else bool(given)
    return given
