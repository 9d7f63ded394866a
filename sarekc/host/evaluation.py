"""Evaluates the expressions that a host needs before a launch: grids, temporaries' lengths, pipeline arguments.

A launcher may evaluate one at every call, so it is first translated to a Python function, a `Formula`. For example,
the int32 expression `n / 4` becomes:

    lambda frame: (t // 4 if (t := frame[0]) >= 0 else name0(t, 4))

Python's operators are used only where they agree with `ir/arithmetic.py`, which does all the rest. Nothing from the
user's program enters the text except integers.
"""

from collections.abc import Callable, Mapping, Sequence
from ctypes import c_float
from functools import lru_cache, partial
from types import CodeType
from typing import Any, assert_never

from sarekc.frozen import frozen
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import as_host_expr
from sarekc.ir.operators import COMPARISONS, BinaryOp, Place
from sarekc.ir.types import Number, Record, Scalar, Type


@frozen
class Tagged:
    """The value of a variant: the position of its case, and that case's data, if it has any."""

    tag: int
    payload: "Value | None"


Value = Number | tuple["Value", ...] | Tagged
Formula = Callable[[Sequence[Any]], Any]
"""A function of a frame: a sequence that ends with the warp size, the block and the grid, after the caller's items."""

Reader = Callable[[ir.Parameter], int | Formula]
"""Says how to get a parameter's `Value` or a vector's length: from that place in the frame, or by that formula."""

WARP_SIZE, BLOCK, GRID = -3, -2, -1
_NO_GRID = (0, 0, 0)
_TESTS = {op: op.value for op in COMPARISONS} | {
    BinaryOp.EQUAL: "==",
    BinaryOp.NOT_EQUAL: "!=",
    BinaryOp.AND: "and",
    BinaryOp.OR: "or",
}
_RING = (BinaryOp.ADD, BinaryOp.SUBTRACT, BinaryOp.MULTIPLY)
_DIVISIONS = {BinaryOp.DIVIDE: "//", BinaryOp.REMAINDER: "%"}
# Python's parser limits nesting, so what lies deeper than this becomes a formula of its own. The largest
# expression then nests few enough calls to run on the caller's stack.
_MOST_NESTED = 16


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


def prepare(expr: ir.Expr, read: Reader) -> Formula:
    translation = _Translation(read)
    return translation.formula(translation.text(expr, 0))


def prepare_grid(sides: Sequence[ir.Expr], read: Reader) -> Formula:
    """Makes a formula that gives all three sides of a grid."""
    translation = _Translation(read)
    x, y, z, *_ = *(translation.text(side, 0) for side in sides), "1", "1"
    return translation.formula(f"({x}, {y}, {z})")


@lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(f"lambda frame: {text}", "<formula>", "eval")


class _Translation:
    """The text of one formula, and the objects that it names. Each piece of text is a primary, and binds tightly."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._scope: dict[str, Any] = {}

    def formula(self, text: str) -> Formula:
        formula: Formula = eval(_compiled(text), self._scope)
        return formula

    def text(self, expr: ir.Expr, depth: int) -> str:
        def part(operand: ir.Expr) -> str:
            return self.text(operand, depth + 1)

        if depth > _MOST_NESTED:
            return self._call(prepare(expr, self._read), "frame")
        node = as_host_expr(expr)
        match node:
            case None:
                pass
            case ir.Const():
                return f"({node.value:d})" if type(node.value) is int else self._name(node.value)
            case ir.Read() | ir.Length():
                source = self._read(node.var if isinstance(node, ir.Read) else node.memory)
                return f"frame[{source}]" if isinstance(source, int) else self._call(source, "frame")
            case ir.Position(place=Place.WARP_SIZE):
                return f"frame[{WARP_SIZE}]"
            case ir.Position():
                return f"frame[{GRID if node.place is Place.GRID_DIM else BLOCK}][{node.axis}]"
            case ir.Unary():
                return self._call(partial(arithmetic.unary, node.op, type_=node.type), part(node.operand))
            case ir.Binary():
                return self._binary(node, part(node.left), part(node.right))
            case ir.Select():
                return f"({part(node.then)} if {part(node.condition)} else {part(node.otherwise)})"
            case ir.Convert():
                return self._call(partial(arithmetic.convert, type_=node.type), part(node.operand))
            case ir.Bitcast():
                to_bits = partial(arithmetic.to_bits, type_=build.scalar_type(node.operand))
                from_bits = partial(arithmetic.from_bits, type_=node.type)
                return self._call(from_bits, self._call(to_bits, part(node.operand)))
            case ir.MakeRecord():
                return f"({', '.join(map(part, node.members))},)"
            case ir.Field():
                return f"{part(node.record)}[{node.index}]"
            case ir.MakeVariant():
                return self._call(Tagged, str(node.tag), "None" if node.payload is None else part(node.payload))
            case ir.HasTag():
                return f"({part(node.variant)}.tag == {node.tag})"
            case ir.Payload():
                return f"{part(node.variant)}.payload"
            case ir.Intrinsic():
                if node.primitive.evaluate is not None:
                    return self._call(node.primitive.evaluate, *map(part, node.arguments))
            case _:
                assert_never(node)
        raise ValueError(f"a host cannot evaluate `{expr.span.text}`")

    def _binary(self, node: ir.Binary, left: str, right: str) -> str:
        """`t` is read straight after it is set, so the one variable serves nested operations too."""
        op, type_ = node.op, build.scalar_type(node.left)
        if op in _TESTS:
            return f"({left} {_TESTS[op]} {right})"
        if op in _RING and type_.is_integer:
            wrapped = self._call(partial(arithmetic.wrap, type_=type_), "t")
            return f"(t if {type_.lowest} <= (t := {left} {op.value} {right}) <= {type_.highest} else {wrapped})"
        if op in _RING and type_ is Scalar.FLOAT32:
            return self._call(c_float, f"{left} {op.value} {right}") + ".value"
        exact = partial(arithmetic.binary, op, type_=type_)
        if op not in _DIVISIONS or not type_.is_integer:
            return self._call(exact, left, right)
        if isinstance(node.right, ir.Const) and node.right.value > 0:
            return f"(t {_DIVISIONS[op]} {right} if (t := {left}) >= 0 else {self._call(exact, 't', right)})"
        natural = f"t[0] {_DIVISIONS[op]} t[1]"
        return f"({natural} if (t := ({left}, {right}))[0] >= 0 < t[1] else {self._call(exact, '*t')})"

    def _call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._name(function)}({', '.join(arguments)})"

    def _name(self, value: object) -> str:
        name = f"name{len(self._scope)}"
        self._scope[name] = value
        return name


def _native(given: Any, type_: Type) -> Any:
    """Converts NumPy's numbers to Python's, because NumPy's arithmetic has other rules."""
    if isinstance(type_, Record):
        return tuple(_native(given[index], member.type) for index, member in enumerate(type_.members))
    if isinstance(type_, Scalar):
        return float(given) if type_.is_float else int(given) if type_.is_integer else bool(given)
    return given
