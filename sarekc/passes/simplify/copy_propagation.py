"""Removes a variable that only copies another, where the other keeps its value while the copy is read.

    let result = shuffle(prefix, 15)            let peak = shuffle(prefix, 15)
    let peak = result                   =>      out[i] <- peak
    out[i] <- peak

The variable that remains takes the better of the two names.
"""

from bisect import bisect_right
from dataclasses import replace

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.simplify.variables import name_rank, renamed


def remove_copies(body: ir.Block) -> ir.Block:
    copies = {
        statement.var: statement.value.var
        for statement in walk.statements(body)
        if isinstance(statement, ir.Let) and isinstance(statement.value, ir.Read)
    }
    if not copies:
        return body
    times = _Timeline(body, copies)
    originals: dict[ir.Var, ir.Var] = {}
    for copy, var in copies.items():
        # A copy of a copy waits for the next round, unless the first original never changes.
        if times.agree(copy, var) and (var not in originals or not times.changes(originals[var])):
            originals[copy] = originals.get(var, var)
    if not originals:
        return body
    # Parameters are not among those that the body declares, so they keep their names.
    best = {var: var for var in map(walk.declared, walk.statements(body)) if var is not None}
    for copy, var in originals.items():
        if var in best and name_rank(copy) > name_rank(best[var]):
            best[var] = replace(copy)
    replacements = {var: better for var, better in best.items() if better is not var}
    replacements |= {copy: best.get(var, var) for copy, var in originals.items()}
    kept = walk.expand_statements(body, lambda statement: () if walk.declared(statement) in originals else (statement,))
    return renamed(kept, replacements)


class _Timeline:
    """Numbers statements in the order of the text. A read in a loop may come after anything else in that loop."""

    def __init__(self, body: ir.Block, copies: dict[ir.Var, ir.Var]) -> None:
        self._copies = copies
        self._now = 0
        self._made: dict[ir.Var, int] = {}
        self._last_read: dict[ir.Var, int] = {}
        self._assigned: dict[ir.Var, list[int]] = {}
        self._block(body)

    def changes(self, var: ir.Var) -> bool:
        return var in self._assigned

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
        else:
            for var in walk.clobbered(statement):
                self._assigned.setdefault(var, []).append(self._now)
        read = {var for var in named if var in self._copies}
        self._last_read.update(dict.fromkeys(read, self._now))
        for block in walk.blocks(statement):
            read |= self._block(block)
        if isinstance(statement, (ir.For, ir.While, ir.MmaMap)):
            self._last_read.update(dict.fromkeys(read, self._now + 1))
        return read
