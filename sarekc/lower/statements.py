"""A block that is being built, which can say quickly what its later statements may do."""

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
    """What the first `length` statements may do. The other two are positions just after a statement, or 0 for none.

    Any statement but a `Let` counts as a change. Only a `Let` counts as a fault.
    """

    length: int = 0
    after_last_change: int = 0
    after_last_fault: int = 0


class Statements(list[ir.Stmt]):
    """Every operator asks about the statements of its operands, so looking at them each time would be quadratic.

    Anything may be appended, but only these methods may insert or remove.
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
        """The summary stays right for the operators around, whose marks are before the insertion or at the end."""
        length, change, fault = self.summary()
        self[position:position] = definitions
        if any(map(_may_fault_to_define, definitions)):
            fault = max(fault, position + 1)
        self._summary = Summary(length + len(definitions), change, fault)

    def take_over(self, other: "Statements") -> None:
        """Appends another block, without looking again at what it has looked at."""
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
