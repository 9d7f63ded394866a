"""Makes one variable of two, where a value is copied from one that is never used again and either is a temporary."""

from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir


def coalesce(body: ir.Block) -> ir.Block:
    if not any(_source(statement) for statement in walk.statements(body)):
        return body
    merger = _Merger(body)
    return merger.renamed(body) if merger.handovers else body


def _source(statement: ir.Stmt) -> ir.Var | None:
    """The variable that a statement copies whole, perhaps with a claim of uniformity."""
    if not (isinstance(statement, ir.Let) or (isinstance(statement, ir.Assign) and not statement.path)):
        return None
    value = statement.value.operand if isinstance(statement.value, ir.Assume) else statement.value
    return value.var if isinstance(value, ir.Read) else None


def _may_stand_in(destination: ir.Var, life: ir.Block) -> bool:
    """Whether `destination` can be the variable that `life` declares, with nobody seeing it change early."""
    declaration = life[0]
    return (
        isinstance(declaration, ir.Let)
        and declaration.value is None
        and not any(destination in walk.mentions(statement) for statement in walk.statements(life))
        and destination not in map(walk.declared, life)
        and not walk.breaks_out(life)
    )


class _Merger:
    """The source must be declared in the very block that copies it, so that no loop comes round to it again."""

    def __init__(self, body: ir.Block) -> None:
        self.handovers: set[ir.Stmt] = set()
        self._needless: set[ir.Stmt] = set()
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
                if old is not new and (old.is_temporary or new.is_temporary):
                    if isinstance(statement, ir.Let):
                        self._merge(statement, old, new)
                    elif _may_stand_in(statement.var, block[declared[source] : position]):
                        self._needless.add(block[declared[source]])
                        self._merge(statement, old, new)
            declared[walk.declared(statement)] = position

    def _merge(self, handover: ir.Stmt, old: ir.Var, new: ir.Var) -> None:
        self.handovers.add(handover)
        absorbed, survivor = (new, old) if new.is_temporary else (old, new)
        self._absorbed_by[absorbed] = survivor

    def _read(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Read) and expr.var in self._absorbed_by:
            return build.read(self._survivor(expr.var), expr.span)
        return expr

    def renamed(self, block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for old in block:
            new = walk.map_expressions(walk.map_blocks(old, self.renamed), lambda expr: walk.rewrite(expr, self._read))
            if isinstance(new, (ir.Let, ir.Assign)):
                if old in self.handovers:
                    # The claim has to stay, for the backends that ask how uniform the control is.
                    if isinstance(new.value, ir.Assume):
                        kept.append(ir.Assign(self._survivor(new.var), (), new.value, new.span))
                elif old not in self._needless:
                    kept.append(replace(new, var=self._survivor(new.var)) if new.var in self._absorbed_by else new)
            elif (result := walk.declared(new)) in self._absorbed_by:
                kept.append(replace(new, result=self._survivor(result)))  # type: ignore[arg-type]
            else:
                kept.append(new)
        return tuple(kept)
