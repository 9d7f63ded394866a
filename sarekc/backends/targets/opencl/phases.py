"""Cuts the body of a kernel whose threads cooperate into phases, and finds those that PoCL can get wrong.

A phase is the statements between two barriers or warp operations. PoCL runs it as a loop over the threads, and versions
3.1, 5.0, 6.0 and 7.1 misjudge its branches in two ways:

- They take some basic blocks to be run by all threads alike when they are not: the head of a loop that every thread
  enters, and the body of `if (uniform || varying)`. Past the barrier, all threads share what such a block computed.
- When a phase ends a block that has a barrier, as in `if (uniform) { barrier(); if (a && b) ... }`, every thread
  leaves it by the way that the first thread took.

So on PoCL such a phase gets one way in, which seems to depend on the thread, and one way out:

    while (x * x < t) x++;              SAREK_BEGIN_PHASE(1);    // if (sarek_never()) goto sarek_phase_1;
    barrier(CLK_LOCAL_MEM_FENCE);       while (x * x < t) x++;
                                        SAREK_END_PHASE(1);      // sarek_phase_1: sarek_never();
                                        barrier(CLK_LOCAL_MEM_FENCE);

The jump passes no barrier, because one that PoCL thinks conditional brings out further faults. It is not a block, which
would end the scope of the phase's variables. The test is tests/traps/test_phases.py.
"""

from collections.abc import Iterator
from itertools import count, groupby

from sarekc.analysis.facts import is_collective
from sarekc.ir import nodes as ir
from sarekc.ir import walk

_SEVERAL = 2


def ends_a_phase(statement: ir.Stmt) -> bool:
    """Whether it holds something that the whole block does together. Leaving a loop that has a barrier is one."""
    return any(map(is_collective, walk.statements((statement,)))) or walk.breaks_out((statement,))


def split(block: ir.Block) -> Iterator[tuple[ir.Block, bool]]:
    """The runs of statements that make up the block, each with whether it is a phase or lies between two."""
    return ((tuple(run), not is_boundary) for is_boundary, run in groupby(block, ends_a_phase))


class Phases:
    """Numbers the phases of one kernel that need marks."""

    def __init__(self, body: ir.Block) -> None:
        self._numbers = count(1)
        self._decisions_in: dict[ir.Function, int] = {}
        for function in walk.called_functions([body]):
            self._decisions_in[function] = min(self._decisions(function.body), _SEVERAL)

    def number(self, phase: ir.Block, ends_inner_block: bool) -> int | None:
        """PoCL judges a single branch rightly, except at the end of a block, where even a built-in's own may count."""
        return next(self._numbers) if ends_inner_block or self._decisions(phase) >= _SEVERAL else None

    def _decisions(self, block: ir.Block) -> int:
        """How often a thread may choose which way to go."""
        total = 0
        for statement in block:
            parts = (part for whole in walk.expressions(statement) for part in walk.subexpressions(whole))
            inner = sum(map(self._decisions_at, parts)) + sum(map(self._decisions, walk.blocks(statement)))
            match statement:
                case ir.For(first=ir.Const(), last=ir.Const()):
                    total += _SEVERAL if inner else 0
                case ir.For() | ir.While():
                    total += _SEVERAL
                case _:
                    total += inner + isinstance(statement, ir.If)
        return total

    def _decisions_at(self, expr: ir.Expr) -> int:
        return self._decisions_in[expr.function] if isinstance(expr, ir.Call) else walk.short_circuits(expr)
