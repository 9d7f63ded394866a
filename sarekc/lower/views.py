"""Makes views of vectors, arrays and tensors, and reads their shapes.

let r = Vector.sub v (4 * k) n in      =>      let r_first = 4 * k
r.(i)                                          check r_first >= 0 && n >= 0 && r_first <= Length(v) - n
                                               v[r_first + Within(i, n)]
"""

from collections.abc import Sequence
from dataclasses import replace

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.target import BoundsMode
from sarekc.lower import budget, memory
from sarekc.lower.addressing import as_view, moved, scalar_names
from sarekc.lower.context import Context
from sarekc.lower.emitter import Purpose
from sarekc.lower.values import Request, Value, View
from sarekc.registry.entry import Form

_LONGEST_NAME = 40


def lower_view_call(cx: Context, form: Form, call: Request) -> Value:
    source, rest, span = as_view(call.arguments[0], call.span), call.arguments[1:], call.span
    match form:
        case Form.MATRIX_ROWS | Form.MATRIX_COLS:
            return _extent(source, int(form is Form.MATRIX_COLS), span)
        case Form.TENSOR_DIM:
            return _extent(source, _axis(cx, source, rest[0], span), span)
        case Form.MATRIX_ROW:
            return _select(cx, source, 0, rest[0], call)
        case Form.TENSOR_SELECT:
            return _select(cx, source, _axis(cx, source, rest[0], span), rest[1], call)
        case Form.VECTOR_SUB:
            return _narrow(cx, source, 0, rest, call)
        case Form.TENSOR_NARROW:
            return _narrow(cx, source, _axis(cx, source, rest[0], span), rest[1:], call)
        case _:
            assert form is Form.MATRIX_OF_VECTOR
            return _of_vector(cx, source, rest, call)


def _extent(view: View, axis: int, span: Span) -> ir.Expr:
    extent = view.extents[axis]
    return replace(extent, span=span) if isinstance(extent, (ir.Measure, ir.Length)) else extent


def _axis(cx: Context, view: View, value: Value, span: Span) -> int:
    axis, rank = cx.constant(value, "an axis", span), len(view.axes)
    if not 0 <= axis < rank:
        axes = "only axis 0" if rank == 1 else f"the axes 0 to {rank - 1}"
        raise error("out-of-range", f"`{view.name}` has {axes}, and this is axis {axis}", span)
    return axis


def _room(view: View, axis: int) -> ir.Expr:
    return view.reach if axis == len(view.axes) - 1 else view.extents[axis]


def _pinned(cx: Context, value: Value, call: Request, part: str) -> ir.Expr:
    return cx.out.pin_expr(cx.expr(value, call.span), f"{call.site.name}_{part}" if call.site.name else part)


def _select(cx: Context, source: View, axis: int, chosen: Value, call: Request) -> View:
    span = call.span
    if axis == len(source.axes) - 1:
        hint = f"`Tensor.narrow t {axis} i 1` keeps that axis, with one element along it"
        raise error("out-of-range", f"axis {axis} is the last of `{source.name}`, and a view must keep it", span, hint)
    index, extent = _pinned(cx, chosen, call, "index"), source.extents[axis]
    fits = build.all_of([memory.is_natural(index, span), build.binary(BinaryOp.LESS, index, extent, span)], span)
    _require(cx, fits, f"index {{}} is out of range for {memory.described(source, axis)}", (index, extent), span)
    axes, extents = source.axes[:axis] + source.axes[axis + 1 :], source.extents[:axis] + source.extents[axis + 1 :]
    start = tuple(moved(cx, source, [(axis, index)], span))
    return _finished(
        cx, replace(source, start=start, axes=axes, extents=extents, pitch=build.int32(1, span)), fits, call
    )


def _narrow(cx: Context, source: View, axis: int, bounds: Sequence[Value], call: Request) -> View:
    span, room = call.span, _room(source, axis)
    first, count = _pinned(cx, bounds[0], call, "first"), _pinned(cx, bounds[1], call, "length")
    fits = memory.has_room(first, count, room, span)
    message = f"a view of {{}} elements from index {{}} reaches outside {memory.described(source, axis)}"
    _require(cx, fits, message, (count, first, room), span)
    extents = (*source.extents[:axis], count, *source.extents[axis + 1 :])
    reach = count if axis == len(extents) - 1 else source.reach
    start = tuple(moved(cx, source, [(axis, first)], span))
    return _finished(cx, replace(source, start=start, extents=extents, reach=reach), fits, call)


def _of_vector(cx: Context, source: View, sides: Sequence[Value], call: Request) -> View:
    span, room = call.span, source.reach
    rows, cols = _pinned(cx, sides[0], call, "rows"), _pinned(cx, sides[1], call, "cols")
    # The product of the sides might overflow.
    is_empty = build.binary(BinaryOp.EQUAL, cols, build.int32(0, span), span)
    has_room = build.binary(BinaryOp.LESS_EQUAL, rows, build.binary(BinaryOp.DIVIDE, room, cols, span), span)
    fits = build.all_of(
        [memory.is_natural(rows, span), memory.is_natural(cols, span), build.any_of([is_empty, has_room], span)], span
    )
    _require(
        cx, fits, f"a matrix of {{}} by {{}} does not fit in {memory.described(source, 0)}", (rows, cols, room), span
    )
    matrix = replace(source, axes=source.axes * 2, extents=(rows, cols), pitch=cols, reach=cols)
    return _finished(cx, matrix, fits, call)


def _require(cx: Context, fits: ir.Expr, message: str, values: tuple[ir.Expr, ...], span: Span) -> None:
    cx.budget.charge(budget.VIEW, span)
    numbers = [value.value for value in values if isinstance(value, ir.Const)]
    never_fits = isinstance(fits, ir.Const) and not fits.value
    is_reached = cx.out.purpose in (Purpose.KERNEL, Purpose.HOST) and not cx.out.is_conditional
    if never_fits and is_reached and len(numbers) == len(values):
        cx.report(error("out-of-range", message.format(*numbers), span))
    if cx.out.is_on_host:
        cx.require_on_host(fits, span)
    else:
        memory.check(cx, fits, "out-of-range", message, values, span)


def _finished(cx: Context, view: View, fits: ir.Expr, call: Request) -> View:
    """Names a new view and pins its scalars."""
    span, text = call.span, " ".join(call.span.text.split())
    names = scalar_names(view, call.site.name or "view")
    start = tuple([cx.out.pin_expr(index, name) for index, name in zip(view.start, names, strict=False)])
    reach = view.reach
    if cx.out.has_statements and cx.out.modes.bounds is BoundsMode.ALL:
        reach = cx.out.pin_expr(build.select(fits, reach, build.int32(0, span), span), names[-1])
    name = call.site.name or (text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}...")
    return replace(view, start=start, reach=reach, name=name)
