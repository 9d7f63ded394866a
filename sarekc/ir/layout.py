"""Where the bytes of a value lie. It is C's layout, and the same on every target and on the host."""

from collections.abc import Iterable
from functools import lru_cache
from typing import assert_never

from sarekc.frozen import frozen
from sarekc.ir.types import FRAGMENT_SIDE, Fragment, Member, Opaque, Record, Scalar, ShortVector, Tile, Type, Variant

TAG_BYTES = 4
WORD_BYTES = 4
# An array stays in registers only if every index is a constant. Loops over the shortest arrays are therefore written
# out, and loops over longer ones ask the target's compiler to unroll them.
LONGEST_WRITTEN_OUT = 8
LONGEST_UNROLLED = 128

WIDEST_ACCESS_BYTES = 16
FRAGMENT_ALIGNMENT = 32
"""A fragment starts at a multiple of this many bytes."""

TENSOR_MAP_BYTES = 128
"""The size of CUDA's `CUtensorMap`."""


@frozen
class Layout:
    """The size and alignment of a type, in bytes.

    `offsets` has one item for each member of a record. For a variant its one item is where the payloads start.
    """

    size: int
    alignment: int
    offsets: tuple[int, ...] = ()


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def struct_layout(members: Iterable[Layout]) -> Layout:
    end, alignment, offsets = 0, 1, []
    for member in members:
        offsets.append(round_up(end, member.alignment))
        end = offsets[-1] + member.size
        alignment = max(alignment, member.alignment)
    return Layout(round_up(end, alignment), alignment, tuple(offsets))


@lru_cache(maxsize=4096)
def layout_of(type_: Type) -> Layout:
    match type_:
        case Scalar():
            return Layout(type_.bits // 8, type_.bits // 8)
        case Record():
            return struct_layout(layout_of(member.type) for member in type_.members)
        case Variant():
            payloads = [layout_of(case.payload) for case in type_.cases if case.payload is not None]
            union = Layout(max((p.size for p in payloads), default=0), max((p.alignment for p in payloads), default=1))
            whole = struct_layout([Layout(TAG_BYTES, TAG_BYTES), union])
            return Layout(whole.size, whole.alignment, whole.offsets[1:])
        case Opaque():
            return Layout(type_.size, widest_access(type_.size))
        case Fragment():
            return Layout(FRAGMENT_SIDE * FRAGMENT_SIDE * type_.element.bits // 8, FRAGMENT_ALIGNMENT)
        case ShortVector():
            return Layout(type_.lanes * type_.lane.bits // 8, type_.lanes * type_.lane.bits // 8)
        case Tile():
            each = layout_of(type_.element)
            return Layout(type_.rows * type_.cols * each.size, each.alignment)
        case _:
            assert_never(type_)


def widest_access(size: int) -> int:
    """The widest load, in bytes, that tiles `size` bytes exactly."""
    return min(size & -size, WIDEST_ACCESS_BYTES)


def word_type(type_: Type) -> Scalar:
    """The words that a value is cut into. None is narrower than a scalar in it, so no scalar lies across two."""
    return Scalar.UINT64 if layout_of(type_).alignment >= 8 else Scalar.UINT32


@lru_cache(maxsize=4096)
def raw_record(variant: Variant) -> Record:
    """A record with the variant's layout: the tag, then the payload as words."""
    layout, word = layout_of(variant), word_type(variant)
    count = (layout.size - layout.offsets[0]) * 8 // word.bits
    words = (Member(f"word{number}", word) for number in range(count))
    return Record(variant.name, variant.spelling, (Member("tag", Scalar.INT32), *words))
