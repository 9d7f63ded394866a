"""Lowers `Array.blit`, and its aligned and asynchronous forms."""

from collections.abc import Callable
from functools import partial

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.target import BoundsMode
from sarekc.ir.types import Fragment, Scalar
from sarekc.lower import memory
from sarekc.lower.addressing import as_view, known_factor, moved
from sarekc.lower.branches import fork, settle
from sarekc.lower.context import Context
from sarekc.lower.values import UNIT, Outcome, Request, Site, Value, View, source_of


def blit(cx: Context, call: Request) -> Value:
    span = call.span

    def copy(start: ir.Expr, target: ir.Expr, count: ir.Expr) -> None:
        start, target = cx.out.pin_expr(start, "from"), cx.out.pin_expr(target, "to")
        count = cx.out.pin_expr(count, "count")
        is_natural = build.binary(BinaryOp.GREATER_EQUAL, count, build.int32(0, span), span)
        memory.check(cx, is_natural, "out-of-range", "cannot copy {} elements", (count,), span)
        _copy_elements(cx, call, start, target, count)

    return _with_int32_indices(cx, call, cx.expr(call.arguments[4], span), copy)


def _copy_elements(cx: Context, call: Request, start: ir.Expr, target: ir.Expr, count: ir.Expr) -> None:
    _check_apart(cx, call, start, target, count)

    def element(offset: ir.Expr) -> ir.Expr:
        return memory.load(cx, call.arguments[0], [build.binary(BinaryOp.ADD, start, offset, call.span)], call.span)

    _fill(cx, call, target, count, element)


def _check_apart(cx: Context, call: Request, start: ir.Expr, target: ir.Expr, count: ir.Expr) -> None:
    source, destination, span = call.arguments[0], call.arguments[2], call.span
    if source_of(source) is not source_of(destination):
        return
    *row, first = moved(cx, as_view(source, span), [(0, start)], span)
    *other_row, other = moved(cx, as_view(destination, span), [(0, target)], span)
    differences = [build.binary(BinaryOp.NOT_EQUAL, *pair, span) for pair in zip(row, other_row, strict=True)]
    gaps = (build.binary(BinaryOp.SUBTRACT, *ends, span) for ends in ((first, other), (other, first)))
    apart = build.any_of(
        [*differences, *(build.binary(BinaryOp.GREATER_EQUAL, gap, count, span) for gap in gaps)], span
    )
    memory.check(cx, apart, "overlap", "the {} elements at {} overlap those at {}", (count, first, other), span)


def blit_aligned(cx: Context, call: Request, is_async: bool = False) -> Value:
    span = call.span
    count = cx.constant(call.arguments[4], "the number of elements in an aligned copy", span)
    if count < 1 or count & (count - 1):
        hint = "`Array.blit` copies any number"
        raise error("misaligned", f"an aligned copy needs a power of two of elements, not {count}", span, hint)
    if count > limits.MAX_UNROLL:
        raise error("limit", f"an aligned copy takes at most {limits.MAX_UNROLL:,} elements", span, "use a loop")
    if not cx.out.has_statements:
        return blit(cx, call)
    source, destination = memory.memory_of(cx, call.arguments[0], span), memory.writable(cx, call.arguments[2], span)
    if isinstance(source.element, Fragment):
        raise error("not-data", "an aligned copy cannot move fragments", span, "use `Array.blit`")
    if is_async and (source.space, destination.space) != (Space.VECTOR, Space.SHARED):
        hint = "`Array.blit_aligned` copies between any two"
        raise error("wrong-memory", "an asynchronous copy goes from a vector to a shared array", span, hint)
    for index in (call.arguments[1], call.arguments[3]):
        if isinstance(index, ir.Const) and index.value % count:
            raise error("misaligned", f"index {index.value} is not a multiple of {count}, the size of the copy", span)
    if isinstance(call.arguments[0], View) or isinstance(call.arguments[2], View):
        return _with_int32_indices(cx, call, build.int32(count, span), partial(_copy_views, cx, call, is_async))

    def copy(start: ir.Expr, target: ir.Expr, _: ir.Expr) -> None:
        if not any(memory.never_fits(cx, *end, span, count) for end in ((source, start), (destination, target))):
            cx.out.emit(ir.Copy(source, start, destination, target, count, span, is_async))

    if cx.out.modes.bounds is BoundsMode.ALL:
        # The guards narrow the indices, once they have found the edge accesses, and copy the elements that fit.
        start, target = (cx.expr(call.arguments[at], span) for at in (1, 3))
        cx.out.emit(ir.Copy(source, start, destination, target, count, span, is_async))
        return UNIT
    return _with_int32_indices(cx, call, build.int32(count, span), copy)


def _copy_views(cx: Context, call: Request, is_async: bool, start: ir.Expr, target: ir.Expr, amount: ir.Expr) -> None:
    """An aligned copy with a view at either end. It goes in the widest pieces at which both are proved aligned."""
    span, count = call.span, cx.constant(amount, "a count", call.span)
    start, target = cx.out.pin_expr(start, "from"), cx.out.pin_expr(target, "to")
    ends = [(as_view(call.arguments[at], span), index) for at, index in ((0, start), (2, target))]
    for view, index in ends:
        remainder = build.binary(BinaryOp.BIT_AND, index, build.int32(count - 1, span), span)
        is_aligned = build.binary(BinaryOp.EQUAL, remainder, build.int32(0, span), span)
        message = f"index {{}} of `{memory.as_message(view.name)}` is not a multiple of the {count} copied"
        memory.check(cx, is_aligned if count > 1 else build.boolean(True, span), "misaligned", message, (index,), span)
    guards_all = cx.out.modes.bounds is BoundsMode.ALL
    if any(memory.never_fits(cx, view, index, span, count) for view, index in ends):
        if guards_all:
            _copy_elements(cx, call, start, target, amount)
        return
    _check_apart(cx, call, start, target, amount)
    for view, index in () if guards_all else ends:
        message = f"{count} elements from index {{}} reach outside {memory.described(view, 0)}"
        fits = memory.has_room(index, amount, view.reach, span)
        memory.check(cx, fits, "out-of-range", message, (index, view.reach), span)
    # Nothing is known of a tensor's strides, so a row of one may start anywhere.
    factors = [known_factor(cx, view.start[0]) if len(view.start) == 1 else 1 for view, _ in ends]
    piece = 1 if guards_all else min(count, *factors)
    source, destination = (memory.memory_of(cx, view, span) for view, _ in ends)
    first, other = (
        memory.locate(cx, call.arguments[at], [index], span, count) for at, index in ((0, start), (2, target))
    )
    if first is not None and other is not None:
        cx.out.emit(ir.Copy(source, first, destination, other, count, span, is_async, piece=piece))


def _fill(cx: Context, call: Request, target: ir.Expr, count: ir.Expr, element: Callable[[ir.Expr], ir.Expr]) -> None:
    source, destination, span = call.arguments[0], call.arguments[2], call.span

    def store(offset: ir.Expr) -> None:
        value = element(offset)
        memory.store(cx, destination, [build.binary(BinaryOp.ADD, target, offset, span)], (), value, span)

    is_private = memory.is_private_array(source) or memory.is_private_array(destination)
    memory.over_range(cx, build.int32(0, span), count, store, span, is_private)


def _with_int32_indices(
    cx: Context, call: Request, count: ir.Expr, copy: Callable[[ir.Expr, ir.Expr, ir.Expr], None]
) -> Value:
    """Narrows a copy's indices to int32, and calls `copy` with them.

    Lengths are int32, so an index that does not fit is always out of range. That is a fault, except under `--bounds
    all`, where such a source reads as zeros and such a destination is not written.
    """
    span = call.span
    wide = [cx.expr(call.arguments[at], span) for at in (1, 3)]
    if any(index.type is not Scalar.INT32 for index in wide):
        # Every operand is evaluated, whichever branch is taken below.
        wide, count = [cx.out.pin_expr(index, "index") for index in wide], cx.out.pin_expr(count, "count")
    start, target = (build.convert(index, Scalar.INT32, span) for index in wide)
    fits = [_fits_int32(index, span) for index in wide]
    if cx.out.modes.bounds is not BoundsMode.ALL or not cx.out.has_statements:
        for index, holds in zip(wide, fits, strict=True):
            memory.check(cx, holds, "out-of-range", "index {} is outside every vector and array", (index,), span)
        copy(start, target, count)
        return UNIT

    def elements() -> Outcome:
        copy(start, target, count)
        return UNIT

    def zeros() -> Outcome:
        zero = build.zero(memory.memory_of(cx, call.arguments[2], span).element, span)
        _fill(cx, call, cx.out.pin_expr(target, "to"), count, lambda _: zero)
        return UNIT

    outcome = fork(cx, fits[1], lambda: fork(cx, fits[0], elements, zeros, span), lambda: UNIT, span)
    return settle(cx, outcome, Site(span))


def _fits_int32(index: ir.Expr, span: Span) -> ir.Expr:
    """Builds a test that an index fits in int32.

    It avoids an upper bound, which would suppress a global id's edge guard.
    """
    type_ = build.scalar_type(index)
    if type_ is Scalar.INT32:
        return build.boolean(True, span)
    narrow = build.convert(index, Scalar.INT32, span)
    tests = [] if type_.is_signed else [build.binary(BinaryOp.GREATER_EQUAL, narrow, build.int32(0, span), span)]
    if type_.bits > 32:
        tests.append(build.binary(BinaryOp.EQUAL, build.convert(narrow, type_, span), index, span))
    return build.all_of(tests, span)
