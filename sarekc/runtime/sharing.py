"""Finds the parts that a pipeline's formulas share, so that its planner computes each of them once.

A loop that adds to a sum passes a longer formula to each launch. Written out as trees, they grow quadratically.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS

_Compute = Callable[[ir.Expr], ir.Var]
"""Adds the statement that computes a part, and returns the variable that then holds it."""


class SharedParts:
    def __init__(self, formulas: Iterable[ir.Expr], traps_nan: bool) -> None:
        self._traps_nan = traps_nan
        self._shared: dict[int, ir.Expr] = {}
        self._reads: dict[int, ir.Expr] = {}
        seen, pending = set(), list(formulas)
        while pending:
            part = pending.pop()
            if id(part) in seen:
                self._shared[id(part)] = part
            elif operands := walk.operands(part):
                seen.add(id(part))
                pending += operands

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forgets the parts that are computed meanwhile, since later code may run without them."""
        known = len(self._reads)
        yield
        while len(self._reads) > known:
            self._reads.popitem()

    def shortened(self, formula: ir.Expr, compute: _Compute) -> ir.Expr:
        """Replaces shared parts by variables. The formula must be evaluated next, and under no condition."""
        return self._visit(formula, True, compute)[0]

    def _visit(self, part: ir.Expr, is_reached: bool, compute: _Compute) -> tuple[ir.Expr, bool]:
        """Also says whether the result may fail. Such a part stays in its place, unless it is sure to be reached."""
        if id(part) in self._reads:
            return self._reads[id(part)], False
        failures: list[bool] = []

        def shorten(operand: ir.Expr) -> ir.Expr:
            is_conditional = bool(failures) and walk.short_circuits(part)
            result, may_fail = self._visit(operand, is_reached and not is_conditional, compute)
            failures.append(may_fail)
            return result

        short = walk.map_operands(part, shorten)
        may_fail = any(failures) or _may_fail(part) or (self._traps_nan and build.may_make_nan(part))
        if id(part) not in self._shared or (may_fail and not is_reached):
            return short, may_fail
        self._reads[id(part)] = build.read(compute(short), part.span)
        return self._reads[id(part)], False


def _may_fail(operation: ir.Expr) -> bool:
    if isinstance(operation, ir.Binary) and operation.op in DIVISIONS and operation.type.is_integer:
        return not (isinstance(operation.right, ir.Const) and operation.right.value)
    return isinstance(operation, (ir.Payload, ir.Intrinsic))
