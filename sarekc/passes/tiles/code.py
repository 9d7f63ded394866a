"""Writes thread code, statement by statement."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Scope, Space
from sarekc.ir.types import Scalar, Type
from sarekc.passes.renaming import Renaming
from sarekc.passes.rewriting import index_operation

Index = ir.Expr | int

# An array stays in registers only if every loop over it is unrolled. No device has registers for a longer one.
_MOST_UNROLLED = 256


class Code:
    """Appends to the innermost open block. `span` is that of the statement that is being lowered.

    Its arithmetic is on int32s that are not negative and cannot overflow.
    """

    def __init__(self, span: Span) -> None:
        self.span = span
        self.statements: list[ir.Stmt] = []

    def emit(self, *statements: ir.Stmt) -> None:
        self.statements += statements

    def index(self, value: Index) -> ir.Expr:
        return build.int32(value, self.span) if isinstance(value, int) else value

    def op(self, left: Index, op: str, right: Index) -> ir.Expr:
        return index_operation(left, op, right, self.span)

    def add(self, *terms: Index) -> ir.Expr:
        return reduce(lambda total, term: self.op(total, "+", term), terms, self.index(0))

    def times(self, factor: int, value: Index) -> ir.Expr:
        return self.op(factor, "*", value)

    def wrapping_add(self, left: Index, right: Index) -> ir.Expr:
        return build.binary(BinaryOp.ADD, self.index(left), self.index(right), self.span)

    def unsigned(self, value: Index) -> ir.Expr:
        return build.convert(self.index(value), Scalar.UINT32, self.span)

    def all_of(self, *conditions: ir.Expr) -> ir.Expr:
        """True if there are none."""
        return build.all_of(conditions, self.span)

    def gather(self, number: ir.Expr, weights: Sequence[int], is_bounded: bool = True) -> ir.Expr:
        """The sum of `weights[n]` for each bit n that is set. If `is_bounded`, the number has no other bits."""
        terms, start = [], 0
        while start < len(weights):
            end = start + 1
            while end < len(weights) and weights[end] == 2 * weights[end - 1]:
                end += 1
            if weights[start]:
                field = self.op(number, "/", 1 << start)
                if end < len(weights) or not is_bounded:
                    field = self.op(field, "mod", 1 << (end - start))
                terms.append(self.times(weights[start], field))
            start = end
        return self.add(*terms)

    def let(self, name: str, value: ir.Expr) -> ir.Expr:
        """A name for a value that will not change."""
        return value if isinstance(value, ir.Const) else self.read(self.variable(name, value))

    def variable(self, name: str, value: ir.Expr) -> ir.Var:
        self.emit(ir.Let(var := ir.Var(name, value.type, self.span), value, self.span))
        return var

    def read(self, var: ir.Var) -> ir.Expr:
        return build.read(var, self.span)

    def assign(self, var: ir.Var, value: ir.Expr) -> None:
        self.emit(ir.Assign(var, (), value, self.span))

    def array(self, name: str, element: Type, length: int) -> ir.Memory:
        self.emit(ir.Declare(array := ir.Memory(name, Space.PRIVATE, element, self.span, length), self.span))
        return array

    def load(self, memory: ir.Memory, index: Index) -> ir.Expr:
        return build.load(memory, self.index(index), self.span)

    def store(self, memory: ir.Memory, index: Index, value: ir.Expr) -> None:
        self.emit(ir.Store(memory, self.index(index), (), value, self.span))

    def copy(
        self, source: ir.Memory, at: Index, to: ir.Memory, place: Index, count: int, is_async: bool = False
    ) -> None:
        """Moves a run of elements in one access. The caller has seen to it that both ends are aligned."""
        if count == 1:
            self.store(to, place, self.load(source, at))
        else:
            self.emit(ir.Copy(source, self.index(at), to, self.index(place), count, self.span, is_async, True))

    def barrier(self, scope: Scope = Scope.BLOCK) -> None:
        last = self.statements[-1] if self.statements else None
        if not (isinstance(last, ir.Barrier) and last.scope is scope):
            self.emit(ir.Barrier(scope, self.span))

    def comment(self, text: str) -> None:
        self.emit(ir.Comment(text, self.span))

    def inline(self, body: ir.Block, arguments: Mapping[ir.Var, ir.Expr]) -> ir.Expr | None:
        """Writes a copy of a tile statement's body, and gives what it yields."""
        copy = Renaming({}, {var: self.let(var.name, value) for var, value in arguments.items()}).block(body)
        last = copy[-1] if copy else None
        self.emit(*(copy[:-1] if isinstance(last, ir.Yield) else copy))
        return last.value if isinstance(last, ir.Yield) else None

    @contextmanager
    def apart(self) -> Iterator[list[ir.Stmt]]:
        """Collects statements without emitting them."""
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    @contextmanager
    def loop(self, name: str, count: int, first: int = 0, is_unrolled: bool = True) -> Iterator[ir.Expr]:
        """Counts from `first` to just below `count`."""
        if count - first == 1:
            yield self.index(first)
            return
        span, counter = self.span, ir.Var(name, Scalar.INT32, self.span)
        with self.apart() as body:
            yield self.read(counter)
        if first < count:
            unroll = 0 if is_unrolled and count <= _MOST_UNROLLED else 1
            self.emit(ir.For(counter, self.index(first), self.index(count - 1), False, tuple(body), span, unroll, True))

    @contextmanager
    def when(self, condition: ir.Expr) -> Iterator[None]:
        with self.apart() as body:
            yield
        self._branch(condition, body, [])

    def either(self, condition: ir.Expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        with self.apart() as first:
            then()
        with self.apart() as second:
            otherwise()
        self._branch(condition, first, second)

    def _branch(self, condition: ir.Expr, then: list[ir.Stmt], otherwise: list[ir.Stmt]) -> None:
        if isinstance(condition, ir.Const):
            self.emit(*(then if condition.value else otherwise))
        else:
            self.emit(ir.If(condition, tuple(then), tuple(otherwise), self.span))
