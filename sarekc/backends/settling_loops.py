"""Finds the loops that may set a variable to the same value in every round, which PoCL 3.1 can get wrong.

After `x = 5; while (left > 0) { x = 0; left--; }`, PoCL takes `x` to be the same in all threads, because both of its
values are. Past a barrier, every thread then has the last thread's `x`. It does so only where LLVM has merged the loop
into one basic block, so the printer puts something in such a loop that keeps LLVM from doing that. LLVM finds such a
value behind many spellings, as in `flags lor 2` or the tag of `Some left`, so the values are not looked at here. The
test is tests/traps/test_settling_loops.py.
"""

from sarekc.ir import nodes as ir
from sarekc.ir import walk


def may_settle(loop: ir.For | ir.While) -> bool:
    """A loop with an effect is never merged, and one with constant bounds leaves no thread behind."""
    if isinstance(loop, ir.For) and isinstance(loop.first, ir.Const) and isinstance(loop.last, ir.Const):
        return False
    return not any(map(walk.has_effect, walk.statements(loop.body)))
