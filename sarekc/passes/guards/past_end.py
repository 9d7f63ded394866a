"""Builds the conditions under which one IR statement would make an edge access past its end."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.passes.guards.edges import Edge, EdgeAccesses

Checked = set[tuple[int, ir.Expr]]
"""Pairs of an axis and an extent, such that the global id along that axis is less than it on every path to here."""


def checked_by(edges: Iterable[Edge]) -> Checked:
    """What is known from then on in a thread that has passed the guards of some edges."""
    return {(edge.axis, edge.extent) for edge in edges if edge.is_steady}


def is_checked(edge: Edge, checked: Checked) -> bool:
    """Whether the first element of the access is known to be in range."""
    return (edge.axis, edge.extent) in checked


def evaluated_by(statement: ir.Stmt) -> list[ir.Expr]:
    """The expressions that a statement always evaluates. A check evaluates its message's values only if it fails."""
    return [statement.condition] if isinstance(statement, ir.Check) else walk.expressions(statement)


def loads_in(expr: ir.Expr, is_certain: bool = True) -> Iterator[tuple[ir.Load, bool]]:
    """Yields each load in the order of evaluation, and whether it is evaluated on every path."""
    for operand in walk.operands(expr):
        yield from loads_in(operand, is_certain)
        is_certain = is_certain and not walk.short_circuits(expr)
    if isinstance(expr, ir.Load):
        yield expr, is_certain


def exit_if(past_end: list[ir.Expr], span: Span) -> list[ir.Stmt]:
    return [ir.If(build.any_of(past_end, span), (ir.Return(None, span),), (), span)] if past_end else []


class PastEndConditions(ABC):
    """Builds the conditions under which some accesses or expressions would go past the end of a vector.

    Each method returns conditions to be tried in order, and adds to `checked` the extents that the thread is sure to be
    inside if none of them holds. For `if c then a.(i) else b.(i)` the conditions are `c && i >= length a` and `not c &&
    i >= length b`.
    """

    def __init__(self, edges: EdgeAccesses) -> None:
        self.edges = edges

    @abstractmethod
    def should_test(self, load: ir.Load, edge: Edge) -> bool:
        """Whether to test this edge of a load. It is called only for the loads that the conditions can reach."""

    def can_test(self, condition: ir.Expr) -> bool:
        """Whether a guard may evaluate a condition, to find out which side of it will run."""
        return True

    def note_untested(self, exprs: Iterable[ir.Expr], checked: Checked) -> None:  # noqa: B027
        """Receives the expressions that get no tests, because `can_test` refused a condition around them."""

    def of_edges(self, edges: Iterable[Edge], checked: Checked, span: Span) -> list[ir.Expr]:
        found = []
        for edge in dict.fromkeys(edges):
            if edge.count > 1 or not is_checked(edge, checked):
                checked |= checked_by([edge])
                found.append(self.edges.past_end(edge, span))
        return found

    def of_expressions(self, exprs: Iterable[ir.Expr], checked: Checked) -> list[ir.Expr]:
        found: list[ir.Expr] = []
        for expr in exprs:
            self._collect(expr, checked, found)
        return found

    def _collect(self, expr: ir.Expr, checked: Checked, found: list[ir.Expr]) -> None:
        if isinstance(expr, ir.Select):
            self._collect(expr.condition, checked, found)
            sides = (set(checked), set(checked))
            for outcome, side, own in ((True, expr.then, sides[0]), (False, expr.otherwise, sides[1])):
                if any(loads_in(side)):
                    with self.edges.under(expr.condition, outcome):
                        if self._can_guard_beyond(expr.condition, [side], own):
                            found += _only_if(expr.condition, outcome, self.of_expressions([side], own))
            checked |= sides[0] & sides[1]
        elif isinstance(expr, ir.Binary) and walk.short_circuits(expr):
            first, *rest = walk.chained(expr.op, expr)
            self._collect(first, checked, found)
            found += self._along_chain(first, rest, expr.op is BinaryOp.AND, set(checked))
        else:
            for operand in walk.operands(expr):
                self._collect(operand, checked, found)
            if isinstance(expr, ir.Load):
                wanted = [edge for edge in self.edges.to_guard(expr) if self.should_test(expr, edge)]
                found += self.of_edges(wanted, checked, expr.span)

    def _can_guard_beyond(self, condition: ir.Expr, beyond: list[ir.Expr], checked: Checked) -> bool:
        if self.edges.is_all_bounded:
            return False
        if not (is_testable := self.can_test(condition)):
            self.note_untested(beyond, checked)
        return is_testable

    def _along_chain(self, first: ir.Expr, rest: list[ir.Expr], goes_on: bool, checked: Checked) -> list[ir.Expr]:
        steps = []
        with ExitStack() as conditions:
            for before, operand in zip([first, *rest], rest, strict=False):
                conditions.enter_context(self.edges.under(before, goes_on))
                if not self._can_guard_beyond(before, rest, checked):
                    break
                steps.append((before, self.of_expressions([operand], checked)))
        found: list[ir.Expr] = []
        for before, own in reversed(steps):
            found = _only_if(before, goes_on, own + found)
        return found


def _only_if(condition: ir.Expr, outcome: bool, past_end: list[ir.Expr]) -> list[ir.Expr]:
    if not past_end:
        return []
    test, span = condition if outcome else build.negation(condition), condition.span
    return [build.binary(BinaryOp.AND, test, build.any_of(past_end, span), span)]
