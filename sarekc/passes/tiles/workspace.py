"""What all parts of the lowering share: the threads of the block, their registers, and shared memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Place, Space
from sarekc.ir.types import Type
from sarekc.passes.tiles.code import Code, Index
from sarekc.passes.tiles.layouts import COL, ROW, Bit, Layout, log2

Reader = Callable[[ir.Expr], ir.Expr]
"""Gives the element that a thread has in a register of some layout."""


class Held(NamedTuple):
    """A tile in registers."""

    array: ir.Memory
    layout: Layout

    def transposed(self) -> "Held":
        return Held(self.array, self.layout.transposed())


class Workspace(Code):
    """The code of one kernel. `prologue` defines what depends only on the thread, and `shared` has the arrays so far.

    `threads`, a power of two, hold the tiles. Any others in the block repeat the first ones' work, and write nothing.
    `lanes` is the width of a warp, if shuffles can be used. No one use of shared memory should pass `share` bytes.
    `needs_overlap` and `is_serial` are as in `TileDevice`.
    """

    def __init__(
        self, kernel: ir.Kernel, lanes: int | None, share: int, needs_overlap: bool = False, is_serial: bool = False
    ) -> None:
        super().__init__(kernel.span)
        assert kernel.block is not None
        self.block_size = prod(kernel.block)
        self.threads = 1 << log2(self.block_size)
        self.lanes = lanes if lanes and self.block_size % lanes == 0 else None
        self.share, self.needs_overlap, self.is_serial = share, needs_overlap, is_serial
        self.shared: list[ir.Memory] = []
        self._free: list[ir.Memory] = []
        self._of_thread: dict[tuple[int, ...], ir.Expr] = {}
        self.prologue = Code(kernel.span)
        number = self.index(0)
        for axis in reversed([axis for axis in range(3) if kernel.block[axis] > 1]):
            number = self.add(self.times(kernel.block[axis], number), build.position(Place.THREAD, axis, self.span))
        self.thread = self.prologue.let("thread", number)

    def from_thread(self, name: str, weights: Sequence[int]) -> ir.Expr:
        """The sum of the weights of the bits that are set in the thread's number."""
        key = tuple(weights)
        if key not in self._of_thread:
            value = self.prologue.gather(self.thread, key, is_bounded=1 << len(key) >= self.block_size)
            self._of_thread[key] = self.prologue.let(name, value)
        return self._of_thread[key]

    def first(self, layout: Layout, axis: int) -> ir.Expr:
        """The row or the column of the thread's first element."""
        return self.from_thread(("first_row", "first_col")[axis], _weights(layout.threads, axis))

    def place(self, layout: Layout, register: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        row, col = (
            self.add(self.first(layout, axis), self.gather(register, _weights(layout.registers, axis)))
            for axis in (ROW, COL)
        )
        return row, col

    def is_owner(self, layout: Layout) -> ir.Expr:
        """Whether this is the first of the threads that hold the same elements."""
        copies = sum(1 << power for power, bit in enumerate(layout.threads) if bit is None)
        if self.block_size > self.threads:
            copies |= self.threads
        if copies == 0:
            return build.boolean(True, self.span)
        lowest = copies & -copies
        if copies + lowest >= self.block_size and (copies + lowest).bit_count() == 1:
            return self.op(self.thread, "<", lowest)
        return self.op(self.op(self.thread, "land", copies), "=", 0)

    def register(self, held: Layout, bits: Sequence[Bit], number: ir.Expr) -> ir.Expr:
        """The register of `held` for a number whose bits stand for `bits`. Those that it lacks count for nothing."""
        return self.gather(number, [1 << held.registers.index(bit) if bit in held.registers else 0 for bit in bits])

    def reader(self, held: Held, layout: Layout) -> Reader:
        """For a layout in which each thread needs only elements that it has."""
        return lambda number: self.load(held.array, self.register(held.layout, layout.registers, number))

    def hold(self, name: str, element: Type, layout: Layout) -> Held:
        return Held(self.array(name, element, layout.count), layout)

    def fill(self, held: Held, reader: Reader) -> None:
        with self.loop("e", held.layout.count) as register:
            self.store(held.array, register, reader(register))

    def padded_index(self, row: Index, col: Index, pitch: int, start: Index = 0) -> ir.Expr:
        return self.add(start, self.times(pitch, row), col)

    def most_elements(self, element: Type) -> int:
        """The greatest power of two whose elements fit in one share, or 1."""
        return 1 << log2(max(self.share // layout_of(element).size, 1))

    def take(self, name: str, element: Type, length: int) -> ir.Memory:
        """A shared array of at least that length, which no thread is still reading."""
        fitting = [array for array in self._free if array.element == element and (array.length or 0) >= length]
        if fitting:
            self._free.remove(found := min(fitting, key=lambda array: array.length or 0))
            return found
        self.shared.append(array := ir.Memory(name, Space.SHARED, element, self.span, length))
        return array

    def give_back(self, *arrays: ir.Memory) -> None:
        """The caller has put a barrier after their last use."""
        self._free += arrays

    @contextmanager
    def scratch(self, name: str, element: Type, length: int) -> Iterator[ir.Memory]:
        yield (array := self.take(name, element, length))
        self.give_back(array)


def _weights(bits: Sequence[Bit | None], axis: int) -> list[int]:
    return [bit.weight if bit and bit.axis == axis else 0 for bit in bits]
