"""Finds out, before a source statement starts, whether a branch of it would go past the end of a vector or an axis.

It copies the statement's conditions, and only what they need. `out.(Atomic.add count 0 1) <- (if n > 0 then (let x =
a.(i) in x * x) else 0)` gets the first three lines here:

    if (n > 0)
      if (i >= Length(a))
        return
    let old = Atomic(add, count, 0, [1])
    ...

A condition cannot be copied if it needs the result of an effect or of a loop, or anything else that the statement
changes first. Nor can one that may fault, once an access or a `return_unit` has been passed over that might have ended
the thread before it. Each side of such a condition is a *late branch*: it counts as a statement of its own, and gets
its own look-ahead when it starts.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from sarekc.analysis.access import access_sets, changed_by, declared_by
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.guards.edges import Edge, EdgeAccesses
from sarekc.passes.guards.past_end import Checked, PastEndConditions, evaluated_by, exit_if, is_checked, loads_in
from sarekc.passes.guards.placement import LookAheadRange, Placement
from sarekc.passes.simplify.dead_code import remove_dead_code


class _Skipped(NamedTuple):
    """What a statement that is not copied may do, its blocks included, as far as the guards after it are concerned."""

    changes: set[ir.Symbol]
    edges: set[Edge]
    orders_memory: bool
    returns: bool
    has_unsafe_operand: bool


class SkippedStatements:
    """Summarises the statements that the look-aheads of one source statement pass over.

    Each late branch passes over the late branches inside it again, so the summaries are kept.
    """

    def __init__(self, edges: EdgeAccesses, covered: LookAheadRange) -> None:
        self.covered = covered
        self._edges = edges
        self._found: dict[ir.Stmt, _Skipped] = {}

    def of(self, statement: ir.Stmt) -> _Skipped:
        if statement not in self._found:
            inner = [each for block in walk.blocks(statement) for each in block]
            parts = [self.of(each) for each in inner]
            loads = (load for each in inner for expr in evaluated_by(each) for load, _ in loads_in(expr))
            edges = {edge for node in (*loads, statement) for edge in self._edges.of(node)}
            changes = set(changed_by(statement)).union(*[part.changes for part in parts])
            self._found[statement] = _Skipped(
                changes.difference(*map(declared_by, inner)),
                edges.union(*[part.edges for part in parts]),
                isinstance(statement, (ir.Fence, ir.Native)) or any(part.orders_memory for part in parts),
                isinstance(statement, ir.Return) or any(part.returns for part in parts),
                statement in self.covered.unsafe_operands or any(part.has_unsafe_operand for part in parts),
            )
        return self._found[statement]


class LookAhead(PastEndConditions):
    """Builds the guards that look ahead into the branches of one source statement.

    `tested` has the `PlacedAccess.key` of each edge that those guards cover. `late_branches` has the part of each
    late branch that is still to be examined.
    """

    def __init__(
        self, kernel: ir.Kernel, edges: EdgeAccesses, placement: Placement, skipped: SkippedStatements
    ) -> None:
        super().__init__(edges)
        self.tested: set[tuple[int, Edge]] = set()
        self.late_branches: list[ir.Block] = []
        self._kernel = kernel
        self._placement = placement
        self._skipped = skipped
        self._covered = skipped.covered
        self._skips_an_unsafe_operand = False
        self._unknown: set[ir.Symbol] = set()
        self._may_have_ended = False
        self._variables: dict[ir.Var, ir.Var] = {}
        self._originals: dict[ir.Stmt, ir.Stmt] = {}

    def guards(self, statements: ir.Block, checked: Checked) -> ir.Block:
        """Returns the guards, or none if they would have to evaluate every unsafe operand anyway.

        In that case the ordinary guards inside the branches do just as well, unless NaNs are trapped: only a copy is
        exempt from that.
        """
        copy = remove_dead_code(self._block(statements, set(checked)))
        needed = {self._originals.get(statement) for statement in walk.statements(copy)}
        left_out = self._covered.unsafe_operands.intersection(self._originals.values()) - needed
        return copy if self._skips_an_unsafe_operand or left_out or self._placement.traps_nan else ()

    def should_test(self, load: ir.Load, edge: Edge) -> bool:
        if self._can_guard(load, edge):
            self.tested.add((id(load), edge))
            return True
        self._may_have_ended = True
        return False

    def _can_guard(self, node: ir.Load | ir.Stmt, edge: Edge) -> bool:
        return self._is_own(node) and self.can_test(edge.extent)

    def note_untested(self, exprs: Iterable[ir.Expr], checked: Checked) -> None:
        edges = (edge for expr in exprs for load, _ in loads_in(expr) for edge in self.edges.of(load))
        self._may_have_ended |= not all(is_checked(edge, checked) for edge in edges)

    def can_test(self, condition: ir.Expr) -> bool:
        if self._may_have_ended and self._placement.speculation.is_unsafe_expression(condition):
            return False
        for part in walk.subexpressions(condition):
            if isinstance(part, ir.Read) and part.var in self._unknown:
                return False
            if isinstance(part, ir.Load):
                is_untested = not all(self._can_guard(part, edge) for edge in self.edges.of(part))
                if is_untested or part.memory in self._unknown:
                    return False
        return True

    def _is_own(self, node: ir.Load | ir.Stmt) -> bool:
        origin = self._kernel.origins.of(node)
        return origin is not None and origin.whole is self._covered.whole

    def _block(self, block: ir.Block, checked: Checked) -> ir.Block:
        copies: list[ir.Stmt] = []
        for statement in block:
            if not self.edges.is_all_bounded:
                copies += self._guard(statement, checked)
            copies += self._copy(statement, checked)
        return tuple(copies)

    def _guard(self, statement: ir.Stmt, checked: Checked) -> list[ir.Stmt]:
        own = [access for access in self._placement.certain.get(statement, ()) if self._is_own(access.node)]
        certain = [access for access in own if self.can_test(access.edge.extent)]
        self._may_have_ended |= len(certain) < len(own)
        self.tested.update(access.key for access in certain)
        past_end = self.of_edges([access.edge for access in certain], checked, statement.span)
        past_end += self.of_expressions(evaluated_by(statement), checked)
        return exit_if(list(map(self._renamed, past_end)), statement.span)

    def _copy(self, statement: ir.Stmt, checked: Checked) -> list[ir.Stmt]:
        is_known = all(map(self.can_test, walk.expressions(statement)))
        if isinstance(statement, ir.If):
            if is_known:
                self._skips_an_unsafe_operand |= statement in self._covered.unsafe_operands
                return [self._branches(statement, checked)]
            self.late_branches += filter(None, map(self._covered.within, walk.blocks(statement)))
        if isinstance(statement, ir.Let) and is_known:
            self._variables[statement.var] = replace(statement.var)
        if not (isinstance(statement, (ir.Let, ir.Assign)) and is_known and statement.var in self._variables):
            self._mark_unknown(statement, checked)
            return []
        copy = walk.map_expressions(replace(statement, var=self._variables[statement.var]), self._renamed)
        self._originals[copy] = statement
        return [copy]

    def _branches(self, statement: ir.If, checked: Checked) -> ir.Stmt:
        """Neither side sees what the other does, and the statements after them see both."""
        unknown_before, ended_before = self._unknown, self._may_have_ended
        unknown_after, ended_after, sides = set(unknown_before), ended_before, []
        for block in self.edges.branches(statement):
            self._unknown, self._may_have_ended = set(unknown_before), ended_before
            sides.append(self._block(block, set(checked)))
            unknown_after |= self._unknown
            ended_after |= self._may_have_ended
        self._unknown, self._may_have_ended = unknown_after, ended_after
        return ir.If(self._renamed(statement.condition), sides[0], sides[1], statement.span)

    def _mark_unknown(self, statement: ir.Stmt, checked: Checked) -> None:
        """Records that a statement is not copied, so that no later condition may use what it declares or changes."""
        skipped = self._skipped.of(statement)
        self._unknown.update(declared_by(statement), skipped.changes)
        self._may_have_ended |= skipped.returns or not all(is_checked(edge, checked) for edge in skipped.edges)
        self._skips_an_unsafe_operand |= skipped.has_unsafe_operand
        if skipped.orders_memory:
            # What other threads have written may be safe to read only after this.
            self._unknown.update(vector for vector, access in access_sets(self._kernel).items() if access.writes)
            self._unknown.update(self._kernel.shared)

    def _renamed(self, expr: ir.Expr) -> ir.Expr:
        def rename(part: ir.Expr) -> ir.Expr:
            if isinstance(part, ir.Read) and part.var in self._variables:
                return build.read(self._variables[part.var], part.span)
            return part

        return walk.rewrite(expr, rename)
