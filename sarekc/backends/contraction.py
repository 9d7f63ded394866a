"""Chooses where GLSL gets an `fma`, since `precise` keeps its compilers from fusing by themselves.

`precise` does not reach an `fma`, so a driver may rearrange one with another that feeds it. Where the pair would give
it something to gain by that (a factor in common, or constants to merge), the outer one is left unfused.
"""

from typing import NamedTuple

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, UnaryOp


class Fma(NamedTuple):
    left: ir.Expr
    right: ir.Expr
    addend: ir.Expr


class Contraction:
    """`latest` has the value that each variable was last given in the text, which the printer keeps up to date."""

    def __init__(self) -> None:
        self.latest: dict[ir.Var, ir.Expr] = {}

    def fma_for(self, expr: ir.Binary) -> Fma | None:
        outer = _as_fma(expr)
        return None if outer is None or self._invites_rearranging(outer) else outer

    def _invites_rearranging(self, outer: Fma) -> bool:
        factors = [_without_sign(outer.left), _without_sign(outer.right)]
        if (inner := self._source(outer.addend)) and (
            _without_sign(inner.left) in factors or _without_sign(inner.right) in factors
        ):
            return True
        for scale, scaled in (factors, reversed(factors)):
            if isinstance(scale, ir.Const) and (inner := self._source(scaled)) and isinstance(inner.addend, ir.Const):
                return True
        return False

    def _source(self, expr: ir.Expr) -> Fma | None:
        expr = _without_sign(expr)
        return _as_fma(self.latest.get(expr.var, expr) if isinstance(expr, ir.Read) else expr)


def _without_sign(expr: ir.Expr) -> ir.Expr:
    while isinstance(expr, ir.Unary):
        expr = expr.operand
    return ir.Const(abs(expr.value), expr.type, expr.span) if isinstance(expr, ir.Const) else expr


def _as_fma(expr: ir.Expr) -> Fma | None:
    if not isinstance(expr, ir.Binary) or expr.op not in (BinaryOp.ADD, BinaryOp.SUBTRACT):
        return None
    left, right, is_sum = expr.left, expr.right, expr.op is BinaryOp.ADD
    if isinstance(right, ir.Binary) and right.op is BinaryOp.MULTIPLY:
        return Fma(right.left if is_sum else build.unary(UnaryOp.NEGATE, right.left, expr.span), right.right, left)
    if isinstance(left, ir.Binary) and left.op is BinaryOp.MULTIPLY:
        return Fma(left.left, left.right, right if is_sum else build.unary(UnaryOp.NEGATE, right, expr.span))
    return None
