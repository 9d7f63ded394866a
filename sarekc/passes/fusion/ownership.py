"""Finds the vectors that a kernel touches only at each thread's own global id."""

from collections.abc import Set

from sarekc.analysis.access import direct_accesses
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp, Place

# A position along x, or the product that starts a block's global ids.
_Meaning = Place | str | None
_BLOCK_START = "block_dim_x * block_idx_x"


class GlobalIds:
    """Recognises the global id along x, however it is spelled, in a kernel whose blocks are `width` wide."""

    def __init__(self, body: ir.Block, width: int) -> None:
        self._width = width
        self._meanings: dict[ir.Var, _Meaning] = {}
        assigned = walk.assigned(body)
        for statement in walk.statements(body):
            if isinstance(statement, ir.Let) and statement.value is not None and statement.var not in assigned:
                self._meanings[statement.var] = self._meaning(statement.value)

    @property
    def variables(self) -> list[ir.Var]:
        return [var for var, meaning in self._meanings.items() if meaning is Place.GLOBAL]

    def matches(self, expr: ir.Expr) -> bool:
        return self._meaning(expr) is Place.GLOBAL

    def _meaning(self, expr: ir.Expr, depth: int = 2) -> _Meaning:
        match expr:
            case ir.Position(axis=0):
                return expr.place
            case ir.Read():
                return self._meanings.get(expr.var)
            case ir.Const() if expr.value == self._width:
                return Place.BLOCK_DIM
            case ir.Binary(op=BinaryOp.ADD | BinaryOp.MULTIPLY) if depth > 0:
                parts = {self._meaning(expr.left, depth - 1), self._meaning(expr.right, depth - 1)}
                if expr.op is BinaryOp.MULTIPLY:
                    return _BLOCK_START if parts == {Place.BLOCK_DIM, Place.BLOCK} else None
                return Place.GLOBAL if parts == {Place.THREAD, _BLOCK_START} else None
            case _:
                return None


def strays(body: ir.Block, ids: GlobalIds) -> Set[ir.Memory]:
    """The memories that see any access other than a plain load or store at the global id."""
    found = {
        expr.memory for expr in walk.all_expressions(body) if isinstance(expr, ir.Load) and not ids.matches(expr.index)
    }
    for statement in walk.statements(body):
        if not (isinstance(statement, ir.Store) and ids.matches(statement.index)):
            found.update(memory for memory, _ in direct_accesses(statement))
    return found
