"""Lowers the creation of arrays, and loads and stores of vector and array elements."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import LONGEST_UNROLLED, LONGEST_WRITTEN_OUT, layout_of
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.target import BoundsMode
from sarekc.ir.types import Type
from sarekc.lower.addressing import as_view, index_into
from sarekc.lower.branches import of_type
from sarekc.lower.cells import updated
from sarekc.lower.context import Context, NeedsFixedBlock
from sarekc.lower.emitter import NeedsRunTime, Purpose
from sarekc.lower.loops import counted_loop
from sarekc.lower.values import UNIT, Request, Site, StaticArray, Value, View, source_of


def _own(cx: Context, value: Value) -> StaticArray | None:
    return value if isinstance(value, StaticArray) and value.owner is cx.out else None


def memory_of(cx: Context, value: Value, span: Span) -> ir.Memory:
    """The memory that holds the elements of a vector, an array or a view."""
    value = source_of(value)
    if isinstance(value, ir.Memory):
        return value
    assert isinstance(value, StaticArray)
    if value.owner is cx.out:
        raise NeedsRunTime(span)
    if value.table is None:
        cx.budget.charge(len(value.elements) // 64, span)
        contents = tuple(element for element in value.elements if element is not None)
        if len(contents) < len(value.elements):
            message = f"element {value.elements.index(None)} of this constant array is never written"
            raise error("unwritten-read", message, value.site.span)
        name = value.site.name or "table"
        value.table = _array(Space.TABLE, contents[0].type, len(contents), Site(value.site.span, name), contents)
    return value.table


def writable(cx: Context, value: Value, span: Span) -> ir.Memory:
    memory = memory_of(cx, value, span)
    if memory.space is Space.TABLE:
        hint = "copy it into a private array first, with `Array.init` or `Array.blit`"
        if cx.out.purpose is Purpose.CONSTANT:
            hint = f"fill it where it is defined: `let {memory.name} = let a = ... in a.(0) <- ...; a`"
        place = "a pipeline's" if isinstance(value, StaticArray) and value.owner is cx.pipeline_body else "a top-level"
        raise error("immutable", f"`{memory.name}` is {place} array, which is a read-only table", span, hint)
    return memory


def length(cx: Context, value: Value, span: Span) -> ir.Expr:
    if isinstance(value, View):
        return value.extents[0]
    if isinstance(value, StaticArray):
        return build.int32(len(value.elements), span)
    return build.length(memory_of(cx, value, span), span)


def _checked_length(count: int, element_bytes: int, span: Span) -> int:
    if count < 1:
        raise error("array-length", f"an array needs at least one element, and this one has {count}", span)
    if count * element_bytes > limits.MAX_ARRAY_BYTES:
        message = f"this array of {count:,} elements is larger than the limit of {limits.MAX_ARRAY_BYTES:,} bytes"
        raise error("limit", message, span, "pass large data to the kernel in a vector")
    return count


def _array(space: Space, element: Type, count: int, site: Site, contents: tuple[ir.Expr, ...] = ()) -> ir.Memory:
    count = _checked_length(count, layout_of(element).size, site.span)
    return ir.Memory(site.name or "items", space, element, site.span, count, contents)


def new_array(cx: Context, space: Space, element: Type, size: Value | None, site: Site) -> Value:
    """Creates an uninitialised array. If `size` is None, it has one element for each thread of the block."""
    if space is Space.SHARED:
        cx.out.require_kernel(site.span)
    if size is not None:
        count = cx.constant(size, "the length of an array", site.span)
    elif cx.kernel.block is None:
        raise NeedsFixedBlock
    else:
        count = math.prod(cx.kernel.block)
    memory = _array(space, element, count, site)
    if not cx.out.has_statements:
        return StaticArray([None] * count, site, cx.out, cx.out.birth())
    if space is Space.SHARED:
        cx.kernel.shared.append(memory)
    else:
        cx.out.emit(ir.Declare(memory, site.span))
    return memory


def filled_array(cx: Context, count: int, element: Callable[[ir.Expr], Value], site: Site, write_out: bool) -> Value:
    """Creates a private array of `element(0)`, `element(1)` and so on.

    The first element decides the element type, because a fragment's IR type is not known in advance.
    """
    span = site.span
    _checked_length(count, 1, span)
    array: Value | None = None
    outside_loop = cx.out.statements

    def fill(index: ir.Expr) -> None:
        nonlocal array
        value = cx.expr(element(index), span)
        if array is None:
            with cx.out.block(outside_loop):
                array = new_array(cx, Space.PRIVATE, value.type, build.int32(count, span), site)
        store(cx, array, [index], (), value, span)

    over_range(cx, build.int32(0, span), build.int32(count, span), fill, span, True, write_out)
    assert array is not None
    return array


def over_range(
    cx: Context,
    first: ir.Expr,
    count: ir.Expr,
    body: Callable[[ir.Expr], None],
    span: Span,
    is_private: bool,
    write_out: bool = False,
) -> None:
    unroll = None
    if isinstance(count, ir.Const) and is_private:
        if isinstance(first, ir.Const) and (write_out or count.value <= LONGEST_WRITTEN_OUT):
            for offset in range(int(count.value)):
                cx.spend(span)
                # For edge guards, a literal's elements are operands of one statement, not iterations of a loop.
                with nullcontext() if write_out else cx.out.afresh():
                    body(build.binary(BinaryOp.ADD, first, build.int32(offset, span), span))
            return
        unroll = 0 if count.value <= LONGEST_UNROLLED else None
    end = build.binary(BinaryOp.ADD, first, count, span)
    last = build.binary(BinaryOp.SUBTRACT, end, build.int32(1, span), span)
    counted_loop(cx, first, last, body, Site(span), unroll=unroll)


def is_private_array(value: Value) -> bool:
    source = source_of(value)
    return not isinstance(source, ir.Memory) or source.space in (Space.PRIVATE, Space.TABLE)


def never_fits(cx: Context, array: Value, index: ir.Expr, span: Span, count: int = 1, axis: int = 0) -> bool:
    """Reports a constant index outside an array, and returns whether the caller must omit the access.

    Some targets reject such an access even in dead code.
    """
    if not isinstance(index, ir.Const):
        return False
    size = array.extents[axis] if isinstance(array, View) else length(cx, array, span)
    if not isinstance(size, ir.Const) or 0 <= index.value <= size.value - count:
        return False
    outside = index.value if index.value < 0 else max(index.value, size.value)
    message = f"index {outside} is out of range for {described(as_view(array, span), axis).format(size.value)}"
    if not cx.out.has_statements:
        raise error("out-of-range", message, span)
    if cx.out.modes.bounds is not BoundsMode.ALL:
        if not cx.out.is_conditional:
            cx.report(error("out-of-range", message, span))
        cx.out.emit(ir.Check(build.boolean(False, span), "out-of-range", as_message(message), (), span))
    return True


def as_message(text: str) -> str:
    """Text for the message of a `Check`, in which braces would be holes."""
    return text.replace("{", "{{").replace("}", "}}")


def described(view: View, axis: int) -> str:
    """The end of the message of a `Check`, with a hole for the extent."""
    name = f"`{as_message(view.name)}`"
    return f"{name}, whose length is {{}}" if len(view.axes) == 1 else f"axis {axis} of {name}, whose size is {{}}"


def locate(cx: Context, array: Value, indices: Sequence[ir.Expr], span: Span, count: int = 1) -> ir.Expr | None:
    """The index of an access, into the memory behind `array`. It is None if the caller must omit the access."""
    index = indices[0]
    if isinstance(array, View):
        if any(never_fits(cx, array, each, span, count, axis) for axis, each in enumerate(indices)):
            return None
        index = index_into(cx, array, indices, span)
    return None if never_fits(cx, source_of(array), index, span, count) else index


def load(cx: Context, array: Value, indices: Sequence[ir.Expr], span: Span) -> ir.Expr:
    index = locate(cx, array, indices, span)
    if own := _own(cx, source_of(array)):
        if not isinstance(index, ir.Const):
            raise NeedsRunTime(span)
        element = own.elements[int(index.value)]
        if element is None:
            raise error("unwritten-read", f"element {index.value} is read before it is written", span)
        return cx.charge_copy(element, span)
    memory = memory_of(cx, array, span)
    if index is None:
        return build.zero(memory.element, span)
    if memory.contents and isinstance(index, ir.Const):
        return cx.charge_copy(memory.contents[int(index.value)], span)
    if not cx.out.has_statements:
        raise NeedsRunTime(span)
    return cx.out.load(memory, index, span)


def store(
    cx: Context, array: Value, indices: Sequence[ir.Expr], path: tuple[int, ...], value: ir.Expr, span: Span
) -> None:
    if own := _own(cx, source_of(array)):
        if not cx.out.try_to_change(own.birth) or not isinstance(index := locate(cx, array, indices, span), ir.Const):
            raise NeedsRunTime(span)
        own.elements[int(index.value)] = updated(own.elements[int(index.value)], path, cx.out.pin_expr(value))
        own.table = None
        return
    memory = writable(cx, array, span)
    if (index := locate(cx, array, indices, span)) is None:
        cx.out.discard(value)
    else:
        cx.out.emit(ir.Store(memory, index, path, value if path else of_type(value, memory.element), span))


def make(cx: Context, call: Request) -> Value:
    count = cx.constant(call.arguments[0], "the length of an array", call.span)
    value = cx.out.pin(call.arguments[1])
    return filled_array(cx, count, lambda _: cx.charge_copy(value, call.span), call.site, write_out=False)


def init(cx: Context, call: Request) -> Value:
    count = cx.constant(call.arguments[0], "the length of an array", call.span)
    return filled_array(cx, count, lambda i: cx.call(call.arguments[1], [i], Site(call.span)), call.site, False)


def for_range(cx: Context, call: Request) -> Value:
    array, first, count, function = call.arguments
    start, rounds = (cx.out.pin_expr(cx.expr(bound, call.span)) for bound in (first, count))

    def body(index: ir.Expr) -> None:
        cx.call(function, [index], Site(call.span))

    over_range(cx, start, rounds, body, call.span, is_private_array(array))
    return UNIT


def is_natural(number: ir.Expr, span: Span) -> ir.Expr:
    if isinstance(number, (ir.Length, ir.Measure)):
        return build.boolean(True, span)
    return build.binary(BinaryOp.GREATER_EQUAL, number, build.zero(number.type, span), span)


def has_room(first: ir.Expr, count: ir.Expr, length: ir.Expr, span: Span) -> ir.Expr:
    """Tests that `count` elements from `first` lie within a length. Unlike `first + count`, this cannot overflow."""
    ends_inside = build.binary(BinaryOp.LESS_EQUAL, count, build.binary(BinaryOp.SUBTRACT, length, first, span), span)
    return build.all_of([is_natural(first, span), is_natural(count, span), ends_inside], span)


def check(cx: Context, holds: ir.Expr, code: str, message: str, values: tuple[ir.Expr, ...], span: Span) -> None:
    """Emits a check that faults unless `holds` is true. In a constant, a failure is a compile error."""
    if isinstance(holds, ir.Const) and holds.value:
        return
    if cx.out.purpose is Purpose.CONSTANT and all(isinstance(value, ir.Const) for value in (holds, *values)):
        raise error(code, message.format(*(value.value for value in values if isinstance(value, ir.Const))), span)
    cx.out.emit(ir.Check(holds, code, message, values, span))


def element_bytes(cx: Context, call: Request) -> Value:
    return build.int32(layout_of(memory_of(cx, call.arguments[0], call.span).element).size, call.span)
