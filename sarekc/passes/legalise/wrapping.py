"""Makes the edge cases of integer operators explicit, for languages whose own operators leave them undefined.

    a * b + 1        =>  int32 (uint32 a * uint32 b + 1)       wrap_signed_arithmetic
    a lsr n          =>  int32 (uint32 a lsr n)                cast_shift_operands
    a lsl n          =>  a lsl (n land 31)                     mask_shift_counts
    a mod b, plain   =>  int32 (uint32 a mod uint32 b)         unsign_remainders
    a mod 8 = 0      =>  a land 7 = 0                          unsign_remainders

A tree of such operations is converted once at its leaves and once at its root.
"""

from dataclasses import replace

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, SHIFTS, BinaryOp, UnaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import FunctionCache, replace_expressions


def converted(value: ir.Expr, type_: Scalar) -> ir.Expr:
    """A conversion, unless it would only undo a change of sign."""
    return without_round_trip(build.convert(value, type_, value.span))


def without_round_trip(expr: ir.Expr) -> ir.Expr:
    if isinstance(expr, ir.Convert) and isinstance(inner := expr.operand, ir.Convert):
        is_change_of_sign = expr.type.is_integer and inner.type.is_integer and expr.type.bits == inner.type.bits
        return inner.operand if is_change_of_sign and inner.operand.type is expr.type else expr
    return expr


def _computed_in(type_: Scalar, expr: ir.Binary) -> ir.Expr:
    """The same operation on the same bits, in the type that has the other signedness."""
    is_shift = expr.op in SHIFTS
    left, right = converted(expr.left, type_), expr.right if is_shift else converted(expr.right, type_)
    return ir.Convert(ir.Binary(expr.op, left, right, type_, expr.span, is_shift and expr.plain), expr.type, expr.span)


def wrap_signed_arithmetic(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def rule(expr: ir.Binary | ir.Unary | ir.Convert) -> ir.Expr:
        if isinstance(expr, ir.Convert):
            return without_round_trip(expr)
        if not expr.type.is_signed:
            return expr
        if isinstance(expr, ir.Unary):
            if expr.op is not UnaryOp.NEGATE or expr.plain:
                return expr
            expr = ir.Binary(BinaryOp.SUBTRACT, build.zero(expr.type, expr.span), expr.operand, expr.type, expr.span)
        may_overflow = expr.op is BinaryOp.SHIFT_LEFT or (expr.op in RING and not expr.plain)
        return _computed_in(expr.type.unsigned, expr) if may_overflow else expr

    return replace_expressions(kernel, cache, (ir.Binary, ir.Unary, ir.Convert), rule)


def cast_shift_operands(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """`>>` shifts in the sign just when its operand is signed. Every count becomes 32 bits wide."""

    def rule(expr: ir.Binary | ir.Convert) -> ir.Expr:
        if isinstance(expr, ir.Convert):
            return without_round_trip(expr)
        if expr.op not in SHIFTS:
            return expr
        if (count := _narrow_count(expr)) is not expr.right:
            expr = replace(expr, right=count, plain=expr.plain or isinstance(count, ir.Const))
        if expr.op is BinaryOp.SHIFT_RIGHT_LOGICAL and expr.type.is_signed:
            return _computed_in(expr.type.unsigned, expr)
        if expr.op is BinaryOp.SHIFT_RIGHT_ARITHMETIC and not expr.type.is_signed:
            return _computed_in(expr.type.signed, expr)
        return expr

    return replace_expressions(kernel, cache, (ir.Binary, ir.Convert), rule)


def _narrow_count(shift: ir.Binary) -> ir.Expr:
    count = shift.right
    if isinstance(count, ir.Const):
        is_usual = count.type is Scalar.INT32 and 0 <= count.value < shift.type.bits
        return count if is_usual else build.int32(int(count.value) % shift.type.bits, count.span)
    return converted(count, Scalar.INT32) if build.scalar_type(count).bits == 64 else count


def mask_shift_counts(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def rule(expr: ir.Binary) -> ir.Expr:
        count = expr.right
        if expr.op not in SHIFTS or expr.plain or (isinstance(count, ir.Const) and 0 <= count.value < expr.type.bits):
            return expr
        mask = ir.Const(expr.type.bits - 1, build.scalar_type(count), expr.span)
        return replace(expr, right=build.binary(BinaryOp.BIT_AND, count, mask, expr.span), plain=True)

    return replace_expressions(kernel, cache, (ir.Binary,), rule)


def unsign_remainders(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """For a language whose signed remainder is slow or undefined. The printer calls a function for the rest."""

    def rule(expr: ir.Binary) -> ir.Expr:
        match expr:
            case ir.Binary(
                BinaryOp.EQUAL | BinaryOp.NOT_EQUAL,
                ir.Binary(BinaryOp.REMAINDER, number, ir.Const(divisor)),
                ir.Const(0),
            ) if divisor > 0 and int(divisor).bit_count() == 1:
                mask = ir.Const(int(divisor) - 1, build.scalar_type(number), expr.span)
                return replace(expr, left=build.binary(BinaryOp.BIT_AND, number, mask, expr.span))
        is_plain_remainder = expr.op is BinaryOp.REMAINDER and expr.plain and expr.type.is_signed
        return _computed_in(expr.type.unsigned, expr) if is_plain_remainder else expr

    return replace_expressions(kernel, cache, (ir.Binary,), rule)
