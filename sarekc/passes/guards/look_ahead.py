"""Finds out, before a source statement starts, whether a branch of it would go past the end of a vector.

It copies the statement's conditions, and only what they need. `out.(Atomic.add count 0 1) <- (if n > 0 then (let x =
a.(i) in x * x) else 0)` gets the first three lines here:

    if (n > 0)
      if (i >= Length(a))
        return
    let old = Atomic(add, count, 0, [1])
    ...

A condition cannot be copied if it needs the result of an effect or of a loop, or anything else that the statement
changes first. Nor can one that may fault, once an access has been passed over that might have ended the thread
before it. Each side of such a condition is a *late branch*: it counts as a statement of its own, and gets its own
look-ahead when it starts.
"""

from collections.abc import Iterable
from dataclasses import replace

from sarekc.analysis.access import access_sets, changed_by, declared_by
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.guards.edges import EdgeAccesses
from sarekc.passes.guards.past_end import CheckedVectors, PastEndConditions, evaluated_by, exit_if, loads_in
from sarekc.passes.guards.placement import LookAheadRange, Placement
from sarekc.passes.simplify.dead_code import remove_dead_code


class LookAhead(PastEndConditions):
    """Builds the guards that look ahead into the branches of one source statement.

    `tested` has the `id` of each load or statement whose access those guards cover. `late_branches` has the part of
    each late branch that is still to be examined.
    """

    def __init__(self, kernel: ir.Kernel, edges: EdgeAccesses, placement: Placement, covered: LookAheadRange) -> None:
        super().__init__(edges)
        self.tested: set[int] = set()
        self.late_branches: list[ir.Block] = []
        self._kernel = kernel
        self._placement = placement
        self._covered = covered
        self._passed: set[ir.Stmt] = set()
        self._unknown: set[ir.Symbol] = set()
        self._may_have_ended = False
        self._variables: dict[ir.Var, ir.Var] = {}
        self._originals: dict[ir.Stmt, ir.Stmt] = {}

    def guards(self, statements: ir.Block, checked: CheckedVectors) -> ir.Block:
        """Returns the guards, or none if they would have to evaluate every unsafe operand anyway.

        In that case the ordinary guards inside the branches do just as well.
        """
        copy = remove_dead_code(self._block(statements, set(checked), is_bounded=False, is_last=True))
        needed = {self._originals.get(statement) for statement in walk.statements(copy)}
        return () if self._passed & self._covered.unsafe_operands <= needed else copy

    def should_test(self, load: ir.Load) -> bool:
        if self._is_own(load):
            self.tested.add(id(load))
        else:
            self._may_have_ended = True
        return self._is_own(load)

    def note_untested(self, exprs: Iterable[ir.Expr], checked: CheckedVectors) -> None:
        loads = (load for expr in exprs for load, _ in loads_in(expr) if load.memory not in checked)
        self._may_have_ended |= any(self.edges.at(load.memory, load.index) for load in loads)

    def can_test(self, condition: ir.Expr) -> bool:
        if self._may_have_ended and self._placement.speculation.is_unsafe_expression(condition):
            return False
        for part in walk.subexpressions(condition):
            if isinstance(part, ir.Read) and part.var in self._unknown:
                return False
            if isinstance(part, ir.Load):
                is_untested = self.edges.at(part.memory, part.index) and not self._is_own(part)
                if is_untested or part.memory in self._unknown:
                    return False
        return True

    def _is_own(self, node: ir.Load | ir.Stmt) -> bool:
        origin = self._kernel.origins.of(node)
        return origin is not None and origin.whole is self._covered.whole

    def _block(self, block: ir.Block, checked: CheckedVectors, is_bounded: bool, is_last: bool) -> ir.Block:
        """Copies a block. `is_last` says that no guard follows it."""
        copies: list[ir.Stmt] = []
        for statement in block:
            if not is_bounded:
                copies += self._guard(statement, checked)
            copies += self._copy(statement, checked, is_bounded, is_last and statement is block[-1])
        return tuple(copies)

    def _guard(self, statement: ir.Stmt, checked: CheckedVectors) -> list[ir.Stmt]:
        certain = [access for access in self._placement.certain.get(statement, ()) if self._is_own(access.node)]
        self.tested.update(id(access.node) for access in certain)
        past_end = self.of_edges([access.edge for access in certain], checked, statement.span)
        past_end += self.of_expressions(evaluated_by(statement), checked)
        return exit_if(list(map(self._renamed, past_end)), statement.span)

    def _copy(self, statement: ir.Stmt, checked: CheckedVectors, is_bounded: bool, is_last: bool) -> list[ir.Stmt]:
        self._passed.add(statement)
        is_known = all(map(self.can_test, walk.expressions(statement)))
        if isinstance(statement, ir.If):
            if is_known:
                return [self._branches(statement, checked, is_bounded, is_last)]
            self.late_branches += filter(None, map(self._covered.within, walk.blocks(statement)))
        if is_last:
            return []
        if isinstance(statement, ir.Let) and is_known:
            self._variables[statement.var] = replace(statement.var)
        if not (isinstance(statement, (ir.Let, ir.Assign)) and is_known and statement.var in self._variables):
            self._mark_unknown(statement, checked)
            return []
        copy = walk.map_expressions(replace(statement, var=self._variables[statement.var]), self._renamed)
        self._originals[copy] = statement
        return [copy]

    def _branches(self, statement: ir.If, checked: CheckedVectors, is_bounded: bool, is_last: bool) -> ir.Stmt:
        before, after, sides = self._unknown, set(self._unknown), []
        for block, is_side_bounded in self.edges.blocks_of(statement, is_bounded):
            self._unknown = set(before)
            sides.append(self._block(block, set(checked), is_side_bounded, is_last))
            after |= self._unknown
        self._unknown = after
        return ir.If(self._renamed(statement.condition), sides[0], sides[1], statement.span)

    def _mark_unknown(self, skipped: ir.Stmt, checked: CheckedVectors) -> None:
        """Records that a statement is not copied, so that no later condition may use what it declares or changes."""
        for statement in walk.statements((skipped,)):
            self._passed.add(statement)
            self._unknown.update(declared_by(statement), changed_by(statement))
            if statement is not skipped:
                self.note_untested(evaluated_by(statement), checked)
            self._may_have_ended |= any(edge.vector not in checked for edge in self.edges.named_by(statement))
            if isinstance(statement, (ir.Fence, ir.Native)):
                # What other threads have written may be safe to read only after this.
                self._unknown.update(vector for vector, access in access_sets(self._kernel).items() if access.writes)
                self._unknown.update(self._kernel.shared)

    def _renamed(self, expr: ir.Expr) -> ir.Expr:
        def rename(part: ir.Expr) -> ir.Expr:
            if isinstance(part, ir.Read) and part.var in self._variables:
                return build.read(self._variables[part.var], part.span)
            return part

        return walk.rewrite(expr, rename)
