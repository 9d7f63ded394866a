"""Works out, in one round of a loop, what a load will ask for in a later round, so that it can be started early."""

from collections.abc import Set
from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp
from sarekc.ir.types import Scalar, Tile
from sarekc.passes.renaming import Renaming
from sarekc.passes.tiles.code import Code, Index


class Lookahead:
    """Serves a loop whose bounds are constants, or variables that do not change.

    A value can be foreseen if it depends only on the counter, on memory that the kernel does not write, and on what the
    loop leaves alone. Only statements that every round runs are considered, so nothing is computed early that would not
    have been computed.
    """

    def __init__(self, loop: ir.For, written: Set[ir.Memory]) -> None:
        self.loop = loop
        self._written = written
        inner = list(walk.statements(loop.body))
        assigned = {var for statement in inner for var in walk.overwritten(statement)}
        self._declared = {var for statement in inner if (var := walk.declared(statement))}
        self._unknown = assigned | self._declared
        self._definitions: list[ir.Let] = []
        for statement in loop.body if loop.var.type is Scalar.INT32 else ():
            is_scalar = isinstance(statement, ir.Let) and statement.value and not isinstance(statement.var.type, Tile)
            if is_scalar and isinstance(statement, ir.Let) and statement.var not in assigned and self._knows(statement):
                self._unknown.remove(statement.var)
                self._definitions.append(statement)

    def _knows(self, statement: ir.Stmt) -> bool:
        for part in (part for root in walk.expressions(statement) for part in walk.subexpressions(root)):
            if isinstance(part, ir.Read) and part.var in self._unknown:
                return False
            if isinstance(part, ir.Load) and part.memory in self._written:
                return False
        return True

    def foresees(self, load: ir.TileLoad) -> bool:
        is_in_every_round = load in self.loop.body or load.result not in self._declared
        is_counted = self.loop.var.type is Scalar.INT32
        return is_counted and is_in_every_round and load.memory not in self._written and self._knows(load)

    def moves_steadily(self, load: ir.TileLoad) -> bool:
        """Whether it can be foreseen, and all of its window moves by the same steps in each round, without wrapping."""
        degrees = {self.loop.var: 1}

        def degree(expr: ir.Expr) -> int:
            """As a polynomial in the counter; over 1 if it is none."""
            if isinstance(expr, ir.Read):
                return degrees.get(expr.var, 0)
            parts = [degree(operand) for operand in walk.operands(expr)]
            if isinstance(expr, ir.Binary) and expr.plain and expr.op in RING:
                return sum(parts) if expr.op is BinaryOp.MULTIPLY else max(parts)
            return 2 * any(parts)

        for definition in self._definitions:
            degrees[definition.var] = min(max(map(degree, walk.expressions(definition))), 2)
        return self.foresees(load) and all(degree(each) <= 1 for each in walk.expressions(load))

    def comes(self, code: Code, counter: ir.Expr, distance: Index) -> ir.Expr:
        """Whether there is a round so far after the one that has this counter."""
        later, earlier = (counter, self.loop.last) if self.loop.descending else (self.loop.last, counter)
        # This wraps if the counter passes through zero.
        left = build.binary(BinaryOp.SUBTRACT, code.unsigned(later), code.unsigned(earlier), code.span)
        return code.op(code.unsigned(distance), "<=", left)

    def runs(self, code: Code) -> ir.Expr:
        return code.op(self.loop.first, ">=" if self.loop.descending else "<=", self.loop.last)

    def loads(self, code: Code, loads: list[ir.TileLoad], counter: ir.Expr, distance: Index) -> list[ir.TileLoad]:
        """The loads as they will be in a round that `comes`. The simplifier drops the unused definitions."""
        later = code.op(counter, "-" if self.loop.descending else "+", distance)
        renaming = Renaming({}, {self.loop.var: code.let(f"next_{self.loop.var.name}", later)})
        code.emit(*renaming.block(tuple(self._definitions)))
        copies = [walk.map_expressions(replace(load), renaming.expression) for load in loads]
        return [copy for copy in copies if isinstance(copy, ir.TileLoad)]
