"""Lowers thread indices, atomics, warp operations and matrix (tensor-core) operations."""

import math
from collections.abc import Callable

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import GRID_PLACES
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, Space, Uniformity, VoteOp
from sarekc.ir.types import FRAGMENT_SIDE, Fragment, Record, Scalar, Tile, Variant, member_at
from sarekc.lower import budget, memory
from sarekc.lower.addressing import index_into
from sarekc.lower.context import Context
from sarekc.lower.operators import widened
from sarekc.lower.values import UNIT, Bundle, Request, Site, Value, View
from sarekc.registry.entry import ThreadPosition

_ACCUMULATOR = Fragment("acc", Scalar.FLOAT32)


def position(cx: Context, meaning: ThreadPosition, call: Request) -> Value:
    place, span = meaning.place, call.span
    if not cx.out.is_on_host or place not in GRID_PLACES:
        cx.out.require_kernel(span)
    axis = cx.constant(call.arguments[0], "an axis", span) if meaning.axis is None else meaning.axis
    if not 0 <= axis <= 2:
        raise error("out-of-range", f"an axis is 0, 1 or 2, not {axis}", span)
    if place is Place.BLOCK_DIM and cx.kernel.block is not None:
        return build.int32(cx.kernel.block[axis], span)
    if place is Place.WARP_SIZE and cx.kernel.warp is not None:
        return build.int32(cx.kernel.warp, span)
    return build.position(place, axis, span)


def most_warps(cx: Context, call: Request) -> Value:
    cx.out.require_kernel(call.span)
    threads = math.prod(cx.kernel.block) if cx.kernel.block else limits.MAX_BLOCK_THREADS
    return build.int32(-(-threads // (cx.kernel.warp or cx.options.narrowest_warp)), call.span)


def _seen_by_others(cx: Context, value: Value, what: str, span: Span) -> ir.Memory:
    found = memory.memory_of(cx, value, span)
    if found.space not in (Space.VECTOR, Space.SHARED):
        kind = "a read-only table" if found.space is Space.TABLE else "private to the thread"
        raise error("wrong-memory", f"{what} needs a vector or a shared array, and `{found.name}` is {kind}", span)
    return found


def atomic(cx: Context, op: AtomicOp, call: Request, rank: int = 1, path: tuple[int, ...] = ()) -> Value:
    """The arguments are a memory, `rank` indices and the operands. `path` leads to a field of the element."""
    span = call.span
    target = _seen_by_others(cx, call.arguments[0], "an atomic operation", span)
    numbers = tuple([cx.expr(argument, span) for argument in call.arguments[1:]])
    indices, operands = numbers[:rank], numbers[rank:]
    if (index := memory.locate(cx, call.arguments[0], indices, span)) is None:
        cx.out.discard(Bundle(operands))
        return cx.zero(call.result, span)

    def statement(result: ir.Var | None) -> ir.Atomic:
        return ir.Atomic(result, op, target, index, operands, span, path=path)

    if op is AtomicOp.STORE:
        cx.out.emit(statement(None))
        return UNIT
    return cx.out.declare(member_at(target.element, path), call.site, "old", statement)


def vote(cx: Context, op: VoteOp, call: Request) -> Value:
    condition = cx.expr(call.arguments[0], call.span)
    type_ = {VoteOp.BALLOT: Scalar.UINT64, VoteOp.MATCH_BYTE: Scalar.UINT32}.get(op, Scalar.BOOL)
    return cx.out.declare(type_, call.site, "votes", lambda var: ir.Vote(var, op, condition, call.span))


def _map_data(value: Value, change: Callable[[ir.Expr], ir.Expr]) -> Value:
    if isinstance(value, Bundle):
        return Bundle(tuple([_map_data(member, change) for member in value.members]))
    return change(value) if isinstance(value, ir.Expr) else value


def shuffle(cx: Context, op: ShuffleOp, call: Request) -> Value:
    """Lowers a shuffle. Targets shuffle only numbers, so any other value is split into numbers and rebuilt."""
    span = call.span
    value, operand = call.arguments[0], cx.expr(call.arguments[1], span)
    if not (isinstance(value, ir.Expr) and isinstance(value.type, Scalar)):
        value, operand = cx.out.pin(value), cx.out.pin_expr(operand, "lane")

    def moved(part: ir.Expr, site: Site) -> ir.Expr:
        cx.budget.charge(budget.SHUFFLE, span)
        type_ = part.type
        if isinstance(type_, Scalar):
            wide = widened(part)
            number = cx.out.declare(wide.type, site, "other", lambda var: ir.Shuffle(var, op, wide, operand, span))
            if type_ is Scalar.BOOL:
                return build.binary(BinaryOp.NOT_EQUAL, number, build.int32(0, span), span)
            return build.convert(number, type_, span)
        if isinstance(type_, Record):
            members = [moved(build.field(part, at, span), Site(span)) for at in range(len(type_.members))]
            return ir.MakeRecord(tuple(members), type_, span)
        if not isinstance(type_, Variant):
            raise error("not-data", f"a value of type {type_} cannot be shuffled", span)
        result: ir.Expr | None = None
        for tag, case in enumerate(type_.cases):
            has_tag, payload = build.has_tag(part, tag, span), None
            if case.payload is not None:
                live = build.select(has_tag, build.payload(part, tag, span), build.zero(case.payload, span), span)
                payload = moved(cx.out.pin_expr(live, "payload"), Site(span))
            rebuilt: ir.Expr = ir.MakeVariant(tag, payload, type_, span)
            if result is not None:
                rebuilt = cx.out.pin_expr(build.select(moved(has_tag, Site(span)), rebuilt, result, span), "other")
            result = rebuilt
        assert result is not None
        return result

    return _map_data(value, lambda part: moved(part, call.site))


def assume(level: Uniformity, call: Request) -> Value:
    return _map_data(
        call.arguments[0],
        lambda part: (
            part
            if ir.is_constant(part) or isinstance(part.type, Tile)
            else ir.Assume(part, level, part.type, call.span)
        ),
    )


def async_wait(cx: Context, call: Request) -> Value:
    pending = cx.constant(call.arguments[0], "the number of groups left pending", call.span)
    if not 0 <= pending <= 32:
        raise error("out-of-range", f"0 to 32 groups of copies may be left pending, not {pending}", call.span)
    cx.out.emit(ir.AsyncWait(pending, call.span))
    return UNIT


def _mma_place(cx: Context, call: Request) -> tuple[ir.Memory, ir.Expr, ir.Expr]:
    source = _seen_by_others(cx, call.arguments[0], "a fragment", call.span)
    offset, stride = cx.expr(call.arguments[1], call.span), cx.expr(call.arguments[2], call.span)
    if not isinstance(view := call.arguments[0], View):
        return source, offset, stride
    span, offset, stride = call.span, cx.out.pin_expr(offset, "offset"), cx.out.pin_expr(stride, "stride")
    first, step, length = (build.convert(number, Scalar.INT64, span) for number in (offset, stride, view.reach))
    side, steps = (ir.Const(number, Scalar.INT64, span) for number in (FRAGMENT_SIDE, FRAGMENT_SIDE - 1))
    last = build.binary(BinaryOp.ADD, first, build.binary(BinaryOp.MULTIPLY, step, steps, span), span)
    fits = build.all_of([memory.has_room(start, side, length, span) for start in (first, last)], span)
    message = f"a fragment at {{}} with a stride of {{}} reaches outside {memory.described(view, 0)}"
    memory.check(cx, fits, "out-of-range", message, (offset, stride, view.reach), span)
    return source, index_into(cx, view, [offset], span), stride


def mma_zero(call: Request) -> Value:
    return ir.Zero(_ACCUMULATOR, call.span)


def mma_load(cx: Context, call: Request, transposed: bool) -> Value:
    source, offset, stride = _mma_place(cx, call)
    assert isinstance(source.element, Scalar)
    type_ = _ACCUMULATOR
    if call.result != ("Mma.acc", ()):
        type_ = Fragment("a" if call.result == ("Mma.a", ()) else "b", source.element, transposed)
    return cx.out.declare(
        type_, call.site, "tile", lambda v: ir.MmaLoad(v, source, offset, stride, transposed, call.span)
    )


def mma_store(cx: Context, call: Request, transposed: bool) -> Value:
    cx.out.emit(ir.MmaStore(*_mma_place(cx, call), transposed, cx.expr(call.arguments[3], call.span), call.span))
    return UNIT


def mma_mad(cx: Context, call: Request) -> Value:
    a, b, accumulator = (cx.expr(argument, call.span) for argument in call.arguments)
    assert isinstance(a.type, Fragment)
    assert isinstance(b.type, Fragment)
    if a.type.element is not b.type.element:
        message = f"this multiplies a fragment of {a.type.element} by a fragment of {b.type.element}"
        raise error("tile-mismatch", message, call.span, "load both from the same type")
    return cx.out.declare(_ACCUMULATOR, call.site, "sum", lambda var: ir.MmaMad(var, a, b, accumulator, call.span))


def mma_map(cx: Context, call: Request) -> Value:
    span = call.span
    tile = cx.expr(call.arguments[1], span)
    element = ir.Var("element", Scalar.FLOAT32, span)
    with cx.out.block() as statements:
        value = cx.expr(cx.call(call.arguments[0], [build.read(element, span)], Site(span)), span)
    body = tuple(statements)
    if not only_changes_its_own(body):
        hint = "which thread holds which element differs between devices, so the function may only compute a value"
        raise error("impure", "the function given to `Mma.map` has an effect", span, hint)
    return cx.out.declare(
        _ACCUMULATOR, call.site, "tile", lambda var: ir.MmaMap(var, tile, element, (*body, ir.Yield(value, span)), span)
    )


def only_changes_its_own(body: ir.Block) -> bool:
    """Tests whether a block has no effect on anything that is declared outside it."""
    own: set[ir.Var | ir.Memory] = set()
    for statement in walk.statements(body):
        match statement:
            case ir.Let():
                own.add(statement.var)
            case ir.Declare():
                own.add(statement.memory)
            case ir.Assign(var=changed) | ir.Store(memory=changed) | ir.Copy(destination=changed):
                if changed not in own:
                    return False
            case ir.Check() if statement.code != "assertion":
                pass
            case ir.If() | ir.For() | ir.While() | ir.Break() | ir.Return():
                pass
            case _:
                return False
    return True
