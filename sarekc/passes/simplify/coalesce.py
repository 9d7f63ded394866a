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


class _Merger:
    """Finds the variables to merge in one body.

    The source must be declared in the very block that copies it, so that no loop comes round to it again. Times count
    the statements in the order of the text.
    """

    def __init__(self, body: ir.Block) -> None:
        self.handovers: set[ir.Stmt] = set()
        self._declared_outside: set[ir.Stmt] = set()
        self._absorbed_by: dict[ir.Var, ir.Var] = {}
        self._clock = 0
        self._last_seen: dict[ir.Var | None, int] = {}
        self._last = {var: statement for statement in walk.statements(body) for var in walk.mentions(statement)}
        self._find(body)

    def _survivor(self, var: ir.Var) -> ir.Var:
        survivor = var
        while survivor in self._absorbed_by:
            survivor = self._absorbed_by[survivor]
        if survivor is not var:
            self._absorbed_by[var] = survivor
        return survivor

    def _find(self, block: ir.Block) -> None:
        lives: dict[ir.Var | None, tuple[ir.Stmt, int]] = {}
        last_break = 0
        for statement in block:
            self._clock = start = self._clock + 1
            source = _source(statement)
            if source is not None and source in lives and self._last[source] is statement:
                assert isinstance(statement, (ir.Let, ir.Assign))
                declaration, born = lives[source]
                if isinstance(statement, ir.Let):
                    self._merge(statement, source, statement.var)
                elif self._may_hold(statement.var, declaration, born) and last_break < born:
                    self._declared_outside.add(declaration)
                    self._merge(statement, source, statement.var)
            self._last_seen.update(dict.fromkeys([*walk.mentions(statement), walk.declared(statement)], start))
            for inner in walk.blocks(statement):
                self._find(inner)
            if walk.breaks_out((statement,)):
                last_break = start
            lives[walk.declared(statement)] = statement, start

    def _may_hold(self, destination: ir.Var, declaration: ir.Stmt, born: int) -> bool:
        """Whether `destination` can be the variable that was declared at that time, and nobody see it change early."""
        # A variable that has taken over another began its life before its `Let`, so it waits for the next round.
        is_own_start = isinstance(declaration, ir.Let) and declaration not in self.handovers
        return is_own_start and self._last_seen.get(destination, 0) < born

    def _merge(self, handover: ir.Stmt, source: ir.Var, destination: ir.Var) -> None:
        self.handovers.add(handover)
        old, new = self._survivor(source), self._survivor(destination)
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
