"""A window: the cells of a vector that a group touches around one index, held in a private array.

With a width of 4, the loads `a[i - 1]`, `a[i]` and `a[i + 1]` share a window of six cells:

    a_cells[3] <- a[i - 1]
    Array.blit_aligned a i a_cells 4 4
    a_cells[8] <- a[i + 4]

A cell is numbered from the start of the aligned chunk that the first member's `anchor` points into.
"""

from collections.abc import Iterator
from functools import cached_property
from math import gcd

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, WORD_BYTES, layout_of, widest_access
from sarekc.ir.operators import Space
from sarekc.ir.types import Record, Scalar, Type, parts_of
from sarekc.passes.rewriting import advanced, repeatable
from sarekc.passes.widen.neighbours import Neighbours, Offsets, span_of

# With more than this for one access, the chunks that a warp moves at once lie too far apart.
_LONGEST_BYTES = 64


class Window:
    """`count` elements make a chunk, and `anchor` is `residue` elements into one.

    `loaded` has the cells that are read before the members run, and `stored` those that are written afterwards.
    """

    def __init__(self, memory: ir.Memory, anchor: ir.Expr, offsets: Offsets, count: int, residue: int) -> None:
        self.memory, self.anchor, self.offsets = memory, anchor, offsets
        self.count, self.residue = count, residue
        self.loaded: set[int] = set()
        self.stored: set[int] = set()
        self._element_bytes = layout_of(memory.element).size

    def is_near(self, distance: int) -> bool:
        """Whether an index this far from the anchor belongs here."""
        return abs(distance) <= max(span_of(self.offsets), self.count)

    def cells(self, distance: int) -> set[int]:
        return {self.residue + distance + offset for offset in self.offsets}

    def slot(self, distance: int) -> int:
        """The first member's index into `array`. As for `array`, no cell may be added afterwards."""
        return self.residue + distance - self._lowest

    @property
    def chunk_bytes(self) -> int:
        return widest_access(self.count * self._element_bytes)

    @cached_property
    def _lowest(self) -> int:
        return min(self.loaded | self.stored) // self.count * self.count

    @cached_property
    def array(self) -> ir.Memory:
        length = max(self.loaded | self.stored) - self._lowest + 1
        return ir.Memory(f"{self.memory.name}_cells", Space.PRIVATE, self.memory.element, self.anchor.span, length)

    def moves(self, is_read_only: bool) -> tuple[list[ir.Stmt], list[ir.Stmt]]:
        """The statements that go before the members run, and those that go after."""
        span = self.anchor.span
        before: list[ir.Stmt] = [ir.Declare(self.array, span)]
        anchor = self.anchor if isinstance(self.anchor, ir.Address) else build.convert(self.anchor, Scalar.INT32, span)
        anchor = repeatable(anchor, f"{self.memory.name}_at", before)

        def move(cell: int, count: int, is_store: bool) -> ir.Stmt:
            outside = self.memory, advanced(anchor, cell - self.residue)
            inside = self.array, build.int32(cell - self._lowest, span)
            source, destination = (inside, outside) if is_store else (outside, inside)
            if count > 1:
                return ir.Copy(*source, *destination, count, span)
            return ir.Store(*destination, (), build.load(*source, span), span)

        # An aligned chunk starts inside the vector or the row, so it lies inside if a cell at or past its end is used.
        readable = range(self._lowest, max(self.loaded, default=0) + 1) if is_read_only else self.loaded
        before += (
            move(*piece, False) for piece in self._pieces(self.loaded, set(readable), _counts(self.memory, self.count))
        )
        return before, [move(*piece, True) for piece in self._pieces(self.stored, self.stored, [self.count])]

    def _pieces(self, needed: set[int], allowed: set[int], counts: list[int]) -> Iterator[tuple[int, int]]:
        """The first cell and the length of each access that moves the needed cells, and only allowed ones.

        `counts` are the lengths to try, longest first. What fits none of them moves a cell at a time.
        """
        count, *shorter = counts or [1]
        for start in sorted({cell // count * count for cell in needed}):
            chunk = set(range(start, start + count))
            if count == 1 or (chunk <= allowed and len(chunk & needed) > 1):
                yield start, count
            else:
                yield from self._pieces(chunk & needed, allowed, shorter)


def window_at(memory: ir.Memory, index: ir.Expr, neighbours: Neighbours) -> Window | None:
    """An empty window round an index, if the members' cells lie close together in chunks of a known alignment."""
    offsets, layout = neighbours.offsets(index), layout_of(memory.element)
    if not offsets or not any(offsets) or not _is_solid(memory.element):
        return None
    if (max(offsets) - min(offsets) + 1) * layout.size > _LONGEST_BYTES:
        return None
    longest = min(max(WIDEST_ACCESS_BYTES // gcd(layout.size, WIDEST_ACCESS_BYTES), 2), span_of(offsets))
    for count in _counts(memory, longest):
        if found := neighbours.residue(index, count):
            neighbours.assume(found[1])
            return Window(memory, index, offsets, count, found[0])
    return None


def _counts(memory: ir.Memory, longest: int) -> list[int]:
    """The powers of two, from `longest` down, at which a chunk is wider than the accesses to its elements would be."""
    layout = layout_of(memory.element)
    counts = (longest >> halvings for halvings in range(longest.bit_length() - 1))
    return [count for count in counts if widest_access(count * layout.size) >= max(WORD_BYTES, 2 * layout.alignment)]


def _is_solid(type_: Type) -> bool:
    """Whether every byte belongs to a number, so that a chunk holds nothing but values."""
    if not isinstance(type_, Record):
        return isinstance(type_, Scalar)
    size, parts = layout_of(type_).size, parts_of(type_)
    return size <= _LONGEST_BYTES and size == sum(layout_of(part).size for part in parts) and all(map(_is_solid, parts))
