"""Describes how a host reaches a step of a pipeline, and moves what it must test there out of the loops around it.

for i = 0 to n - 1 do                       the pipeline requires   0 > n - 1 || c || k > 0
  if not c then begin                       each round requires     c || i < k
    (* needs k > 0 and i < k *)     =>
  end
done
"""

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp


@frozen
class Gate:
    """A branch or a loop around a step. The host enters it if `condition` holds. Only a loop has a `counter`."""

    condition: ir.Expr
    counter: ir.Var | None = None


Path = tuple[Gate, ...]
"""The gates around a step, the outermost first."""


def loop_gate(counter: ir.Var, first: ir.Expr, last: ir.Expr, descending: bool, span: Span) -> Gate:
    return Gate(build.binary(BinaryOp.GREATER_EQUAL if descending else BinaryOp.LESS_EQUAL, first, last, span), counter)


def innermost_counter(path: Path) -> ir.Var | None:
    return next((gate.counter for gate in reversed(path) if gate.counter is not None), None)


def hoisted(formula: ir.Expr, path: Path) -> tuple[ir.Var | None, list[ir.Expr]]:
    """Returns the outermost place where the host knows a formula's value, and whether it will reach the formula.

    The place is the counter of a loop, or None for the pipeline. With it come the conditions on the way from there.
    """
    read, conditions = set(walk.reads([formula])), list[ir.Expr]()
    for gate in reversed(path):
        if gate.counter is not None and gate.counter in read:
            return gate.counter, conditions[::-1]
        conditions.append(gate.condition)
        read.update(walk.reads([gate.condition]))
    return None, conditions[::-1]


def if_reached(conditions: list[ir.Expr], size: ir.Expr) -> ir.Expr:
    """A size where all the conditions hold, and 0 elsewhere."""
    return build.select(build.all_of(conditions, size.span), size, build.int32(0, size.span), size.span)
