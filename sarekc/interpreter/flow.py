"""Flattens structured IR into a control-flow graph, so that threads can be suspended and resumed anywhere.

The basic blocks are called *segments*, because "block" has other meanings here. They are numbered in source order, and
only the end of a loop jumps backwards. If the threads at the lowest segment always run first, threads that diverge at a
branch therefore reconverge at its end.
"""

from dataclasses import dataclass, field

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Scope
from sarekc.ir.types import Scalar, Tile


@frozen
class Loop:
    """A loop's back edge. `may_wait` is set if the loop could be spinning until another thread does something."""

    span: Span
    may_wait: bool


@dataclass(slots=True)
class Segment:
    """A basic block: straight-line statements and their successors. If `next` is None, the threads have finished.

    If `meeting` is set, the first statement needs a whole warp or block to arrive. If `condition` is set, the threads
    for which it is false go to `otherwise`. If `loop` is set, `next` is the start of that loop. `heading` is the
    last comment before it, which in a fused kernel tells whose code it is.
    """

    statements: list[ir.Stmt] = field(default_factory=list)
    meeting: Scope | None = None
    condition: ir.Expr | None = None
    next: int | None = None
    otherwise: int = 0
    loop: Loop | None = None
    heading: ir.Comment | None = None


Flow = list[Segment]


def flatten(body: ir.Block, result: ir.Var | None = None) -> Flow:
    """Flattens a body into segments. Each `Return` assigns its value to `result`, and a `Yield` declares it."""
    builder = _Builder(result)
    builder.add_block(body)
    return builder.flow


def _meeting_of(statement: ir.Stmt) -> Scope | None:
    """A block has only one copy of a tile, so it must assign that all at once."""
    if isinstance(statement, ir.Assign) and isinstance(statement.var.type, Tile):
        return Scope.BLOCK
    return statement.effects().synchronises


class _Builder:
    def __init__(self, result: ir.Var | None) -> None:
        self.flow: Flow = [Segment()]
        self._result = result
        self._breaks: list[Segment] = []
        self._atomics = 0

    def add_block(self, block: ir.Block) -> None:
        for statement in block:
            self._add(statement)

    def _add(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.If():
                self._add_if(statement)
            case ir.IfDefined():
                self.add_block(statement.otherwise)
            case ir.While():
                self._add_while(statement)
            case ir.For():
                self._add_for(statement)
            case ir.Break():
                self._breaks.append(self._close())
            case ir.Return():
                if self._result is not None and statement.value is not None:
                    self._add(ir.Assign(self._result, (), statement.value, statement.span))
                self._close()
            case ir.Yield():
                assert self._result is not None
                self._add(ir.Let(self._result, statement.value, statement.span))
            case ir.Native() if statement.default is not None:
                if statement.result is not None:
                    self._add(ir.Let(statement.result, None, statement.span))
                self.add_block(statement.default)
            case ir.Comment():
                self._fall_through()
                self.flow[-1].heading = statement
                self.flow[-1].statements.append(statement)
            case _:
                if (meeting := _meeting_of(statement)) is not None:
                    self._fall_through()
                    self.flow[-1].meeting = meeting
                self._atomics += isinstance(statement, ir.Atomic)
                self.flow[-1].statements.append(statement)

    @property
    def _here(self) -> int:
        return len(self.flow) - 1

    def _close(self) -> Segment:
        """Starts a new segment, and returns the previous one."""
        self.flow.append(Segment(heading=self.flow[-1].heading))
        return self.flow[-2]

    def _fall_through(self) -> Segment:
        closed = self._close()
        closed.next = self._here
        return closed

    def _branch(self, condition: ir.Expr) -> Segment:
        closed = self._fall_through()
        closed.condition = condition
        return closed

    def _repeat(self, start: int, loop: Loop) -> None:
        closed = self._close()
        closed.next, closed.loop = start, loop

    def _add_if(self, statement: ir.If) -> None:
        test = self._branch(statement.condition)
        self.add_block(statement.then)
        end_of_then = self._close()
        test.otherwise = self._here
        if statement.otherwise:
            self.add_block(statement.otherwise)
            self._fall_through()
        end_of_then.next = self._here

    def _add_while(self, statement: ir.While) -> None:
        outer_breaks, self._breaks, atomics_before = self._breaks, [], self._atomics
        self._fall_through()
        start = self._here
        test = self._branch(statement.condition)
        self.add_block(statement.body)
        self._fall_through()
        self._repeat(start, Loop(statement.span, may_wait=self._atomics > atomics_before))
        test.otherwise = self._here
        for segment in self._breaks:
            segment.next = self._here
        self._breaks = outer_breaks

    def _add_for(self, statement: ir.For) -> None:
        """Adds a `for` loop. The counter is tested before it steps, so a bound at its type's limit cannot overflow."""
        span, type_ = statement.span, build.scalar_type(statement.first)
        bound = ir.Var("last", type_, span)
        counter, last = build.read(statement.var, span), build.read(bound, span)
        self.add_block((ir.Let(statement.var, statement.first, span), ir.Let(bound, statement.last, span)))
        enters = BinaryOp.GREATER_EQUAL if statement.descending else BinaryOp.LESS_EQUAL
        entry = self._branch(ir.Binary(enters, counter, last, Scalar.BOOL, span))
        start = self._here
        self.add_block(statement.body)
        again = self._branch(ir.Binary(BinaryOp.NOT_EQUAL, counter, last, Scalar.BOOL, span))
        step = BinaryOp.SUBTRACT if statement.descending else BinaryOp.ADD
        self._add(ir.Let(statement.var, ir.Binary(step, counter, ir.Const(1, type_, span), type_, span), span))
        self._repeat(start, Loop(span, may_wait=False))
        entry.otherwise = again.otherwise = self._here
