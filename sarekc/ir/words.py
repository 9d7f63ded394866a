"""Takes values apart into unsigned words, and puts them together again, as IR. All targets are little-endian.

This takes the place of a union, and of a pointer cast wherever that would push an array out of registers.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from sarekc.diagnostics.span import Span
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, raw_record
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Member, Opaque, Record, Scalar, ShortVector, Type, Variant, parts_of


def reinterpreted(value: ir.Expr, type_: Scalar) -> ir.Expr:
    """The same bits as another number of the same width."""
    if build.scalar_type(value).is_float == type_.is_float:
        return build.convert(value, type_, value.span)
    return build.bitcast(value, type_, value.span)


def short_vector(lane: Scalar, lanes: int) -> Scalar | ShortVector:
    return lane if lanes == 1 else ShortVector(lane, lanes)


def lane_type(chunk: Type) -> Scalar:
    assert isinstance(chunk, (Scalar, ShortVector))
    return chunk.lane if isinstance(chunk, ShortVector) else chunk


def lanes_of(chunk: ir.Expr) -> list[ir.Expr]:
    """A scalar is its own only lane."""
    if not isinstance(chunk.type, ShortVector):
        return [chunk]
    return [build.lane(chunk, build.int32(number, chunk.span), chunk.span) for number in range(chunk.type.lanes)]


def from_lanes(lanes: Sequence[ir.Expr], chunk: Type) -> ir.Expr:
    return ir.MakeVector(tuple(lanes), chunk, lanes[0].span) if isinstance(chunk, ShortVector) else lanes[0]


def holds(type_: Type, kind: type[Variant | Opaque]) -> bool:
    """Whether the type is of that kind, or has such a part."""
    return kind in _kinds_in(type_)


# Types share their parts, so a walk that did not remember could take exponential time.
@lru_cache(maxsize=4096)
def _kinds_in(type_: Type) -> frozenset[type]:
    return frozenset({type(type_)}).union(*map(_kinds_in, parts_of(type_)))


def pack(values: Sequence[ir.Expr], word: Scalar, count: int, span: Span) -> list[ir.Expr]:
    """`count` words that hold the values end to end, and zeros elsewhere. Each value is read many times."""
    words = [build.zero(word, span)] * count
    for number, value in enumerate(values):
        for offset, scalar in scalars_of(value, number * layout_of(value.type).size):
            index, shift = divmod(offset * 8, word.bits)
            bits = build.convert(bits_of(scalar), word, span)
            placed = build.binary(BinaryOp.SHIFT_LEFT, bits, build.int32(shift, span), span, plain=True)
            words[index] = build.binary(BinaryOp.BIT_OR, words[index], placed, span)
    return words


def unpack(type_: Type, offset: int, words: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """The value that starts `offset` bytes into the words."""
    if not isinstance(type_, Scalar):
        return from_members(type_, lambda member, start: unpack(member.type, offset + start, words, span), span)
    index, shift = divmod(offset * 8, build.scalar_type(words[0]).bits)
    shifted = build.binary(BinaryOp.SHIFT_RIGHT_LOGICAL, words[index], build.int32(shift, span), span, plain=True)
    bits = build.convert(shifted, type_.unsigned, span)
    if type_ is Scalar.BOOL:
        return build.binary(BinaryOp.NOT_EQUAL, bits, build.zero(Scalar.UINT32, span), span)
    return reinterpreted(bits, type_)


def from_members(type_: Type, make: Callable[[Member, int], ir.Expr], span: Span) -> ir.Expr:
    """A record, or a variant from its tag and words. `make` gives each member's value, and is told its offset."""
    record = _as_record(type_)
    made = ir.MakeRecord(tuple(map(make, record.members, layout_of(record).offsets)), record, span)
    return ir.Reinterpret(made, type_, span) if isinstance(type_, Variant) else made


def members_of(value: ir.Expr) -> list[ir.Expr]:
    """The members of a record, or the tag and the words of a variant."""
    record = _as_record(value.type)
    whole = value if record is value.type else ir.Reinterpret(value, record, value.span)
    return [ir.Field(whole, index, member.type, value.span) for index, member in enumerate(record.members)]


def _as_record(type_: Type) -> Record:
    assert isinstance(type_, (Record, Variant)), f"{type_} has no words"
    return raw_record(type_) if isinstance(type_, Variant) else type_


def scalars_of(value: ir.Expr, offset: int) -> Iterator[tuple[int, ir.Expr]]:
    if isinstance(value.type, Scalar):
        yield offset, value
        return
    for member, start in zip(members_of(value), layout_of(_as_record(value.type)).offsets, strict=True):
        yield from scalars_of(member, offset + start)


def bits_of(value: ir.Expr) -> ir.Expr:
    type_, span = build.scalar_type(value), value.span
    if type_ is Scalar.BOOL:
        return build.select(value, ir.Const(1, Scalar.UINT32, span), ir.Const(0, Scalar.UINT32, span), span)
    return reinterpreted(value, type_.unsigned)


def constant_bits(value: ir.Expr) -> int:
    """The bytes of a constant in memory, as one little-endian number."""
    offsets = layout_of(value.type).offsets
    if isinstance(value, ir.MakeRecord):
        return sum(constant_bits(member) << 8 * start for member, start in zip(value.members, offsets, strict=True))
    if isinstance(value, ir.MakeVariant):
        return value.tag | (0 if value.payload is None else constant_bits(value.payload) << 8 * offsets[0])
    return arithmetic.to_bits(value.value, value.type) if isinstance(value, ir.Const) else 0
