"""Lowers structural equality, which compares members and active payloads, and never padding.

A small type is compared inline. A large one gets a function, so that the code grows with the size of the type's
definition, not with the number of paths through it. Cases with the same payload type share one comparison:

    type t = A of big | B of big

    equal_t(left, right) =
      (left is A && right is A || left is B && right is B)
      && equal_big(if left is A then left.A else left.B, if right is A then right.A else right.B)
"""

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.lower.context import Context
from sarekc.lower.values import Bundle, Value

_MOST_PARTS_IN_LINE = 64


def equal(cx: Context, left: Value, right: Value, span: Span) -> ir.Expr:
    if isinstance(left, ir.Expr) and isinstance(left.type, Scalar):
        return _equal_scalars(left, cx.expr(right, span), span)
    left, right = cx.out.pin(left, "left"), cx.out.pin(right, "right")
    for side in (left, right):
        if isinstance(side, Bundle):
            pairs = [(cx.member(left, at, span), cx.member(right, at, span)) for at in range(len(side.members))]
            return build.all_of([equal(cx, *pair, span) for pair in pairs], span)
    return _equal_data(cx, cx.expr(left, span), cx.expr(right, span), span)


def _equal_scalars(left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    if (type_ := build.scalar_type(left)).is_storage:
        left, right = (build.convert(side, type_.widened, span) for side in (left, right))
    return build.binary(BinaryOp.EQUAL, left, right, span)


def _is_large(cx: Context, type_: Type) -> bool:
    return cx.types.parts(type_).in_all_cases > _MOST_PARTS_IN_LINE


def _equal_data(cx: Context, left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    cx.charge_parts(3, span)
    type_ = left.type
    if isinstance(type_, Scalar):
        return _equal_scalars(left, right, span)
    if not isinstance(type_, (Record, Variant)):
        raise error("not-data", f"values of type {type_} cannot be compared", span)
    # If one side is an explicit record or variant, much of an inline comparison folds away.
    is_written_out = any(isinstance(side, (ir.MakeRecord, ir.MakeVariant)) for side in (left, right))
    if cx.out.has_statements and _is_large(cx, type_) and not is_written_out:
        return ir.Call(_function(cx, type_, span), (left, right), Scalar.BOOL, span)
    return _equal_records(cx, left, right, span) if isinstance(type_, Record) else _equal_cases(cx, left, right, span)


def _equal_records(cx: Context, left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    assert isinstance(left.type, Record)
    fields = [(build.field(left, at, span), build.field(right, at, span)) for at in range(len(left.type.members))]
    return build.all_of([_equal_data(cx, *pair, span) for pair in fields], span)


def _equal_cases(cx: Context, left: ir.Expr, right: ir.Expr, span: Span) -> ir.Expr:
    assert isinstance(left.type, Variant)
    known = {side.tag for side in (left, right) if isinstance(side, ir.MakeVariant)}
    if len(known) > 1:
        return build.boolean(False, span)
    sharing: dict[Type | int, list[int]] = {}
    for tag in known or range(len(left.type.cases)):
        payload = left.type.cases[tag].payload
        sharing.setdefault(payload if payload is not None and _is_large(cx, payload) else tag, []).append(tag)
    cx.charge_parts(len(known or left.type.cases), span)
    cases = []
    for tags in sharing.values():
        both = (build.all_of([build.has_tag(side, tag, span) for side in (left, right)], span) for tag in tags)
        tests = [build.any_of(both, span)]
        if left.type.cases[tags[0]].payload is not None:
            tests.append(_equal_data(cx, _live_payload(left, tags, span), _live_payload(right, tags, span), span))
        cases.append(build.all_of(tests, span))
    return build.any_of(cases, span)


def _live_payload(variant: ir.Expr, tags: list[int], span: Span) -> ir.Expr:
    """Selects the payload of a variant whose tag is known to be one of `tags`."""
    if len(tags) == 1:
        return build.payload(variant, tags[0], span)
    first, rest = tags[: len(tags) // 2], tags[len(tags) // 2 :]
    is_first = build.any_of((build.has_tag(variant, tag, span) for tag in first), span)
    return build.select(is_first, _live_payload(variant, first, span), _live_payload(variant, rest, span), span)


def _function(cx: Context, type_: Record | Variant, span: Span) -> ir.Function:
    key = ("=", type_, cx.out.modes)
    if (function := cx.functions.get(key)) is None:
        parameters = (ir.Var("left", type_, span), ir.Var("right", type_, span))
        left, right = (build.read(parameter, span) for parameter in parameters)
        compare = _equal_records if isinstance(type_, Record) else _equal_cases
        body = (ir.Return(compare(cx, left, right, span), span),)
        function = ir.Function(f"equal_{type_.name}", parameters, Scalar.BOOL, body, cx.out.modes, span)
        cx.functions[key] = function
    return function
