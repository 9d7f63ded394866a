"""Measures and checks the formulas that a host computes.

A formula has no variables, so each use of a name is the same node again, and as a tree it may be far larger than the
work that built it. So nodes are remembered by identity, and each is visited once.
"""

import math
from collections.abc import Hashable

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.host_language import GRID_PLACES, as_host_expr

# A larger value than a formula may be is harmless unless it is used. Folding may still traverse it, so it has a bound.
_MOST_UNUSED_PARTS = 1 << 20


def exactly(formula: ir.Expr) -> Hashable:
    """A key for a formula. The formula itself is none, since constants are equal if they differ in the sign of zero."""
    constants = (part for part in walk.subexpressions(formula) if isinstance(part, ir.Const))
    return (formula, *(math.copysign(1, constant.value) for constant in constants))


class Formulas:
    def __init__(self) -> None:
        # Each table holds its nodes, so that their ids are not reused.
        self._sizes: dict[int, tuple[ir.Expr, int]] = {}
        self._computable: dict[tuple[int, bool], ir.Expr] = {}

    def parts(self, expr: ir.Expr, span: Span, is_used: bool = True) -> int:
        """Counts and limits the nodes of a formula, as a tree."""
        parts = self._size(expr)
        if parts > (limits.MAX_HOST_EXPRESSION_NODES if is_used else _MOST_UNUSED_PARTS):
            message = f"written out for the host, this has more than {limits.MAX_HOST_EXPRESSION_NODES:,} parts"
            raise error("limit", message, span, "compute it in a kernel, or take its value as a parameter")
        return parts

    def _size(self, expr: ir.Expr) -> int:
        if id(expr) not in self._sizes:
            self._sizes[id(expr)] = expr, 1 + sum([self._size(operand) for operand in walk.operands(expr)])
        return self._sizes[id(expr)][1]

    def obstacle(self, expr: ir.Expr, has_block: bool) -> ir.Expr | None:
        """The first part that a host cannot compute, if there is one."""
        if (id(expr), has_block) in self._computable:
            return None
        places = GRID_PLACES if has_block else ()
        if as_host_expr(expr) is None or (isinstance(expr, ir.Position) and expr.place not in places):
            return expr
        for operand in walk.operands(expr):
            if (part := self.obstacle(operand, has_block)) is not None:
                return part
        self._computable[id(expr), has_block] = expr
        return None
