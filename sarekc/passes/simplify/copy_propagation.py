"""Removes a temporary that only copies a variable, where the variable keeps its value while the copy is read."""

from bisect import bisect_right

from sarekc.ir import nodes as ir
from sarekc.ir import walk


def remove_copies(body: ir.Block) -> ir.Block:
    copies = {
        statement.var: statement.value.var
        for statement in walk.statements(body)
        if isinstance(statement, ir.Let) and statement.var.is_temporary and isinstance(statement.value, ir.Read)
    }
    if not copies:
        return body
    times = _Timeline(body, copies)
    # A copy of a copy stays: the times at which it is read would have to count for the original too.
    originals = {copy: var for copy, var in copies.items() if var not in copies and times.agree(copy, var)}

    def substitute(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Read):
            return ir.Read(originals[expr.var], expr.type, expr.span) if expr.var in originals else expr
        return walk.map_operands(expr, substitute)

    def visit(block: ir.Block) -> ir.Block:
        kept = [statement for statement in block if walk.declared(statement) not in originals]
        return tuple([walk.map_blocks(walk.map_expressions(statement, substitute), visit) for statement in kept])

    return visit(body) if originals else body


class _Timeline:
    """Numbers statements in the order of the text. A read in a loop may come after anything else in that loop."""

    def __init__(self, body: ir.Block, copies: dict[ir.Var, ir.Var]) -> None:
        self._copies = copies
        self._now = 0
        self._made: dict[ir.Var, int] = {}
        self._last_read: dict[ir.Var, int] = {}
        self._assigned: dict[ir.Var, list[int]] = {}
        self._block(body)

    def agree(self, copy: ir.Var, original: ir.Var) -> bool:
        changes, made = self._assigned.get(original, []), self._made[copy]
        first = bisect_right(changes, made)
        is_unchanged = first == len(changes) or changes[first] >= self._last_read.get(copy, made)
        return is_unchanged and copy not in self._assigned

    def _block(self, block: ir.Block) -> set[ir.Var]:
        """Gives the copies from outside that it reads."""
        read: set[ir.Var] = set()
        for statement in block:
            read |= self._statement(statement)
        return read.difference(map(walk.declared, block))

    def _statement(self, statement: ir.Stmt) -> set[ir.Var]:
        self._now += 1
        named = set(walk.reads(walk.expressions(statement)))
        if isinstance(statement, ir.Let):
            self._made[statement.var] = self._now
        elif isinstance(statement, (ir.Assign, ir.Native)):
            # Native code may assign any variable that it names.
            for var in [statement.var] if isinstance(statement, ir.Assign) else named:
                self._assigned.setdefault(var, []).append(self._now)
        read = {var for var in named if var in self._copies}
        self._last_read.update(dict.fromkeys(read, self._now))
        for block in walk.blocks(statement):
            read |= self._block(block)
        if isinstance(statement, (ir.For, ir.While, ir.TileMap)):
            self._last_read.update(dict.fromkeys(read, self._now + 1))
        return read
