"""Makes expressions with the right types, folding what is constant. Nothing that is dropped could have faulted."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeGuard

from sarekc.diagnostics.span import Span
from sarekc.ir import arithmetic
from sarekc.ir import nodes as ir
from sarekc.ir.operators import COMPARISONS, DIVISIONS, SHIFTS, SHORT_CIRCUITS, BinaryOp, Place, Quantity, UnaryOp
from sarekc.ir.types import Record, Scalar, ShortVector, Type, Variant

_OPPOSITES = {
    BinaryOp.EQUAL: BinaryOp.NOT_EQUAL,
    BinaryOp.NOT_EQUAL: BinaryOp.EQUAL,
    BinaryOp.LESS: BinaryOp.GREATER_EQUAL,
    BinaryOp.GREATER_EQUAL: BinaryOp.LESS,
    BinaryOp.GREATER: BinaryOp.LESS_EQUAL,
    BinaryOp.LESS_EQUAL: BinaryOp.GREATER,
}
_RIGHT_IDENTITIES = {
    **dict.fromkeys([BinaryOp.ADD, BinaryOp.SUBTRACT, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, *SHIFTS], 0),
    BinaryOp.MULTIPLY: 1,
    BinaryOp.DIVIDE: 1,
}
_SIGNS = {BinaryOp.ADD: 1, BinaryOp.SUBTRACT: -1}
_LEFT_IDENTITIES = {BinaryOp.ADD: 0, BinaryOp.BIT_OR: 0, BinaryOp.BIT_XOR: 0, BinaryOp.MULTIPLY: 1}


def int32(value: int, span: Span) -> ir.Const:
    return ir.Const(value, Scalar.INT32, span)


def boolean(value: bool, span: Span) -> ir.Const:
    return ir.Const(value, Scalar.BOOL, span)


def zero(type_: Type, span: Span) -> ir.Expr:
    if isinstance(type_, Scalar):
        return ir.Const(arithmetic.from_bits(0, type_), type_, span)
    return ir.Zero(type_, span)


def zero_by_members(type_: Record | Variant, span: Span) -> ir.Expr:
    """What `Zero` stands for, as a construction from the zeros of the parts."""
    if isinstance(type_, Record):
        return ir.MakeRecord(tuple([zero(member.type, span) for member in type_.members]), type_, span)
    first = type_.cases[0].payload
    return ir.MakeVariant(0, None if first is None else zero(first, span), type_, span)


def read(var: ir.Var, span: Span) -> ir.Read:
    return ir.Read(var, var.type, span)


def load(memory: ir.Memory, index: ir.Expr, span: Span) -> ir.Load:
    return ir.Load(memory, index, memory.element, span)


def length(memory: ir.Memory, span: Span) -> ir.Expr:
    return ir.Length(memory, Scalar.INT32, span) if memory.length is None else int32(memory.length, span)


def measure(memory: ir.Memory, quantity: Quantity, axis: int, span: Span) -> ir.Measure:
    return ir.Measure(memory, quantity, axis, Scalar.INT32, span)


def dimension(memory: ir.Memory, axis: int, span: Span) -> ir.Expr:
    return length(memory, span) if memory.rank == 1 else measure(memory, Quantity.DIMENSION, axis, span)


def stride(memory: ir.Memory, axis: int, span: Span) -> ir.Expr:
    return int32(1, span) if axis == memory.rank - 1 else measure(memory, Quantity.STRIDE, axis, span)


def address(memory: ir.Memory, indices: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """The index of an access, from one along each axis of the memory."""
    return indices[0] if memory.rank == 1 else ir.Address(memory, tuple(indices), Scalar.INT64, span)


def position(place: Place, axis: int, span: Span) -> ir.Position:
    return ir.Position(place, axis, Scalar.INT32, span)


def scalar_type(expr: ir.Expr) -> Scalar:
    assert isinstance(expr.type, Scalar), f"{expr.type} is not a scalar"
    return expr.type


def unary(op: UnaryOp, operand: ir.Expr, span: Span) -> ir.Expr:
    type_ = scalar_type(operand)
    if isinstance(operand, ir.Const):
        return ir.Const(arithmetic.unary(op, operand.value, type_), type_, span, operand.origin)
    return ir.Unary(op, operand, type_, span)


def negation(condition: ir.Expr) -> ir.Expr:
    """Logical not. Only integer comparisons are turned round, since both ways are false for a NaN."""
    if isinstance(condition, ir.Unary) and condition.op is UnaryOp.NOT:
        return condition.operand
    if isinstance(condition, ir.Binary) and condition.op in _OPPOSITES and not scalar_type(condition.left).is_float:
        return binary(_OPPOSITES[condition.op], condition.left, condition.right, condition.span)
    return unary(UnaryOp.NOT, condition, condition.span)


def break_unless(condition: ir.Expr, span: Span) -> ir.Stmt:
    """The test of a `While`, for when it has to stand inside the body."""
    return ir.If(negation(condition), (ir.Break(span),), (), span)


def _equals(expr: ir.Expr, value: int | None) -> TypeGuard[ir.Const]:
    return isinstance(expr, ir.Const) and expr.value == value


def binary(op: BinaryOp, left: ir.Expr, right: ir.Expr, span: Span, plain: bool = False) -> ir.Expr:
    """A constant integer division by zero is left for the caller to report."""
    type_ = scalar_type(left)
    result = Scalar.BOOL if op in COMPARISONS else type_
    if op in SHORT_CIRCUITS:
        neutral = op is BinaryOp.AND
        if isinstance(left, ir.Const):
            return right if left.value == neutral else left
        if _equals(right, neutral):
            return left
    elif isinstance(left, ir.Const) and isinstance(right, ir.Const):
        if type_.is_float or right.value != 0 or op not in DIVISIONS:
            value = arithmetic.binary(op, left.value, right.value, type_)
            origin = None if value == value else _origin_of_nan(ir.Binary(op, left, right, result, span), (left, right))
            return ir.Const(value, result, span, origin)
    elif type_.is_integer:
        if _equals(right, _RIGHT_IDENTITIES.get(op)):
            return left
        if _equals(left, _LEFT_IDENTITIES.get(op)):
            return right
        if op in _SIGNS and isinstance(right, ir.Const) and type_.is_signed:
            return _offset(left, _SIGNS[op] * int(right.value), span, plain)
    return ir.Binary(op, left, right, result, span, plain)


def _offset(base: ir.Expr, amount: int, span: Span, plain: bool) -> ir.Expr:
    """Writes `x + 16 - 1` as `x + 15`, and `x + -1` as `x - 1`. Neither can bring about an overflow."""
    type_ = scalar_type(base)
    if isinstance(base, ir.Binary) and base.op in _SIGNS and isinstance(base.right, ir.Const):
        total = _SIGNS[base.op] * int(base.right.value) + amount
        if abs(total) <= type_.highest:
            plain, amount, base = plain and base.plain, total, base.left
    if amount == 0:
        return base
    is_subtraction = amount > type_.highest or type_.lowest < amount < 0
    constant = ir.Const(-amount if is_subtraction else amount, type_, span)
    return ir.Binary(BinaryOp.SUBTRACT if is_subtraction else BinaryOp.ADD, base, constant, type_, span, plain)


def _chain(op: BinaryOp, conditions: list[ir.Expr], span: Span) -> ir.Expr:
    """A short chain leans left, as one would write it; a long one is balanced, to stay shallow."""
    if len(conditions) <= 1:
        return conditions[0] if conditions else boolean(op is BinaryOp.AND, span)
    cut = len(conditions) - 1 if len(conditions) <= 8 else len(conditions) // 2
    return binary(op, _chain(op, conditions[:cut], span), _chain(op, conditions[cut:], span), span)


def all_of(conditions: Iterable[ir.Expr], span: Span) -> ir.Expr:
    return _chain(BinaryOp.AND, list(conditions), span)


def any_of(conditions: Iterable[ir.Expr], span: Span) -> ir.Expr:
    return _chain(BinaryOp.OR, list(conditions), span)


def select(condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr, span: Span) -> ir.Expr:
    if isinstance(condition, ir.Const):
        return then if condition.value else otherwise
    if then.type is Scalar.BOOL:
        if _equals(otherwise, False):
            return binary(BinaryOp.AND, condition, then, span)
        if _equals(then, True):
            return binary(BinaryOp.OR, condition, otherwise, span)
    return ir.Select(condition, then, otherwise, then.type, span)


def ceil_div(dividend: ir.Expr, divisor: ir.Expr, span: Span) -> ir.Expr:
    """The quotient by a positive divisor, rounded up; 0 if the dividend is not positive. It has the dividend twice."""
    type_ = scalar_type(dividend)
    nothing, one = ir.Const(0, type_, span), ir.Const(1, type_, span)
    # The usual (a + b - 1) / b overflows for the largest dividends.
    last = binary(BinaryOp.DIVIDE, binary(BinaryOp.SUBTRACT, dividend, one, span), divisor, span)
    return select(
        binary(BinaryOp.GREATER, dividend, nothing, span), binary(BinaryOp.ADD, last, one, span), nothing, span
    )


def convert(operand: ir.Expr, type_: Scalar, span: Span) -> ir.Expr:
    if operand.type is type_:
        return operand
    if isinstance(operand, ir.Const):
        return ir.Const(
            arithmetic.convert(operand.value, type_), type_, span, operand.origin if type_.is_float else None
        )
    return ir.Convert(operand, type_, span)


def bitcast(operand: ir.Expr, type_: Scalar, span: Span) -> ir.Expr:
    if isinstance(operand, ir.Const):
        bits = arithmetic.to_bits(operand.value, operand.type)
        value = arithmetic.from_bits(bits, type_)
        # A Python float, or a target's literal, may lose a NaN's payload. The plain NaN has none.
        if value == value or bits == arithmetic.to_bits(math.nan, type_):
            return ir.Const(value, type_, span)
    return ir.Bitcast(operand, type_, span)


def field(record: ir.Expr, index: int, span: Span) -> ir.Expr:
    if isinstance(record, ir.MakeRecord) and (
        record.is_constant or all(isinstance(m, ir.Read) or ir.is_constant(m) for m in record.members)
    ):
        return record.members[index]
    assert isinstance(record.type, Record)
    return ir.Field(record, index, record.type.members[index].type, span)


def evaluated(primitive: ir.Primitive, arguments: Sequence[ir.Expr], span: Span) -> ir.Const | None:
    """The result of a primitive on constants, as the interpreter would compute it; None if it cannot be had here."""
    result, constants = primitive.result, [value.value for value in arguments if isinstance(value, ir.Const)]
    if primitive.evaluate is None or not isinstance(result, Scalar) or len(constants) < len(arguments):
        return None
    number = primitive.evaluate(*constants)
    assert number is not None
    value = bool(number) if result is Scalar.BOOL else arithmetic.convert(number, result)
    origin = None if value == value else _origin_of_nan(ir.Intrinsic(primitive, (*arguments,), result, span), arguments)
    return ir.Const(value, result, span, origin)


def _origin_of_nan(operation: ir.Expr, operands: Iterable[ir.Expr]) -> ir.Expr | None:
    nans = [each for each in operands if isinstance(each, ir.Const) and math.isnan(each.value)]
    return next((each.origin for each in nans if each.origin), None) if nans else operation


def may_make_nan(expr: ir.Expr) -> bool:
    """Whether the node itself could give a NaN from operands that are numbers. A conversion cannot."""
    if isinstance(expr, ir.Const):
        return expr.origin is not None
    return isinstance(expr, (ir.Binary, ir.Intrinsic)) and isinstance(expr.type, Scalar) and expr.type.is_float


def lane(vector: ir.Expr, index: ir.Expr, span: Span) -> ir.Expr:
    assert isinstance(vector.type, ShortVector)
    return ir.Lane(vector, index, vector.type.lane, span)


def has_tag(variant: ir.Expr, tag: int, span: Span) -> ir.Expr:
    if isinstance(variant, ir.MakeVariant) and ir.is_constant(variant):
        return boolean(variant.tag == tag, span)
    return ir.HasTag(variant, tag, Scalar.BOOL, span)


def payload(variant: ir.Expr, tag: int, span: Span) -> ir.Expr:
    if isinstance(variant, ir.MakeVariant) and variant.tag == tag and variant.payload is not None:
        return variant.payload
    assert isinstance(variant.type, Variant)
    type_ = variant.type.cases[tag].payload
    assert type_ is not None
    return ir.Payload(variant, tag, type_, span)
