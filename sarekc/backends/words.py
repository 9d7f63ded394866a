"""Takes values apart into unsigned words, and puts them together again, as IR. All targets are little-endian.

This stands in for a union in GLSL, and for a pointer cast wherever that would push an array out of registers.
A word is never narrower than a scalar in it, so no scalar lies across two.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from sarekc.backends.target import unsigned_of
from sarekc.diagnostics.span import Span
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Member, Opaque, Record, Scalar, Type, Variant


def word_type(type_: Type) -> Scalar:
    return Scalar.UINT64 if layout_of(type_).alignment >= 8 else Scalar.UINT32


@lru_cache(maxsize=4096)
def raw_record(variant: Variant) -> Record:
    """A record with the variant's layout: the tag, then the payload as words. In GLSL it is the variant's struct."""
    layout, word = layout_of(variant), word_type(variant)
    count = (layout.size - layout.offsets[0]) * 8 // word.bits
    words = (Member(f"word{number}", word) for number in range(count))
    return Record(variant.name, variant.spelling, (Member("tag", Scalar.INT32), *words))


def holds(type_: Type, kind: type[Variant | Opaque]) -> bool:
    """Whether the type is of that kind, or has such a part."""
    return kind in _kinds_in(type_)


# Types share their parts, so a walk that did not remember could take exponential time.
@lru_cache(maxsize=4096)
def _kinds_in(type_: Type) -> frozenset[type]:
    parts = [member.type for member in type_.members] if isinstance(type_, Record) else []
    if isinstance(type_, Variant):
        parts = [case.payload for case in type_.cases if case.payload is not None]
    return frozenset({type(type_)}).union(*map(_kinds_in, parts))


def pack(values: Sequence[ir.Expr], word: Scalar, count: int, span: Span) -> list[ir.Expr]:
    """`count` words that hold the values end to end, and zeros elsewhere. Each value is read many times."""
    words = [build.zero(word, span)] * count
    for number, value in enumerate(values):
        for offset, scalar in _scalars(value, number * layout_of(value.type).size):
            index, shift = divmod(offset * 8, word.bits)
            bits = build.convert(_bits_of(scalar), word, span)
            placed = build.binary(BinaryOp.SHIFT_LEFT, bits, build.int32(shift, span), span, plain=True)
            words[index] = build.binary(BinaryOp.BIT_OR, words[index], placed, span)
    return words


def unpack(type_: Type, offset: int, words: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """The value that starts `offset` bytes into the words."""
    if not isinstance(type_, Scalar):
        record = _as_record(type_)
        placed = zip(record.members, layout_of(record).offsets, strict=True)
        members = tuple(unpack(member.type, offset + start, words, span) for member, start in placed)
        return ir.MakeRecord(members, type_, span)  # type: ignore[arg-type]
    index, shift = divmod(offset * 8, build.scalar_type(words[0]).bits)
    shifted = build.binary(BinaryOp.SHIFT_RIGHT_LOGICAL, words[index], build.int32(shift, span), span, plain=True)
    bits = build.convert(shifted, unsigned_of(type_), span)
    if type_ is Scalar.BOOL:
        return build.binary(BinaryOp.NOT_EQUAL, bits, build.zero(Scalar.UINT32, span), span)
    return build.bitcast(bits, type_, span) if type_.is_float else build.convert(bits, type_, span)


def constant_words(value: ir.MakeVariant) -> list[int]:
    """The payload of a constant variant, as the words of its raw record."""
    size = word_type(value.type).bits
    bits = 0 if value.payload is None else constant_bits(value.payload)
    return [bits >> (size * number) & ((1 << size) - 1) for number in range(len(raw_record(value.type).members) - 1)]


def constant_bits(value: ir.Expr) -> int:
    """The bytes of a constant in memory, as one little-endian number."""
    offsets = layout_of(value.type).offsets
    if isinstance(value, ir.MakeRecord):
        return sum(constant_bits(member) << 8 * start for member, start in zip(value.members, offsets, strict=True))
    if isinstance(value, ir.MakeVariant):
        return value.tag | (0 if value.payload is None else constant_bits(value.payload) << 8 * offsets[0])
    return arithmetic.to_bits(value.value, value.type) if isinstance(value, ir.Const) else 0


def _as_record(type_: Type) -> Record:
    assert isinstance(type_, (Record, Variant)), f"{type_} has no words"
    return raw_record(type_) if isinstance(type_, Variant) else type_


def _scalars(value: ir.Expr, offset: int) -> Iterator[tuple[int, ir.Expr]]:
    if isinstance(value.type, Scalar):
        yield offset, value
        return
    record = _as_record(value.type)
    for index, (member, start) in enumerate(zip(record.members, layout_of(record).offsets, strict=True)):
        yield from _scalars(ir.Field(value, index, member.type, value.span), offset + start)


def _bits_of(value: ir.Expr) -> ir.Expr:
    type_, span = build.scalar_type(value), value.span
    if type_ is Scalar.BOOL:
        return build.select(value, ir.Const(1, Scalar.UINT32, span), ir.Const(0, Scalar.UINT32, span), span)
    return (build.bitcast if type_.is_float else build.convert)(value, unsigned_of(type_), span)
