"""Prints shuffles, votes, barriers and fences."""

from sarekc.backends.output import Feature
from sarekc.backends.printer.precedence import Code, call, choice, infix, prefix, spell
from sarekc.backends.printer.writer import Writer
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, Scope, ShuffleOp, VoteOp
from sarekc.ir.types import Scalar

_LANE_FUNCTIONS = {ShuffleOp.DOWN: "lane_above", ShuffleOp.UP: "lane_below", ShuffleOp.XOR: "lane_across"}


def write_barrier(writer: Writer, barrier: ir.Barrier) -> None:
    vectors = bool(writer.expressions.kernel.storage.exchanged)
    if barrier.scope is Scope.BLOCK:
        if vectors:
            writer.unit.needs.add("vector_barriers")
        writer.emit("statements", "barrier", vectors=vectors)
        return
    writer.unit.features.add(Feature.WARPS)
    writer.emit("warps", "barrier", vectors=vectors, function=_portable(writer, "warp_barrier"))


def write_fence(writer: Writer, fence: ir.Fence) -> None:
    writer.unit.needs.add("fences")
    writer.emit("statements", "device_fence" if fence.scope is Scope.DEVICE else "block_fence")


def write_shuffle(writer: Writer, shuffle: ir.Shuffle) -> None:
    writer.unit.features.add(Feature.WARPS)
    op, operand, width = shuffle.op, shuffle.operand, writer.expressions.kernel.warp_size
    value = writer.code(shuffle.value)
    if op is not ShuffleOp.INDEX and isinstance(operand, ir.Const) and not 0 < operand.value < (width or 1 << 31):
        writer.declare(shuffle.result, value)
    elif op in writer.dialect.shuffles and writer.dialect.warp_size:
        writer.declare(shuffle.result, spell(writer.dialect.shuffles[op], [value, _within_warp(writer, shuffle)]))
    else:
        type_ = build.scalar_type(shuffle.value)
        writer.declare(shuffle.result, _shuffled(writer, value, type_, _source_lane(writer, op, operand)))


def _within_warp(writer: Writer, shuffle: ir.Shuffle) -> Code:
    """The operand for an instruction that looks only at its low bits."""
    width = writer.dialect.warp_size
    assert width
    if isinstance(shuffle.operand, ir.Const):
        return Code(str(int(shuffle.operand.value) % width))
    if shuffle.op is ShuffleOp.INDEX:
        return writer.code(shuffle.operand)
    distance = writer.code(writer.repeatable(shuffle.operand, "distance"))
    return choice(infix(writer.scalars.recast(distance, Scalar.UINT32), "<", Code(f"{width}u")), distance, Code("0"))


def _source_lane(writer: Writer, op: ShuffleOp, operand: ir.Expr) -> Code:
    positions, width, span = writer.expressions.positions, writer.expressions.kernel.warp_size, operand.span
    if op is ShuffleOp.INDEX:
        if isinstance(operand, ir.Const) and operand.value == 0:
            return Code("0")
        size = build.int32(width, span) if width else build.position(Place.WARP_SIZE, 0, span)
        mask = build.binary(BinaryOp.SUBTRACT, size, build.int32(1, span), span, plain=True)
        return writer.code(build.binary(BinaryOp.BIT_AND, operand, mask, span))
    lane = positions.read(Place.LANE)
    if op is ShuffleOp.XOR and isinstance(operand, ir.Const) and width:
        return infix(lane, "^", writer.code(operand))
    name = _LANE_FUNCTIONS[op]
    size_argument = () if op is ShuffleOp.UP else (positions.read(Place.WARP_SIZE),)
    return call(writer.scalars.support("warps", name, name), lane, writer.code(operand), *size_argument)


def _shuffled(writer: Writer, value: Code, type_: Scalar, source: Code) -> Code:
    dialect = writer.dialect
    writer.unit.needs.add("shuffles")
    if type_ in dialect.shuffled_types:
        return spell(dialect.shuffles[ShuffleOp.INDEX], [value, source])
    word = _portable(writer, "shuffle") or dialect.shuffles[ShuffleOp.INDEX]
    if type_ is not Scalar.UINT32:
        stem = f"shuffle_{type_}{_suffix(writer)}"
        word = writer.scalars.support(
            "warps", "shuffle_words", stem, type=type_, word=word, emulated=dialect.emulates_warps
        )
    return call(word, value, source, *_exchange(writer))


def write_vote(writer: Writer, vote: ir.Vote) -> None:
    writer.unit.features.add(Feature.WARPS)
    is_ballot = vote.op is VoteOp.BALLOT
    writer.unit.needs.add("ballots" if is_ballot else "votes")
    if spelling := writer.dialect.votes.get(vote.op):
        code = spell(spelling, [writer.code(vote.condition)])
    elif not writer.dialect.emulates_warps:
        width = writer.expressions.positions.read(Place.WARP_SIZE)
        code = call(writer.scalars.support("warps", "ballot", "ballot"), writer.code(vote.condition), width)
    else:
        is_all = vote.op is VoteOp.ALL
        condition = writer.code(build.negation(vote.condition) if is_all else vote.condition)
        code = call(str(_portable(writer, "ballot" if is_ballot else "vote_any")), condition, *_exchange(writer))
        code = prefix("!", code) if is_all else code
    writer.declare(vote.result, code)


def _suffix(writer: Writer) -> str:
    """Tells apart the versions of a support function that the kernels of one file may need."""
    kernel = writer.expressions.kernel
    if kernel.may_emulate_rows:
        return "_any_block"
    return f"_{kernel.warp_size}_wide" if kernel.warp_size and writer.dialect.emulates_warps else ""


def _portable(writer: Writer, template: str) -> str | None:
    """The function that does this on whichever kind of warp the device has, for a target that may have to emulate."""
    if not writer.dialect.emulates_warps:
        return None
    kernel, support = writer.expressions.kernel, writer.scalars.support
    thread = support("warps", "thread_index", "thread_index")
    any_width = support("warps", "warp_size", "warp_size") if kernel.may_emulate_rows else None
    if kernel.may_emulate_rows:
        writer.unit.needs.add("row_test")
    values = {"width": kernel.warp_size, "any_width": any_width, "thread": thread}
    if template == "shuffle":
        values["wait"] = support("warps", "exchange_barrier", "exchange_barrier")
    return support("warps", template, template + _suffix(writer), **values)


def _exchange(writer: Writer) -> tuple[Code, ...]:
    """The last argument of an operation that may be emulated: shared memory with a word for each thread."""
    if not writer.dialect.emulates_warps:
        return ()
    kernel = writer.expressions.kernel
    kernel.exchange = writer.unit.once("exchange", lambda: writer.unit.namer.generated("exchange"))
    return (Code(kernel.exchange),)
