"""Adds edge guards for independent threads: a thread exits just before a source statement that would pass an end.

    out.(Atomic.add count 0 1) <- a.(i)     =>      if (i >= Length(a))
                                                      return
                                                    let old = Atomic(add, count, 0, [1])
                                                    out[old] <- a[i]

`placement.py` finds where each source statement starts, `past_end.py` builds the conditions, and `look_ahead.py` deals
with accesses in the branches of a statement.
"""

from dataclasses import replace

from sarekc.diagnostics.span import early
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.guards.edges import Edge, EdgeAccesses
from sarekc.passes.guards.look_ahead import LookAhead, SkippedStatements
from sarekc.passes.guards.past_end import Checked, PastEndConditions, checked_by, evaluated_by, exit_if
from sarekc.passes.guards.placement import Placement


def guard_independent_threads(kernel: ir.Kernel, traps_nan: bool) -> ir.Block:
    return _EarlyExitInserter(kernel, traps_nan).block(kernel.body, set())


def _untrapped(expr: ir.Expr) -> ir.Expr:
    """Exempts a part of a guard from the trap for NaNs. A thread that passes the guard goes on to the original."""
    if isinstance(expr, ir.Const):
        return replace(expr, origin=None)
    return replace(expr, span=early(expr.span)) if isinstance(expr, (ir.Binary, ir.Intrinsic, ir.Call)) else expr


class _EarlyExitInserter(PastEndConditions):
    """Rewrites a kernel's body with guards that end the thread.

    An access that no guard at the start of its source statement covers gets one just before its own IR statement.
    """

    def __init__(self, kernel: ir.Kernel, traps_nan: bool) -> None:
        super().__init__(EdgeAccesses(kernel))
        self._kernel = kernel
        self._placement = Placement(kernel, self.edges, traps_nan)
        self._tested: set[tuple[int, Edge]] = set()
        self._late_branches: dict[ir.Stmt, list[tuple[SkippedStatements, ir.Block]]] = {}

    def should_test(self, load: ir.Load, edge: Edge) -> bool:
        return (id(load), edge) not in self._tested

    def block(self, block: ir.Block, checked: Checked) -> ir.Block:
        if self.edges.is_all_bounded:
            return block
        guarded: list[ir.Stmt] = []
        with self.edges.scope():
            for statement in block:
                guards = tuple(self._guards(statement, checked))
                guarded += walk.rewrite_block(guards, _untrapped) if self._placement.traps_nan else guards
                guarded.append(self._with_inner_guards(statement, checked))
                self.edges.enter_scope(statement)
        return tuple(guarded)

    def _guards(self, statement: ir.Stmt, checked: Checked) -> list[ir.Stmt]:
        """Tests the accesses that are sure to happen first, since their conditions evaluate nothing that can fault."""
        span, guards = statement.span, []
        certain = self._placement.certain.get(statement, ())
        checked |= checked_by(each.edge for each in certain if each.key in self._tested)
        past_end = self.of_edges([each.edge for each in certain if each.key not in self._tested], checked, span)
        ranges = self._placement.look_aheads.get(statement, {}).values()
        starting = [(SkippedStatements(self.edges, covered), covered.statements) for covered in ranges]
        for skipped, statements in self._late_branches.pop(statement, []) + starting:
            look_ahead = LookAhead(self._kernel, self.edges, self._placement, skipped)
            if ahead := look_ahead.guards(statements, checked):
                guards += [*exit_if(past_end, span), *ahead]
                past_end = []
                self._tested |= look_ahead.tested
            for branch in look_ahead.late_branches:
                self._late_branches.setdefault(branch[0], []).append((skipped, branch))
        past_end += self.of_expressions(evaluated_by(statement), checked)
        return guards + exit_if(past_end, span)

    def _with_inner_guards(self, statement: ir.Stmt, checked: Checked) -> ir.Stmt:
        if not (inner := [set(checked) for _ in walk.blocks(statement)]):
            return statement
        guarded = [self.block(block, own) for block, own in zip(self.edges.branches(statement), inner, strict=True)]
        if isinstance(statement, ir.If):
            checked |= inner[0] & inner[1]
        elif isinstance(statement, ir.While):
            # The condition may take another path the next time.
            guarded[0] += tuple(exit_if(self.of_expressions([statement.condition], inner[0]), statement.span))
        return walk.map_blocks(statement, lambda _: guarded.pop(0))
