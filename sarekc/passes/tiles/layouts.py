"""Says which thread holds which element of a tile, and in which of its registers.

Sides and numbers of threads are powers of two, so a layout only has to say where each bit of a row or a column comes
from: a bit of the thread's number, or a bit of the register's. Here 8 threads hold a tile of 4 by 8:

    registers: col 1, col 2             row = thread / 2
    threads:   col 4, row 1, row 2      col = 4 * (thread mod 2) + register

A bit of the thread's number that goes nowhere makes copies: threads that differ only there hold the same elements.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sarekc.frozen import frozen

ROW, COL = 0, 1
LANE_BITS = 5
"""Layouts suit warps of 32 lanes. They are right for any width."""


class Bit(NamedTuple):
    """The bit of a row or a column whose value is `weight`."""

    axis: int
    weight: int


def log2(power: int) -> int:
    return power.bit_length() - 1


def bits_of(axis: int, side: int, least: int = 1) -> list[Bit]:
    """The bits of an index below `side`, from the weight `least` upwards."""
    return [Bit(axis, 1 << power) for power in range(log2(least), log2(side))]


@frozen
class Layout:
    """What each bit of a register's number, and of a thread's, adds to an element's place. The lowest bits are first.

    Each bit of the row and of the column is listed once.
    """

    registers: tuple[Bit, ...]
    threads: tuple[Bit | None, ...]

    @property
    def count(self) -> int:
        """The number of elements in each thread."""
        return 1 << len(self.registers)

    def side(self, axis: int) -> int:
        return 1 << sum(bit is not None and bit.axis == axis for bit in (*self.registers, *self.threads))

    @property
    def run(self) -> int:
        """How many neighbours in a row lie in neighbouring registers."""
        length = 1
        while self.registers[log2(length) : log2(length) + 1] == (Bit(COL, length),):
            length *= 2
        return length

    @property
    def warp_run(self) -> int:
        """How many neighbours in a row a warp touches when each lane takes one run."""
        length = self.run
        while Bit(COL, length) in self.threads[:LANE_BITS]:
            length *= 2
        return length

    def runs(self, length: int) -> "Layout":
        """The places of the first elements of the runs of that length, as if each run were one register."""
        return Layout(self.registers[log2(length) :], self.threads)

    def transposed(self) -> "Layout":
        registers = tuple([Bit(1 - bit.axis, bit.weight) for bit in self.registers])
        return Layout(registers, tuple([bit and Bit(1 - bit.axis, bit.weight) for bit in self.threads]))

    def narrowed(self, rows: int, cols: int) -> "Layout":
        """For a tile that stretches to this one: each thread holds what stretches to its own elements."""
        sides = (rows, cols)
        registers = tuple([bit for bit in self.registers if bit.weight < sides[bit.axis]])
        threads = tuple([bit if bit and bit.weight < sides[bit.axis] else None for bit in self.threads])
        return Layout(registers, threads)


def padded(bits: Iterable[Bit | None], threads: int) -> tuple[Bit | None, ...]:
    """The bits of a thread's number. Threads for which there is nothing left hold copies."""
    listed = tuple(bits)
    return listed + (None,) * (log2(threads) - len(listed))


def blocked(rows: int, cols: int, threads: int, run: int) -> Layout:
    """The layout for moving a tile to or from memory, in accesses of `run` elements.

    A warp's lanes lie along a row, so that their accesses are adjacent. The warps take different rows, so that a row is
    reduced within a warp if there are enough of them.
    """
    run = min(run, cols)
    across, down = bits_of(COL, cols, run), bits_of(ROW, rows)
    order = [*across[:LANE_BITS], *down, *across[LANE_BITS:]]
    spread = order[: log2(threads)]
    kept = [bit for bit in (*across, *down) if bit not in spread]
    return Layout((*bits_of(COL, run), *kept), padded(spread, threads))


def shared_out(sides: Sequence[int], least: Sequence[int], parts: int, rows_first: bool = False) -> list[int]:
    """How many ways to cut each side, for at most `parts` patches, as square as can be and no smaller than `least`."""
    cuts = [1, 1]
    while cuts[ROW] * cuts[COL] < parts:
        axes = [axis for axis in (ROW, COL) if sides[axis] // cuts[axis] > least[axis]]
        if not axes:
            break
        cuts[axes[0] if rows_first else max(axes, key=lambda axis: (sides[axis] // cuts[axis], -sides[axis]))] *= 2
    return cuts
