"""Describes the running threads: the shape of a launch, a batch of its blocks, and subsets of a batch's threads."""

from collections.abc import Sequence
from math import prod

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Span
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.fault import Fault
from sarekc.ir.nodes import Shape
from sarekc.ir.operators import Place, Scope


class Geometry:
    """The grid, block shape and warp size of a launch.

    A thread's *name* is an integer that is unique in the launch. Its low `block_bits` bits are the thread's index in
    its block, and its high bits are the block's number.
    """

    def __init__(self, grid: Shape, block: Shape, warp_size: int) -> None:
        self.grid = grid
        self.block = block
        self.warp_size = warp_size
        self.blocks = prod(grid)
        self.block_size = prod(block)
        self.warp_bits = warp_size.bit_length() - 1
        self.block_bits = max((self.block_size - 1).bit_length(), self.warp_bits)
        self.name_bits = self.block_bits + self.blocks.bit_length()

    def size_of(self, scope: Scope) -> int:
        return self.warp_size if scope is Scope.WARP else self.block_size

    def describe(self, name: int) -> str:
        block, thread = divmod(name, 1 << self.block_bits)
        return f"thread {_coordinates(thread, self.block)} of block {_coordinates(block, self.grid)}"

    def describe_warp(self, name: int) -> str:
        block, thread = divmod(name, 1 << self.block_bits)
        return f"warp {thread >> self.warp_bits} of block {_coordinates(block, self.grid)}"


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

    def __init__(self, geometry: Geometry, first_block: int, blocks: int) -> None:
        self.geometry = geometry
        self.first_block = first_block
        self.blocks = blocks
        self.everyone = Threads(np.arange(blocks * geometry.block_size))
        self.block_of = np.arange(blocks).repeat(geometry.block_size)
        self._place_in_block = self.everyone.ids - self.block_of * geometry.block_size
        self.names = ((self.block_of + first_block) << geometry.block_bits) | self._place_in_block
        self._positions: dict[tuple[Place, int], Array] = {}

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

    def groups(self, ids: Array, scope: Scope) -> Array:
        """Returns, for each thread, a number that identifies its warp or its block."""
        bits = self.geometry.warp_bits if scope is Scope.WARP else self.geometry.block_bits
        return self.pick(self.names, ids) >> bits

    def describe(self, thread: int) -> str:
        return self.geometry.describe(int(self.names[thread]))

    def fault(
        self, code: str, message: str, span: Span, thread: int, hint: str | None = None, note: Note | None = None
    ) -> Fault:
        return Fault(Diagnostic(code, f"{message}, in {self.describe(thread)}", span, hint, (note,) if note else ()))
