"""Cuts the body of a kernel whose threads cooperate into phases, and marks those that PoCL can get wrong.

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
would end the scope of the phase's variables.

PoCL 3.1 also lets LLVM vectorise the kernel's own loops first. If LLVM then learns that a loop is too short for its
vector version, that version is left as an endless loop which no thread reaches. PoCL concludes that the next barrier is
conditional, and sends every thread the way of the first. So a kernel that may loop in a phase is `minsize` on PoCL,
under which LLVM keeps one version of each loop. The tests are in tests/traps/test_phases.py.
"""

from dataclasses import replace
from itertools import count, groupby

from sarekc.analysis.facts import is_collective, is_cooperative
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.rewriting import FunctionCache

_SEVERAL = 2
_BEGIN, _END = (
    ir.Primitive(name, None, {}, lambda number: None, None, is_builtin=True, is_pure=False)
    for name in ("begin_phase", "end_phase")
)


def mark_phases(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    if not is_cooperative(kernel):
        return kernel
    body = with_operands_named(kernel.body, _branches_in_a_shuffle, "source")
    return replace(kernel, body=_Marker(body).block(body, is_inner=False))


def may_loop_in_a_phase(kernel: ir.Kernel) -> bool:
    """Whether a marked kernel has a loop, without a barrier in it, whose number of rounds is not a constant."""
    if not any(native.primitive is _BEGIN for native in kernel.inventory.of(ir.Native)):
        return False
    routines = [kernel, *walk.called_functions([kernel.body])]
    loops = (
        each for routine in routines for each in routine.inventory.statements if isinstance(each, (ir.For, ir.While))
    )
    return any(not (_has_constant_bounds(loop) or _ends_a_phase(loop)) for loop in loops)


def _has_constant_bounds(loop: ir.Stmt) -> bool:
    return isinstance(loop, ir.For) and isinstance(loop.first, ir.Const) and isinstance(loop.last, ir.Const)


def _branches_in_a_shuffle(operand: ir.Expr, parent: ir.Expr | ir.Stmt) -> bool:
    """Naming such an operand puts its branch in the phase before the shuffle."""
    parts = walk.subexpressions(operand) if isinstance(parent, ir.Shuffle) else ()
    return any(walk.short_circuits(part) or isinstance(part, ir.Call) for part in parts)


def _ends_a_phase(statement: ir.Stmt) -> bool:
    """Whether it holds something that the whole block does together. Leaving a loop that has a barrier is one."""
    return any(map(is_collective, walk.statements((statement,)))) or walk.breaks_out((statement,))


def _is_copy(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Read)


class _Marker:
    def __init__(self, body: ir.Block) -> None:
        self._numbers = count(1)
        self._decisions_in: dict[ir.Function, int] = {}
        for function in walk.called_functions([body]):
            self._decisions_in[function] = min(self._decisions(function.body), _SEVERAL)

    def block(self, block: ir.Block, is_inner: bool = True) -> ir.Block:
        """PoCL judges a single branch rightly, except at the end of a block, where even a built-in's own may count."""
        out: list[ir.Stmt] = []
        for is_boundary, statements in groupby(block, _ends_a_phase):
            run = tuple(statements)
            may_branch_at_the_end = is_inner and run[-1] is block[-1] and not all(map(_is_copy, run))
            if is_boundary:
                out += [each if is_collective(each) else walk.map_blocks(each, self.block) for each in run]
            elif may_branch_at_the_end or self._decisions(run) >= _SEVERAL:
                number = (build.int32(next(self._numbers), run[0].span),)
                # A comment at the end is about what follows.
                end = len(run) - isinstance(run[-1], ir.Comment)
                out += [ir.Native(None, _BEGIN, number, None, run[0].span), *run[:end]]
                out += [ir.Native(None, _END, number, None, run[end - 1].span), *run[end:]]
            else:
                out += run
        return tuple(out)

    def _decisions(self, block: ir.Block) -> int:
        """How often a thread may choose which way to go."""
        total = 0
        for statement in block:
            parts = (part for whole in walk.expressions(statement) for part in walk.subexpressions(whole))
            inner = sum(map(self._decisions_at, parts)) + sum(map(self._decisions, walk.blocks(statement)))
            match statement:
                case ir.For() if _has_constant_bounds(statement):
                    total += _SEVERAL if inner else 0
                case ir.For() | ir.While():
                    total += _SEVERAL
                case _:
                    total += inner + isinstance(statement, ir.If)
        return total

    def _decisions_at(self, expr: ir.Expr) -> int:
        return self._decisions_in[expr.function] if isinstance(expr, ir.Call) else walk.short_circuits(expr)
