"""Lowers `Sarek_raw.pack` and `unpack`, by which the standard library sends any data through 32-bit atomics.

The words have the value's own layout. Padding, and the part of a variant that its constructor does not use, are zero.
"""

from collections.abc import Iterator, Sequence

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WORD_BYTES, layout_of
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Opaque, Record, Scalar, Type, Variant
from sarekc.lower import memory
from sarekc.lower.context import Context
from sarekc.lower.values import Request, Value


def pack(cx: Context, call: Request) -> Value:
    span = call.span
    value = cx.out.pin_expr(cx.expr(call.arguments[0], span))
    packed = [build.zero(Scalar.UINT32, span)] * _word_count(cx, value.type, span)
    for index, bits in _pieces(value, 0):
        packed[index] = build.binary(BinaryOp.BIT_OR, packed[index], bits, span)

    def word(index: ir.Expr) -> ir.Expr:
        return packed[cx.constant(index, "an index", span)]

    return memory.filled_array(cx, len(packed), word, call.site, write_out=True)


def unpack(cx: Context, call: Request) -> Value:
    span = call.span
    type_ = cx.types.of(call.result, span)
    assert type_ is not None, "the value had words, so it has data"
    indices = (build.int32(index, span) for index in range(_word_count(cx, type_, span)))
    held = [cx.out.pin_expr(memory.load(cx, call.arguments[0], [index], span), "word") for index in indices]
    return _assembled(type_, 0, held, span)


def _word_count(cx: Context, type_: Type, span: Span) -> int:
    if words.holds(type_, Opaque):
        message = "a [@@sarek.device] type cannot be passed between blocks"
        raise error("not-data", message, span, "convert it to numbers first")
    cx.charge_parts(cx.types.parts(type_).in_all_cases, span)
    return -(-layout_of(type_).size // WORD_BYTES)


def _pieces(value: ir.Expr, offset: int) -> Iterator[tuple[int, ir.Expr]]:
    """The index of each word that a value at this offset has a part in, with the bits of that part in their place."""
    type_, span = value.type, value.span
    index, zero = offset // WORD_BYTES, build.zero(Scalar.UINT32, span)
    if isinstance(type_, Record):
        for position, start in enumerate(layout_of(type_).offsets):
            yield from _pieces(build.field(value, position, span), offset + start)
    elif isinstance(type_, Variant):
        for tag, case in enumerate(type_.cases):
            own: list[tuple[int, ir.Expr]] = [(index, ir.Const(tag, Scalar.UINT32, span))] if tag else []
            if case.payload is not None:
                own += _pieces(build.payload(value, tag, span), offset + layout_of(type_).offsets[0])
            yield from ((at, build.select(build.has_tag(value, tag, span), bits, zero, span)) for at, bits in own)
    elif layout_of(type_).size > WORD_BYTES:
        whole = words.pack([value], Scalar.UINT64, 1, span)
        yield from ((index + half, words.unpack(Scalar.UINT32, half * WORD_BYTES, whole, span)) for half in (0, 1))
    else:
        yield index, _shifted(words.pack([value], Scalar.UINT32, 1, span)[0], offset % WORD_BYTES)


def _assembled(type_: Type, offset: int, held: Sequence[ir.Expr], span: Span) -> ir.Expr:
    layout, index = layout_of(type_), offset // WORD_BYTES
    if isinstance(type_, Record):
        placed = zip(type_.members, layout.offsets, strict=True)
        members = [_assembled(member.type, offset + start, held, span) for member, start in placed]
        return ir.MakeRecord(tuple(members), type_, span)
    if isinstance(type_, Variant):
        start = offset + layout.offsets[0]
        payloads = (_assembled(case.payload, start, held, span) if case.payload else None for case in type_.cases)
        cases: list[ir.Expr] = [ir.MakeVariant(tag, payload, type_, span) for tag, payload in enumerate(payloads)]
        return _chosen(held[index], cases, 0)
    if layout.size > WORD_BYTES:
        low, high = (build.convert(word, Scalar.UINT64, span) for word in held[index : index + 2])
        return words.unpack(type_, 0, [build.binary(BinaryOp.BIT_OR, low, _shifted(high, WORD_BYTES), span)], span)
    return words.unpack(type_, offset, held, span)


def _chosen(tag: ir.Expr, cases: Sequence[ir.Expr], first: int) -> ir.Expr:
    """The case for a tag, of those that are numbered from `first`. A binary search keeps the expression shallow."""
    if len(cases) == 1:
        return cases[0]
    half, span = len(cases) // 2, tag.span
    is_early = build.binary(BinaryOp.LESS, tag, ir.Const(first + half, Scalar.UINT32, span), span)
    return build.select(is_early, _chosen(tag, cases[:half], first), _chosen(tag, cases[half:], first + half), span)


def _shifted(bits: ir.Expr, count: int) -> ir.Expr:
    """Moves the bits up by so many bytes."""
    return build.binary(BinaryOp.SHIFT_LEFT, bits, build.int32(8 * count, bits.span), bits.span, plain=True)
