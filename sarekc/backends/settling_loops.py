"""Finds the loops that set a variable to the same value in every round, which PoCL 3.1 can get wrong.

After `x = 5; while (left > 0) { x = 0; left--; }`, PoCL takes `x` to be the same in all threads, because both of its
values are. Past a barrier, every thread then has the last thread's `x`. It does so only where LLVM has merged the loop
into one basic block, so the printer puts something in such a loop that keeps LLVM from doing that. The test is
tests/traps/test_settling_loops.py.
"""

from sarekc.analysis.access import changed_by, declared_by
from sarekc.ir import nodes as ir
from sarekc.ir import walk


def sets_a_fixed_value(loop: ir.For | ir.While) -> bool:
    """A loop with an effect is never merged."""
    inner = list(walk.statements(loop.body))
    if any(map(walk.has_effect, inner)):
        return False
    changed = {symbol for statement in inner for symbol in changed_by(statement)}
    own = {symbol for statement in inner for symbol in declared_by(statement)}
    varying = changed | set(declared_by(loop))
    for statement in inner:
        if isinstance(statement, (ir.Let, ir.Assign, ir.Store)) and statement.value is not None:
            if not varying.isdisjoint(_symbols_read(statement.value)):
                varying.update(declared_by(statement))
            elif not own.issuperset(changed_by(statement)):
                return True
        else:
            varying.update(declared_by(statement))
    return False


def _symbols_read(value: ir.Expr) -> list[ir.Symbol]:
    loaded = [part.memory for part in walk.subexpressions(value) if isinstance(part, ir.Load)]
    return [*walk.reads([value]), *loaded]
