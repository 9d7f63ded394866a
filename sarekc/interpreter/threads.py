"""Describes the running threads: the shape of a launch, a batch of its blocks, and subsets of a batch's threads."""

from collections.abc import Sequence
from math import prod

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.fault import Fault
from sarekc.ir.nodes import Shape
from sarekc.ir.operators import Place, Scope


class Geometry:
    """The grid, block shape and warp size of a launch.

    A thread's *name* is an integer that is unique in the launch. Its low `block_bits` bits are the thread's index in
    its block, and its high bits are the block's number. The elements of a tile are named in the same way, so
    `widest` is the most threads or elements that a block has.

    A fused grid has a section for each chain. Messages number its blocks from its start, as the user's launch does.
    """

    def __init__(self, grid: Shape, block: Shape, warp_size: int, most_elements: int) -> None:
        self.grid = grid
        self.block = block
        self.warp_size = warp_size
        self.blocks = prod(grid)
        self.block_size = prod(block)
        self.warp_bits = warp_size.bit_length() - 1
        self.widest = max(self.block_size, most_elements)
        self.block_bits = max((self.widest - 1).bit_length(), self.warp_bits)
        self.name_bits = self.block_bits + self.blocks.bit_length()
        self.section_starts = [0]

    def size_of(self, scope: Scope) -> int:
        return self.warp_size if scope is Scope.WARP else self.block_size

    def describe(self, name: int, tile_cols: int) -> str:
        """Describes a thread or, if `tile_cols` is not 0, an element of a tile that has so many columns."""
        block, place = divmod(name, 1 << self.block_bits)
        who = (
            f"element {divmod(place, tile_cols)} of a tile"
            if tile_cols
            else f"thread {_coordinates(place, self.block)}"
        )
        return f"{who} of {self.describe_block(block)}"

    def describe_warp(self, name: int) -> str:
        block, thread = divmod(name, 1 << self.block_bits)
        return f"warp {thread >> self.warp_bits} of {self.describe_block(block)}"

    def describe_block(self, block: int) -> str:
        return f"block {_coordinates(min(block - start for start in self.section_starts if start <= block), self.grid)}"


def _coordinates(number: int, shape: Shape) -> str:
    x, y, z = number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
    return str((x, y, z) if shape[2] > 1 else (x, y) if shape[1] > 1 else x)


class Threads:
    """A non-empty set of threads of a batch. `ids` is sorted, and counts from the batch's first thread."""

    __slots__ = ("count", "ids")

    def __init__(self, ids: Array) -> None:
        self.ids = ids
        self.count = len(ids)

    def split(self, mask: Array) -> tuple["Threads | None", "Threads | None"]:
        """Splits the threads into those for which `mask` is true and the rest. An empty part is None."""
        chosen = np.count_nonzero(mask)
        if chosen == len(mask):
            return self, None
        if chosen == 0:
            return None, self
        return Threads(self.ids[mask]), Threads(self.ids[~mask])


class Batch:
    """Consecutive blocks that are interpreted together, in lockstep."""

    tile_cols = 0
    """The number of columns of a tile, if the threads are its elements."""

    def __init__(self, geometry: Geometry, first_block: int, blocks: int) -> None:
        self.geometry = geometry
        self.first_block = first_block
        self.blocks = blocks
        self._populate(np.arange(blocks), geometry.block_size)

    def _populate(self, running: Array, size: int) -> None:
        """Gives `size` threads to each of the `running` blocks."""
        geometry, first_block = self.geometry, self.first_block
        self.everyone = Threads(np.arange(len(running) * size))
        self.block_of = running.repeat(size)
        self._place_in_block = np.tile(np.arange(size), len(running))
        self.names = ((self.block_of + first_block) << geometry.block_bits) | self._place_in_block
        self._positions: dict[tuple[Place, int], Array] = {}

    def width_of(self, threads: Threads) -> int:
        """The most items that a value may have while these threads run, counting the elements of their tiles."""
        return threads.count if self.tile_cols else threads.count * self.geometry.widest // self.geometry.block_size

    def pick(self, array: Array, ids: Array) -> Array:
        """Selects the items of the threads `ids` from an array that has an item for every thread of the batch."""
        return array if ids is self.everyone.ids else array.take(ids)

    def join(self, parts: Sequence[Threads]) -> Threads:
        if len(parts) == 1:
            return parts[0]
        if sum(part.count for part in parts) == self.everyone.count:
            return self.everyone
        return Threads(np.sort(np.concatenate([part.ids for part in parts]), kind="stable"))

    def position(self, place: Place, axis: int, threads: Threads) -> Array:
        known = self._positions.get((place, axis))
        if known is None:
            known = self._positions[place, axis] = np.atleast_1d(self._position(place, axis)).astype(np.int32)
        return known if len(known) == 1 else self.pick(known, threads.ids)

    def _position(self, place: Place, axis: int) -> Array | int:
        grid, block = self.geometry.grid, self.geometry.block
        match place:
            case Place.THREAD:
                return self._place_in_block // prod(block[:axis]) % block[axis]
            case Place.BLOCK:
                number = self.first_block if self.blocks == 1 else self.block_of + self.first_block
                return number // prod(grid[:axis]) % grid[axis]
            case Place.GLOBAL:
                return self._position(Place.BLOCK, axis) * block[axis] + self._position(Place.THREAD, axis)
            case Place.BLOCK_DIM:
                return block[axis]
            case Place.GRID_DIM:
                return grid[axis]
            case Place.GLOBAL_SIZE:
                return grid[axis] * block[axis]
            case Place.WARP_SIZE:
                return self.geometry.warp_size
            case Place.LANE:
                return self._place_in_block % self.geometry.warp_size
            case Place.WARP:
                return self._place_in_block // self.geometry.warp_size
            case Place.MULTIPROCESSORS:
                raise AssertionError("only a host reads the number of multiprocessors")

    def leaders(self, ids: Array) -> Array:
        """Returns the first real thread of the block of each thread or element."""
        return self.pick(self.block_of, ids) * self.geometry.block_size

    def groups(self, ids: Array, scope: Scope) -> Array:
        """Returns, for each thread, a number that identifies its warp or its block."""
        bits = self.geometry.warp_bits if scope is Scope.WARP else self.geometry.block_bits
        return self.pick(self.names, ids) >> bits

    def describe(self, thread: int) -> str:
        return self.geometry.describe(int(self.names[thread]), self.tile_cols)

    def fault(self, code: str, message: str, span: Span, thread: int, hint: str | None = None) -> Fault:
        return Fault(Diagnostic(code, f"{message}, in {self.describe(thread)}", span, hint))


class ElementBatch(Batch):
    """The elements of a tile in some of a batch's blocks, as if each were a thread."""

    def __init__(self, outer: Batch, running: Array, rows: int, cols: int) -> None:
        self.geometry, self.first_block, self.blocks = outer.geometry, outer.first_block, outer.blocks
        self.tile_cols = cols
        self._populate(running, rows * cols)
