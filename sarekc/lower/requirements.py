"""Collects the `[@@requires]` conditions of a kernel or a pipeline, as formulas over its parameters.

A pipeline also gets the conditions of its launches. Those name no temporary, so that a launcher can test them before
anything else, and fusion need not touch them:

    let t = Vector.create Float32 (n / 2) in
    pairs t                                     =>      (n / 2) mod 2 = 0
    (* requires Vector.length v mod 2 = 0 *)
"""

import math
from collections.abc import Hashable, Sequence
from itertools import islice

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import Note, error
from sarekc.diagnostics.span import Span
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp
from sarekc.lower import budget
from sarekc.lower.context import Context, KernelState
from sarekc.lower.expressions import host_parts
from sarekc.lower.values import Bundle, Frame, Value
from sarekc.typecheck import typed


class Requirements:
    """The conditions so far, without repeats and without those that always hold."""

    def __init__(self, cx: Context) -> None:
        self._cx = cx
        self._found: dict[Hashable, ir.Requirement] = {}
        self._lengths: dict[ir.Memory, ir.Expr] = {}

    def in_order(self) -> tuple[ir.Requirement, ...]:
        return tuple(self._found.values())

    def add_own(self, condition: ir.Expr, span: Span, owner: str) -> None:
        if _is_false(condition):
            raise error("requirement", f"this never holds, so every call of `{owner}` would be refused", span)
        self._add(condition, span)

    def add_launch(self, node: typed.Kernel, kernel: ir.Kernel, arguments: Sequence[Value], span: Span) -> None:
        """Lowers the kernel's conditions again with the launch's arguments, so that constants among them are folded."""
        cx, frame = self._cx, Frame(None, {})
        for temporary, length in islice(cx.temporaries.items(), len(self._lengths), None):
            self._lengths[temporary] = cx.expr(self._written_out(length, span), span)
        for parameter, argument in zip(node.parameters, arguments, strict=True):
            frame.values[parameter] = self._written_out(argument, span)
        outer = cx.kernel
        cx.kernel, cx.length_formulas = KernelState(kernel.default_block, kernel.warp), self._lengths
        try:
            for requirement in node.requires:
                condition = cx.expr(cx.value(requirement.condition, frame), requirement.span)
                self._check_launch(condition, node.name, span, Note("the condition is here", requirement.span))
                if self._add(condition, requirement.span):
                    cx.budget.charge(budget.HOST_PART * host_parts(condition, span), span)
        finally:
            cx.kernel, cx.length_formulas = outer, {}

    def _check_launch(self, condition: ir.Expr, kernel: str, span: Span, note: Note) -> None:
        if _is_false(condition):
            raise error("requirement", f"this launch never meets a condition of `{kernel}`", span, None, [note])
        for part in walk.subexpressions(condition):
            if isinstance(part, ir.Position):
                message = f"a pipeline does not know `warp_size`, which a condition of `{kernel}` reads"
                raise error("not-on-host", message, span, "give the kernel a `[@@warp n]` attribute", [note])
            if isinstance(part, ir.Length) and part.memory in self._lengths:
                most = limits.MAX_HOST_EXPRESSION_NODES
                message = f"written out for this launch, a condition of `{kernel}` has more than {most:,} parts"
                raise error("limit", message, span, f"give `{part.memory.name}` a simpler length", [note])

    def _written_out(self, value: Value, span: Span) -> Value:
        """Replaces the length of each temporary by its formula, unless the result would be too large."""
        if isinstance(value, Bundle):
            return Bundle(tuple([self._written_out(member, span) for member in value.members]))
        if not isinstance(value, ir.Expr):
            return value
        whole = walk.rewrite(value, self._formula_of)
        parts = walk.nodes_in(whole, limits.MAX_HOST_EXPRESSION_NODES)
        self._cx.budget.charge(parts // 4, span)
        return whole if parts <= limits.MAX_HOST_EXPRESSION_NODES else value

    def _formula_of(self, expr: ir.Expr) -> ir.Expr:
        return self._lengths.get(expr.memory, expr) if isinstance(expr, ir.Length) else expr

    def _add(self, condition: ir.Expr, span: Span) -> bool:
        """Returns whether the condition is new."""
        # Constants are equal even if they differ in the sign of a zero.
        constants = (part for part in walk.subexpressions(condition) if isinstance(part, ir.Const))
        key = (condition, *(math.copysign(1, constant.value) for constant in constants))
        if key in self._found or (isinstance(condition, ir.Const) and condition.value):
            return False
        self._found[key] = ir.Requirement(condition, span)
        return True


def _is_false(condition: ir.Expr) -> bool:
    """`a && false` is not folded, since `a` may divide by zero. That would refuse the call too."""
    return any(isinstance(part, ir.Const) and not part.value for part in walk.chained(BinaryOp.AND, condition))
