"""A list of IR statements under construction, with a cached summary of their effects."""

from collections.abc import Sequence
from typing import NamedTuple

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import DIVISIONS


def may_fault(expr: ir.Expr) -> bool:
    return any(
        isinstance(part, (ir.Load, ir.Call, ir.Assume)) or (isinstance(part, ir.Binary) and part.op in DIVISIONS)
        for part in walk.subexpressions(expr)
    )


def _may_fault_to_define(statement: ir.Stmt) -> bool:
    return any(map(may_fault, walk.expressions(statement)))


class Summary(NamedTuple):
    """A summary of the effects of a block's first `length` statements.

    The other two fields are the positions just after the last statement that may change state, and just after the last
    that may fault, or 0 if there is none. Every statement except a `Let` counts as a change, and only a `Let` counts as
    a fault.
    """

    length: int = 0
    after_last_change: int = 0
    after_last_fault: int = 0


class Statements(list[ir.Stmt]):
    """A list of statements that maintains its `Summary` incrementally.

    Every operator asks about its operands' statements, so rescanning them would take quadratic time. Callers may append
    freely, but must insert and remove only through the methods below.
    """

    _summary = Summary()

    def summary(self) -> Summary:
        length, change, fault = self._summary
        for position, statement in enumerate(self[length:], length + 1):
            if not isinstance(statement, ir.Let):
                change = position
            elif _may_fault_to_define(statement):
                fault = position
        self._summary = Summary(len(self), change, fault)
        return self._summary

    def insert_definitions(self, position: int, definitions: Sequence[ir.Stmt]) -> None:
        """Inserts `Let`s. The summary stays valid for enclosing operators, whose marks are earlier or at the end."""
        length, change, fault = self.summary()
        self[position:position] = definitions
        if any(map(_may_fault_to_define, definitions)):
            fault = max(fault, position + 1)
        self._summary = Summary(length + len(definitions), change, fault)

    def take_over(self, other: "Statements") -> None:
        """Appends another block, and combines the two summaries without rescanning."""
        (length, change, fault), (more, later_change, later_fault) = self.summary(), other.summary()
        self.extend(other)
        change = length + later_change if later_change else change
        fault = length + later_fault if later_fault else fault
        self._summary = Summary(length + more, change, fault)

    def replace_all(self, statements: Sequence[ir.Stmt]) -> None:
        self[:] = statements
        self._summary = Summary()

    def go_back_to(self, earlier: Summary) -> None:
        del self[earlier.length :]
        self._summary = earlier
