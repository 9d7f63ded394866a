"""Makes one variable of two, where a value is copied from a variable that is never used again.

let result                          let result
if c                                if c
  let total = a[0]          =>        result := a[0]
  total := total + a[1]               result := result + a[1]
  result := total
"""

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.simplify.variables import name_rank, renamed


def coalesce(body: ir.Block) -> ir.Block:
    if not any(_source(statement) for statement in walk.statements(body)):
        return body
    merger = _Merger(body)
    return merger.merged(body) if merger.handovers else body


def _source(statement: ir.Stmt) -> ir.Var | None:
    """The variable that a statement copies whole."""
    if not (isinstance(statement, ir.Let) or (isinstance(statement, ir.Assign) and not statement.path)):
        return None
    return statement.value.var if isinstance(statement.value, ir.Read) else None


def _may_replace(destination: ir.Var, life: ir.Block) -> bool:
    """Whether `destination` can be the variable that `life` declares, with nobody seeing it change early."""
    declaration = life[0]
    return (
        isinstance(declaration, ir.Let)
        and not any(destination in walk.mentions(statement) for statement in walk.statements(life))
        and destination not in map(walk.declared, life)
        and not walk.breaks_out(life)
    )


class _Merger:
    """Finds the variables to merge in one body.

    The source must be declared in the very block that copies it, so that no loop comes round to it again.
    """

    def __init__(self, body: ir.Block) -> None:
        self.handovers: set[ir.Stmt] = set()
        self._declared_outside: set[ir.Stmt] = set()
        self._absorbed_by: dict[ir.Var, ir.Var] = {}
        self._last = {var: statement for statement in walk.statements(body) for var in walk.mentions(statement)}
        for statement in walk.statements(body):
            if isinstance(statement, ir.TileMap):
                # Its value comes before its body in a walk, and is evaluated after it.
                self._last.update(dict.fromkeys(walk.reads([statement.value]), statement))
        self._find(body)

    def _survivor(self, var: ir.Var) -> ir.Var:
        survivor = var
        while survivor in self._absorbed_by:
            survivor = self._absorbed_by[survivor]
        if survivor is not var:
            self._absorbed_by[var] = survivor
        return survivor

    def _find(self, block: ir.Block) -> None:
        declared: dict[ir.Var | None, int] = {}
        for position, statement in enumerate(block):
            for inner in walk.blocks(statement):
                self._find(inner)
            source = _source(statement)
            if source is not None and source in declared and self._last[source] is statement:
                assert isinstance(statement, (ir.Let, ir.Assign))
                old, new = self._survivor(source), self._survivor(statement.var)
                if old is not new:
                    if isinstance(statement, ir.Let):
                        self._merge(statement, old, new)
                    elif self._may_absorb(statement.var, block[declared[source] : position]):
                        self._declared_outside.add(block[declared[source]])
                        self._merge(statement, old, new)
            declared[walk.declared(statement)] = position

    def _may_absorb(self, destination: ir.Var, life: ir.Block) -> bool:
        """A variable that has taken over another began its life earlier. It waits for the next round."""
        return life[0] not in self.handovers and _may_replace(destination, life)

    def _merge(self, handover: ir.Stmt, old: ir.Var, new: ir.Var) -> None:
        self.handovers.add(handover)
        absorbed, survivor = (old, new) if name_rank(new) >= name_rank(old) else (new, old)
        self._absorbed_by[absorbed] = survivor

    def merged(self, body: ir.Block) -> ir.Block:
        return renamed(self._without_handovers(body), {var: self._survivor(var) for var in list(self._absorbed_by)})

    def _without_handovers(self, block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.Let) and statement in self._declared_outside:
                kept += (
                    [] if statement.value is None else [ir.Assign(statement.var, (), statement.value, statement.span)]
                )
            elif statement not in self.handovers:
                kept.append(walk.map_blocks(statement, self._without_handovers))
        return tuple(kept)
