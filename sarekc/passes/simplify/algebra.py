"""Rewrites one operation, whose operands are already simplified, as something simpler that has the same value.

    (c * 4) / 4    =>  c           x land 31   =>  x, if x is from 0 to 31
    x * 0          =>  0           x / 8       =>  x asr 3, if x is not negative
    max n 0        =>  n, if n is not negative

Floats get few rules, since the usual identities fail for NaN, infinity or -0.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

from sarekc.analysis.intervals import Interval
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, RIGHT_SHIFTS, SHIFTS, SHORT_CIRCUITS, BinaryOp, UnaryOp
from sarekc.ir.types import Scalar

_COMMUTATIVE = frozenset({BinaryOp.ADD, BinaryOp.MULTIPLY, BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR})
_REFLEXIVE = {BinaryOp.EQUAL, BinaryOp.LESS_EQUAL, BinaryOp.GREATER_EQUAL}
_IRREFLEXIVE = {BinaryOp.NOT_EQUAL, BinaryOp.LESS, BinaryOp.GREATER}


class Knowledge(Protocol):
    """What is known about the operands, at the place of the operation."""

    def range_of(self, expr: ir.Expr) -> Interval | None: ...

    def are_equal(self, left: ir.Expr, right: ir.Expr) -> bool: ...

    def definition(self, expr: ir.Expr) -> ir.Expr:
        """The arithmetic that a variable stands for, if it would give the same value here; or else `expr`."""


def simplified(expr: ir.Expr, known: Knowledge) -> ir.Expr:
    """The same object if no rule applies."""
    span = expr.span
    match expr:
        case ir.Binary():
            return _binary(expr, known)
        case ir.Load(memory=memory, index=ir.Const(value=index)) if 0 <= index < len(memory.contents):
            item = memory.contents[int(index)]
            return item if isinstance(item, ir.Const) else expr
        case ir.Select() if isinstance(expr.condition, ir.Const) or known.are_equal(expr.then, expr.otherwise):
            is_false = isinstance(expr.condition, ir.Const) and not expr.condition.value
            return expr.otherwise if is_false else expr.then
        case ir.Select(then=ir.Const(True, Scalar.BOOL)) | ir.Select(otherwise=ir.Const(False, Scalar.BOOL)):
            return build.select(expr.condition, expr.then, expr.otherwise, span)
        case ir.Unary(operand=ir.Const()):
            return build.unary(expr.op, expr.operand, span)
        case ir.Unary(op=UnaryOp.NOT) if not isinstance(opposite := build.negation(expr.operand), ir.Unary):
            return opposite
        case ir.Convert(operand=ir.Const()):
            return build.convert(expr.operand, expr.type, span)
        case ir.Convert(operand=ir.Convert() as inner) if _keeps_the_bits_of(inner, expr.type):
            return build.convert(inner.operand, expr.type, span)
        case ir.Bitcast(operand=ir.Const()) if isinstance(
            bits := build.bitcast(expr.operand, expr.type, span), ir.Const
        ):
            return bits
        case ir.Bitcast(operand=ir.Bitcast(operand=original)) if original.type is expr.type:
            return original
        case ir.Assume(operand=ir.Const() as constant):
            return constant
        case ir.Field(record=ir.MakeRecord(members=members)):
            return members[expr.index]
        case ir.Lane(vector=ir.MakeVector(lanes=lanes), index=ir.Const(value=index)):
            return lanes[int(index)]
        case ir.HasTag(variant=ir.MakeVariant(tag=tag)):
            return build.boolean(tag == expr.tag, span)
        case ir.Payload(variant=ir.MakeVariant(tag=tag, payload=payload)) if tag == expr.tag and payload is not None:
            return payload
        case ir.Intrinsic() if expr.primitive.is_builtin:
            return _built_in(expr, known)
    return expr


def _keeps_the_bits_of(conversion: ir.Convert, result: Scalar) -> bool:
    """Whether a conversion between integers drops no bit that a further one to `result` would keep."""
    source = build.scalar_type(conversion.operand)
    is_integral = source.is_integer and conversion.type.is_integer and result.is_integer
    return is_integral and conversion.type.bits >= result.bits


def _binary(expr: ir.Binary, known: Knowledge) -> ir.Expr:
    op, left, right, span = expr.op, expr.left, expr.right, expr.span
    if isinstance(left, ir.Const) or isinstance(right, ir.Const):
        folded = build.binary(op, left, right, span, expr.plain)
        if not (isinstance(folded, ir.Binary) and folded.left is left and folded.op is op):
            return folded
        if op in SHORT_CIRCUITS:
            return right
        return _with_constant(expr, known) if build.scalar_type(left).is_integer else _without_zero_divisor(expr)
    if op in _COMMUTATIVE and expr.type.is_integer and isinstance(left, ir.Select) and _swaps(left, right, known):
        return replace(expr, left=left.then, right=left.otherwise)
    if build.scalar_type(left).is_float or not known.are_equal(left, right):
        return expr
    if op in _REFLEXIVE or op in _IRREFLEXIVE:
        return build.boolean(op in _REFLEXIVE, span)
    if op is BinaryOp.SUBTRACT or op is BinaryOp.BIT_XOR:
        return build.zero(expr.type, span)
    return left if op is BinaryOp.BIT_AND or op is BinaryOp.BIT_OR else expr


def _swaps(choice: ir.Select, other: ir.Expr, known: Knowledge) -> bool:
    """Whether the two are `c ? a : b` and `c ? b : a`, which is how a reduction orders its operands.

    Floats keep the choice. Without it each lane could fuse its own product into the sum, and the lanes would disagree.
    """
    if not isinstance(other, ir.Select):
        return False
    pairs = ((choice.condition, other.condition), (choice.then, other.otherwise), (choice.otherwise, other.then))
    return all(known.are_equal(*pair) for pair in pairs)


def _without_zero_divisor(expr: ir.Binary) -> ir.Expr:
    """`x / 0.0` is exactly `x * infinity`. NVRTC warns of the first, and lavapipe 22.3 gives 0 for it."""
    if expr.op is BinaryOp.DIVIDE and isinstance(zero := expr.right, ir.Const) and zero.value == 0:
        return replace(expr, op=BinaryOp.MULTIPLY, right=replace(zero, value=math.copysign(math.inf, zero.value)))
    return expr


def _with_constant(expr: ir.Binary, known: Knowledge) -> ir.Expr:
    """For an operation on integers, one of which is a constant."""
    op, left, right = expr.op, expr.left, expr.right
    if isinstance(left, ir.Const) and (op is BinaryOp.MULTIPLY or op is BinaryOp.BIT_AND):
        left, right = right, left
    if not isinstance(right, ir.Const):
        return left if op in SHIFTS and isinstance(left, ir.Const) and left.value == 0 else expr
    constant = int(right.value)
    if op is BinaryOp.MULTIPLY:
        return _product(expr, left, constant)
    if op is BinaryOp.BIT_AND:
        return _mask(expr, left, constant, known)
    if op in RIGHT_SHIFTS:
        return _shift(expr, constant % expr.type.bits, known)
    if op in DIVISIONS and constant > 0:
        return _division(expr, constant, known)
    return expr


def _constant(value: int, like: ir.Binary) -> ir.Const:
    return ir.Const(arithmetic.wrap(value, like.type), like.type, like.span)


def _scaled(expr: ir.Expr) -> tuple[ir.Expr, int] | None:
    """The two factors of a product with a constant."""
    match expr:
        case ir.Binary(BinaryOp.MULTIPLY, other, ir.Const(factor)) | ir.Binary(
            BinaryOp.MULTIPLY, ir.Const(factor), other
        ):
            return other, int(factor)
    return None


def _product(expr: ir.Binary, other: ir.Expr, factor: int) -> ir.Expr:
    if factor == 0:
        return _constant(0, expr)
    if isinstance(other, ir.Binary) and (inner := _scaled(other)):
        total = _constant(inner[1] * factor, expr)
        is_plain = expr.plain and other.plain and total.value == inner[1] * factor
        return build.binary(BinaryOp.MULTIPLY, inner[0], total, expr.span, is_plain)
    return expr


def _mask(expr: ir.Binary, other: ir.Expr, mask: int, known: Knowledge) -> ir.Expr:
    bits = arithmetic.to_bits(mask, expr.type)
    if bits == 0 or ((product := _scaled(known.definition(other))) and product[1] % (1 << bits.bit_length()) == 0):
        return _constant(0, expr)
    found = known.range_of(other)
    is_within = found is not None and found.low >= 0 and found.high <= bits and bits & (bits + 1) == 0
    return other if is_within or bits.bit_count() == expr.type.bits else expr


def _exact_quotient(expr: ir.Binary, divisor: int, known: Knowledge) -> ir.Expr | None:
    """`(x * 8) / 4` is `x * 2`, provided that the product did not wrap."""
    dividend = known.definition(expr.left)
    is_plain = isinstance(dividend, ir.Binary) and dividend.plain and expr.type.is_signed
    if is_plain and (product := _scaled(dividend)) and product[1] % divisor == 0:
        return build.binary(BinaryOp.MULTIPLY, product[0], _constant(product[1] // divisor, expr), expr.span, True)
    return None


def _shift(expr: ir.Binary, count: int, known: Knowledge) -> ir.Expr:
    is_floor = expr.op is BinaryOp.SHIFT_RIGHT_ARITHMETIC
    return (_exact_quotient(expr, 1 << count, known) if is_floor else None) or expr


def _division(expr: ir.Binary, divisor: int, known: Knowledge) -> ir.Expr:
    """A target's compiler may not see that a signed dividend is never negative, so the shift is made here."""
    is_quotient, found = expr.op is BinaryOp.DIVIDE, known.range_of(expr.left)
    if (quotient := _exact_quotient(expr, divisor, known)) is not None:
        return quotient if is_quotient else _constant(0, expr)
    if not is_quotient and found is not None and found.low >= 0 and found.high < divisor:
        return expr.left
    if not (expr.plain and expr.type.is_signed and divisor.bit_count() == 1):
        return expr
    if not is_quotient:
        return build.binary(BinaryOp.BIT_AND, expr.left, _constant(divisor - 1, expr), expr.span)
    count = build.int32(divisor.bit_length() - 1, expr.span)
    return build.binary(BinaryOp.SHIFT_RIGHT_ARITHMETIC, expr.left, count, expr.span, plain=True)


@lru_cache(maxsize=16)
def _minimum(clamp: ir.Primitive) -> ir.Primitive:
    """The integer `min` of the same type."""
    return replace(clamp, name="min", evaluate=min)


def _built_in(call: ir.Intrinsic, known: Knowledge) -> ir.Expr:
    if (constant := build.evaluated(call.primitive, call.arguments, call.span)) is not None:
        return constant
    if call.primitive.name == "clamp":
        value, low, high = call.arguments
        if (found := known.range_of(value)) and (floor := known.range_of(low)) and found.low >= floor.high:
            return _built_in(replace(call, primitive=_minimum(call.primitive), arguments=(value, high)), known)
    if call.primitive.name not in ("min", "max"):
        return call
    first, second = call.arguments
    if (one := known.range_of(first)) is None or (other := known.range_of(second)) is None:
        return call
    if one.high > other.low and other.high > one.low:
        return call
    return first if (one.high <= other.low) == (call.primitive.name == "min") else second
