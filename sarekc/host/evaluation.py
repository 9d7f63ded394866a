"""Evaluates the expressions that a host needs before a launch: grids, temporaries' lengths, pipeline arguments.

A launcher evaluates them at every call, so they are first translated to Python, as parts of a `Script`. For example,
the int32 expression `n / 4` becomes:

    (t // 4 if (t := value0) >= 0 else name1(t, 4))

Python's operators are used only where they agree with `ir/arithmetic.py`, which does all the rest. Nothing from the
user's program enters the text except integers.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import c_float
from functools import lru_cache, partial
from itertools import count
from textwrap import dedent
from types import CodeType
from typing import Any, assert_never

from sarekc.diagnostics.diagnostic import Note
from sarekc.diagnostics.trace import links_of, notes_for
from sarekc.frozen import frozen
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import as_host_expr
from sarekc.ir.operators import COMPARISONS, BinaryOp, Place, Quantity, UnaryOp
from sarekc.ir.types import Number, Record, Scalar, Type


@frozen
class Tagged:
    """The value of a variant: the position of its case, and that case's data, if it has any."""

    tag: int
    payload: "Value | None"


Value = Number | tuple["Value", ...] | Tagged
Input = ir.Parameter | ir.Position | ir.Measure
Reader = Callable[[Input], str]
"""Gives the Python text for a parameter's `Value`, a vector's length, a position or a measure."""

_NO_GRID = (0, 0, 0)
_TESTS = {op: op.value for op in COMPARISONS} | {
    BinaryOp.EQUAL: "==",
    BinaryOp.NOT_EQUAL: "!=",
    BinaryOp.AND: "and",
    BinaryOp.OR: "or",
}
_RING = (BinaryOp.ADD, BinaryOp.SUBTRACT, BinaryOp.MULTIPLY)
_DIVISIONS = {BinaryOp.DIVIDE: "//", BinaryOp.REMAINDER: "%"}
_BITWISE = {BinaryOp.BIT_AND: "&", BinaryOp.BIT_OR: "|", BinaryOp.BIT_XOR: "^"}
_SYMBOLS = {op: op.value for op in _RING} | _DIVISIONS | _BITWISE
# Python's parser limits nesting, so what lies deeper than this becomes a function of its own. The largest
# expression then nests few enough calls to run on the caller's stack.
_MOST_NESTED = 16


class DivisionByZero(ZeroDivisionError):
    """An integer division by zero in a formula. `notes` has its place, and the calls that lead there."""

    notes: tuple[Note, ...] = ()


def _divide(node: ir.Binary, left: int, right: int) -> Number:
    if right == 0:
        problem = DivisionByZero()
        problem.notes = (Note(f"this is {left} {node.op.value} 0", node.span), *notes_for(links_of(node.span)))
        raise problem
    return arithmetic.binary(node.op, left, right, node.type)


def evaluate(
    expr: ir.Expr, values: Mapping[ir.Parameter, Any], block: ir.Shape, warp_size: int, grid: ir.Shape = _NO_GRID
) -> Number:
    """The value of a scalar expression. A division by zero raises `ZeroDivisionError`.

    `values` has a vector's length, a scalar's number, and for a record anything that a member's position indexes,
    such as a tuple or a NumPy scalar. A variant is a `Tagged`. For a tensor it has the dimensions and then the strides,
    and every memory is taken to be aligned. Only the expressions of a fast entry need `grid`.
    """
    result = evaluate_value(expr, values, block, warp_size, grid)
    assert not isinstance(result, (tuple, Tagged)), f"{expr.type} is not a scalar"
    return result


def evaluate_value(
    expr: ir.Expr, values: Mapping[ir.Parameter, Any], block: ir.Shape, warp_size: int, grid: ir.Shape = _NO_GRID
) -> Value:
    """Like `evaluate`, at any type. A record gives a tuple."""

    def value_of(source: Input) -> Any:
        if isinstance(source, ir.Measure):
            first = {Quantity.DIMENSION: 0, Quantity.STRIDE: source.memory.rank}.get(source.quantity)
            return 0 if first is None else int(values[source.memory][first + source.axis])
        if isinstance(source, ir.Position):
            if source.place is Place.MULTIPROCESSORS:
                raise ValueError("only a launcher knows the number of multiprocessors")
            shape = grid if source.place is Place.GRID_DIM else block
            return warp_size if source.place is Place.WARP_SIZE else shape[source.axis]
        return _native(values[source], source.type if isinstance(source, ir.Var) else Scalar.INT32)

    script = Script()
    script.add(f"return {script.text(expr, lambda source: script.call(partial(value_of, source)))}")
    result: Value = script.function()()
    return result


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<script>", "exec")


class Script:
    """The body of a Python function that is being written, and the objects that it names."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._scope: dict[str, Any] = {}
        self._numbers, self._margin = count(), ""

    def add(self, statements: str) -> None:
        self._lines += (self._margin + line for line in dedent(statements).strip().splitlines())

    @contextmanager
    def under(self, heading: str) -> Iterator[None]:
        """Indents what is added meanwhile."""
        self.add(heading)
        margin = self._margin
        self._margin += "    "
        yield
        self._margin = margin

    def variable(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def name(self, value: object) -> str:
        name = self.variable("name")
        self._scope[name] = value
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def function(self, *parameters: str) -> Callable[..., Any]:
        source = "\n    ".join([f"def function({', '.join(parameters)}):", *self._lines])
        exec(_compiled(source), self._scope)
        function: Callable[..., Any] = self._scope.pop("function")
        return function

    def text(self, expr: ir.Expr, read: Reader, depth: int = 0) -> str:
        """Translates an expression. The result is a primary, so it binds tightly."""
        return self._call_of_part(expr, read) if depth > _MOST_NESTED else self.operation(expr, read, depth)

    def operation(self, expr: ir.Expr, read: Reader, depth: int) -> str:
        def part(operand: ir.Expr) -> str:
            return self.text(operand, read, depth + 1)

        node = as_host_expr(expr)
        match node:
            case None:
                pass
            case ir.Const():
                return f"({node.value:d})" if type(node.value) is int else self.name(node.value)
            case ir.Read():
                return read(node.var)
            case ir.Length():
                return read(node.memory)
            case ir.Position() | ir.Measure():
                return read(node)
            case ir.Unary(op=UnaryOp.NOT):
                return f"(not {part(node.operand)})"
            case ir.Unary():
                return self.call(partial(arithmetic.unary, node.op, type_=node.type), part(node.operand))
            case ir.Binary():
                return self._binary(node, part(node.left), part(node.right))
            case ir.Select():
                return f"({part(node.then)} if {part(node.condition)} else {part(node.otherwise)})"
            case ir.Convert() if node.type.is_integer and build.scalar_type(node.operand).is_integer:
                return self._wrapped(part(node.operand), node.type)
            case ir.Convert():
                return self.call(partial(arithmetic.convert, type_=node.type), part(node.operand))
            case ir.Bitcast():
                to_bits = partial(arithmetic.to_bits, type_=build.scalar_type(node.operand))
                from_bits = partial(arithmetic.from_bits, type_=node.type)
                return self.call(from_bits, self.call(to_bits, part(node.operand)))
            case ir.MakeRecord():
                return f"({', '.join(map(part, node.members))},)"
            case ir.Field():
                return f"{part(node.record)}[{node.index}]"
            case ir.MakeVariant():
                return self.call(Tagged, str(node.tag), "None" if node.payload is None else part(node.payload))
            case ir.HasTag():
                return f"({part(node.variant)}.tag == {node.tag})"
            case ir.Payload():
                return f"{part(node.variant)}.payload"
            case ir.Intrinsic():
                if node.primitive.evaluate is not None:
                    return self.call(node.primitive.evaluate, *map(part, node.arguments))
            case _:
                assert_never(node)
        raise ValueError(f"a host cannot evaluate `{expr.span.text}`")

    def _call_of_part(self, expr: ir.Expr, read: Reader) -> str:
        part, inputs = type(self)(), dict[Input, str]()
        part.add(f"return {part.text(expr, lambda source: inputs.setdefault(source, f'input{len(inputs)}'))}")
        return self.call(part.function(*inputs.values()), *map(read, inputs))

    def _binary(self, node: ir.Binary, left: str, right: str) -> str:
        op, type_ = node.op, build.scalar_type(node.left)
        if op in _TESTS:
            return f"({left} {_TESTS[op]} {right})"
        if op in _RING and type_ is Scalar.FLOAT32:
            return self.call(c_float, f"{left} {op.value} {right}") + ".value"
        exact = partial(self.call, partial(arithmetic.binary, op, type_=type_))
        return self._integer(node, left, right, exact) if type_.is_integer else exact(left, right)

    def _integer(self, node: ir.Binary, left: str, right: str, exact: Callable[[str, str], str]) -> str:
        """`t` is read straight after it is set, so the one variable serves nested operations too."""
        op, type_, symbol = node.op, node.type, _SYMBOLS.get(node.op)
        constant = int(node.right.value) if isinstance(node.right, ir.Const) else None
        if op in _BITWISE or (symbol and node.plain and type_.is_signed):
            return f"({left} {symbol} {right})"
        if op in _RING:
            return self._wrapped(f"{left} {symbol} {right}", type_)
        if op in _DIVISIONS and constant is not None and constant > 0:
            return f"(t {symbol} {right} if (t := {left}) >= 0 else {exact('t', right)})"
        if op in _DIVISIONS:
            a, b = self.variable("t"), self.variable("t")
            checked = self.call(partial(_divide, node), a, b)
            return f"({a} {symbol} {b} if ({a} := {left}) | ({b} := {right}) >= 0 and {b} else {checked})"
        if constant is None:
            return exact(left, right)
        if op is BinaryOp.SHIFT_LEFT:
            return self._wrapped(f"{left} << {constant % type_.bits}", type_)
        lacks_top_bit = f"0 <= (t := {left}) < {2 ** (type_.bits - 1)}"
        return f"(t >> {constant % type_.bits} if {lacks_top_bit} else {exact('t', right)})"

    def _wrapped(self, number: str, type_: Scalar) -> str:
        wrapped = self.call(partial(arithmetic.wrap, type_=type_), "t")
        return f"(t if {type_.lowest} <= (t := {number}) <= {type_.highest} else {wrapped})"


def _native(given: Any, type_: Type) -> Any:
    """Converts NumPy's numbers to Python's, because NumPy's arithmetic has other rules."""
    if isinstance(type_, Record):
        return tuple(_native(given[index], member.type) for index, member in enumerate(type_.members))
    if isinstance(type_, Scalar):
        return float(given) if type_.is_float else int(given) if type_.is_integer else bool(given)
    return given
