"""Fuses multiplications with additions, for a target whose compilers are told not to do that by themselves.

    a * b - c      =>      fma a b (-c)

GLSL's `precise` does not reach an `fma`, so a driver may rearrange one with another that feeds it. Where the pair would
give it something to gain by that (a factor in common, or constants to merge), the outer one is left unfused.
"""

from functools import cache as cached
from functools import partial
from typing import NamedTuple

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import FunctionCache, transform
from sarekc.registry import scalar_maths


def fuse_multiply_adds(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """Code under `--fp strict` is left as it is."""

    def change(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        has_work = owner.modes.fp is not FloatMode.STRICT and any(map(_as_fma, owner.inventory.of(ir.Binary)))
        return _Fuser().block(body) if has_work else body

    return transform(kernel, change, cache)


@cached
def fma_primitive(type_: Scalar) -> ir.Primitive:
    return ir.Primitive("fma", type_, {}, partial(scalar_maths.fma, type_), None, is_builtin=True, overload=type_)


class _Fma(NamedTuple):
    left: ir.Expr
    right: ir.Expr
    addend: ir.Expr


class _Fuser:
    def __init__(self) -> None:
        # The unfused value that each variable was last given in the text.
        self._latest: dict[ir.Var, ir.Expr] = {}

    def block(self, block: ir.Block) -> ir.Block:
        return tuple(map(self._statement, block))

    def _statement(self, old: ir.Stmt) -> ir.Stmt:
        new = walk.map_blocks(walk.map_expressions(old, self._expression), self.block)
        if isinstance(old, (ir.Let, ir.Assign)) and old.value is not None:
            self._latest[old.var] = old.value
        return new

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        if (outer := _as_fma(expr)) is None or self._invites_rearranging(outer):
            return walk.map_operands(expr, self._expression)
        return ir.Intrinsic(
            fma_primitive(build.scalar_type(expr)), tuple(map(self._expression, outer)), expr.type, expr.span
        )

    def _invites_rearranging(self, outer: _Fma) -> bool:
        factors = [_without_sign(outer.left), _without_sign(outer.right)]
        if (inner := self._source(outer.addend)) and (
            _without_sign(inner.left) in factors or _without_sign(inner.right) in factors
        ):
            return True
        for scale, scaled in (factors, reversed(factors)):
            if isinstance(scale, ir.Const) and (inner := self._source(scaled)) and isinstance(inner.addend, ir.Const):
                return True
        return False

    def _source(self, expr: ir.Expr) -> _Fma | None:
        expr = _without_sign(expr)
        return _as_fma(self._latest.get(expr.var, expr) if isinstance(expr, ir.Read) else expr)


def _without_sign(expr: ir.Expr) -> ir.Expr:
    while isinstance(expr, ir.Unary):
        expr = expr.operand
    return ir.Const(abs(expr.value), expr.type, expr.span) if isinstance(expr, ir.Const) else expr


def _as_fma(expr: ir.Expr) -> _Fma | None:
    if not isinstance(expr, ir.Binary) or expr.op not in (BinaryOp.ADD, BinaryOp.SUBTRACT) or not expr.type.is_float:
        return None
    left, right, is_sum = expr.left, expr.right, expr.op is BinaryOp.ADD
    if isinstance(right, ir.Binary) and right.op is BinaryOp.MULTIPLY:
        return _Fma(right.left if is_sum else build.unary(UnaryOp.NEGATE, right.left, expr.span), right.right, left)
    if isinstance(left, ir.Binary) and left.op is BinaryOp.MULTIPLY:
        return _Fma(left.left, left.right, right if is_sum else build.unary(UnaryOp.NEGATE, right, expr.span))
    return None
