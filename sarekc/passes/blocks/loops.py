"""Chooses the loops that go outside the loop over threads. A C compiler vectorises only an innermost loop.

    for k = 0 to n - 1          The same rounds in every thread. It goes outside, unless each thread walks along its own
                                stretch of memory, which the cache serves best one thread at a time.
    while (i < n)               Neighbouring threads take neighbouring elements, a uniform stride at a time. The rounds
      ...; i := i + stride      that every thread has go outside.
    while (condition)           Arithmetic alone. It runs until no thread of a gang is left in it, under a mask.

These choices cost only speed if they are wrong.
"""

from collections import Counter
from collections.abc import Iterator, Set
from functools import cached_property
from typing import NamedTuple

from sarekc.analysis.affine import AffineAnalysis
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, BinaryOp, Place, Space
from sarekc.ir.types import INTEGERS, Record, Scalar
from sarekc.passes.rewriting import rounds_of

SHORT_LOOP = 16
"""A loop of at most so many rounds is unrolled by the C compiler, and so does not keep it from vectorising."""
_ARITHMETIC = (ir.Let, ir.Assign, ir.If, ir.Break, ir.Return, ir.Comment)


class Stride(NamedTuple):
    """A loop `while (counter < stop)` whose last statement, and no other, adds `step` to a counter that is `first`."""

    counter: ir.Var
    first: ir.Expr
    stop: ir.Expr
    step: ir.Expr


def is_short(loop: ir.Stmt) -> bool:
    return isinstance(loop, ir.For) and (rounds := rounds_of(loop)) is not None and rounds <= SHORT_LOOP


def may_wait(kernel: ir.Kernel) -> bool:
    """Whether a thread may stay in a loop until another has done something, or may leave one by a jump of its own."""
    inventory = kernel.inventory
    if any(not each.primitive.is_builtin for each in inventory.of(ir.Native)):
        return True
    polls = {each for each in inventory.of(ir.Atomic) if each.result is not None}
    return bool(polls) and any(not polls.isdisjoint(walk.statements(loop.body)) for loop in inventory.of(ir.While))


class Arithmetic:
    """Recognises code that is arithmetic on numbers and records, for which vector instructions exist."""

    def __init__(self, vector_built_ins: Set[str]) -> None:
        self._built_ins = vector_built_ins
        self._functions: dict[ir.Function, bool] = {}

    def is_all_of(self, loop: ir.Stmt) -> bool:
        (body,) = walk.blocks(loop)
        return self._block(body) and all(map(self._expression, walk.expressions(loop)))

    def _block(self, block: ir.Block) -> bool:
        return all(
            (isinstance(each, _ARITHMETIC) or is_short(each)) and all(map(self._expression, walk.expressions(each)))
            for each in walk.statements(block)
        )

    def _expression(self, expr: ir.Expr) -> bool:
        return all(map(self._operation, walk.subexpressions(expr)))

    def _operation(self, expr: ir.Expr) -> bool:
        match expr:
            case ir.Load():
                return False
            case ir.Intrinsic(primitive):
                return primitive.is_builtin and primitive.name in self._built_ins
            case ir.Binary(op, right=divisor) if op in DIVISIONS:
                return expr.type.is_float or isinstance(divisor, ir.Const)
            case ir.Call(function):
                if function not in self._functions:
                    self._functions[function] = self._block(function.body)
                return self._functions[function]
            case _:
                return isinstance(expr.type, (Scalar, Record))


class Loops:
    """The loops of one kernel that would gain from going outside, whether or not their bounds turn out uniform."""

    def __init__(self, kernel: ir.Kernel, vector_built_ins: Set[str]) -> None:
        self._kernel = kernel
        self.may_wait = may_wait(kernel)
        self.counted: set[ir.Stmt] = set()
        self.masked: set[ir.Stmt] = set()
        self.strided: dict[ir.Stmt, Stride] = {}
        self.holders: set[ir.Stmt] = set()
        """The statements that are one of those loops, or have one inside."""
        self._arithmetic = Arithmetic(vector_built_ins)
        if not self.may_wait and kernel.inventory.has(ir.For, ir.While):
            self._search(kernel.body)

    @cached_property
    def _affine(self) -> AffineAnalysis:
        return AffineAnalysis(self._kernel)

    @cached_property
    def _assignments(self) -> Counter[ir.Var]:
        return Counter(each.var for each in self._kernel.inventory.of(ir.Assign))

    def _search(self, block: ir.Block) -> bool:
        firsts: dict[ir.Var, ir.Expr] = {}
        for statement in block:
            if isinstance(statement, ir.Let) and statement.value is not None:
                firsts[statement.var] = statement.value
            elif isinstance(statement, ir.For) and not is_short(statement) and self._suits_lockstep(statement):
                self.counted.add(statement)
            elif isinstance(statement, ir.While) and (stride := self._stride(statement, firsts)):
                self.strided[statement] = stride
            elif isinstance(statement, ir.While) and self._arithmetic.is_all_of(statement):
                self.masked.add(statement)
            is_chosen = statement in self.counted or statement in self.strided or statement in self.masked
            if True in [self._search(inner) for inner in walk.blocks(statement)] or is_chosen:
                self.holders.add(statement)
        return not self.holders.isdisjoint(block)

    def _suits_lockstep(self, loop: ir.For) -> bool:
        statements = list(walk.statements(loop.body))
        if not all(isinstance(each, (*_ARITHMETIC, ir.Store, ir.For)) for each in statements):
            return False
        across = build.position(Place.THREAD, 0, loop.span)
        for memory, index in _accesses(loop.body):
            if memory.space is Space.PRIVATE:
                return False
            if self._stride_of(index, loop.var) in (1, -1) and self._stride_of(index, across) not in (0, 1, -1):
                return False
        return True

    def _stride_of(self, index: ir.Expr, along: ir.Position | ir.Var) -> int | None:
        progression = self._affine.progression(index, along) if index.type in INTEGERS else None
        return progression.stride.constant if progression else None

    def _stride(self, loop: ir.While, firsts: dict[ir.Var, ir.Expr]) -> Stride | None:
        match loop.condition, loop.body[-1:]:
            case (
                ir.Binary(BinaryOp.LESS, ir.Read(counter, Scalar.INT32 | Scalar.UINT32), stop),
                (ir.Assign(assigned, (), ir.Binary(BinaryOp.ADD, ir.Read(read), step)),),
            ) if counter is assigned is read and counter in firsts and self._assignments[counter] == 1:
                is_alone = not walk.breaks_out(loop.body) and not any(
                    each.effects().synchronises for each in walk.statements(loop.body)
                )
                return Stride(counter, firsts[counter], stop, step) if is_alone else None
        return None


def _accesses(block: ir.Block) -> Iterator[tuple[ir.Memory, ir.Expr]]:
    for node in (*walk.statements(block), *walk.all_expressions(block)):
        if isinstance(node, (ir.Load, ir.Store)):
            yield node.memory, node.index
