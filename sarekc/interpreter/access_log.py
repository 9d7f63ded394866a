"""Keeps all the accessors of cells that several threads touch, in a kernel that orders its threads by messages.

Three things keep this small. Neighbouring threads that touch a cell at once take one entry, a thread's later access
replaces its earlier one, and writes that change a cell make the accesses before them irrelevant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.ordering import NEXT_THREAD, Ordering

_MOST_UNSORTED = 1 << 18
_MOST_UNSORTED_PARTS = 1024


class Generations:
    """For each cell, the ticks of the last two plain writes that changed its value, or zero.

    Such a write is ordered after every earlier access, so a thread that is ordered after it need not be checked against
    those. Only a write of the same value may be unordered with it, and that is checked against the generation before.
    """

    def __init__(self, size: int) -> None:
        self.current = np.zeros(size, np.int64)
        self.previous = np.zeros(size, np.int64)

    def begin(self, cells: Array, tick: int) -> None:
        # The pages of `previous` take no memory until some cell on them changes for a second time.
        if (ending := self.current.take(cells)).any():
            self.previous[cells] = ending
        self.current[cells] = tick


class Runs(NamedTuple):
    """Run-length encoded accesses: `counts[k]` neighbours in one block, from `stamps[k]` on, touch `cells[k]`."""

    cells: Array
    stamps: Array
    counts: Array

    @property
    def size(self) -> int:
        return len(self.cells)

    def where(self, chosen: Array) -> "Runs":
        return Runs(self.cells[chosen], self.stamps[chosen], self.counts[chosen])

    def at(self, cells: Array) -> "Runs":
        """Those that touch some cells. The runs must be sorted by cell."""
        starts, ends = self.cells.searchsorted(cells), self.cells.searchsorted(cells, "right")
        return self.where(starts.repeat(ends - starts) + _ranks(ends - starts))

    def singly(self) -> "Runs":
        """With a run for each thread."""
        stamps = self.stamps.repeat(self.counts) + NEXT_THREAD * _ranks(self.counts)
        return Runs(self.cells.repeat(self.counts), stamps, np.ones(len(stamps), np.int16))


def joined(parts: Sequence[Runs]) -> Runs:
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def _ranks(counts: Array) -> Array:
    """0 to `count - 1` for each count, end to end."""
    ranks: Array = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return ranks


class AccessLog:
    """A log of accesses that can be searched by cell, in the form of a log-structured merge tree."""

    def __init__(self, ordering: Ordering, generations: Generations) -> None:
        self._ordering = ordering
        self._generations = generations
        self._levels: list[Runs] = []
        self._unsorted: list[Runs] = []
        self._unsorted_size = 0

    def add(self, cells: Array, stamps: Array) -> None:
        if not len(cells):
            return
        follows = (cells[1:] == cells[:-1]) & (stamps[1:] == stamps[:-1] + NEXT_THREAD)
        follows &= (stamps[1:] ^ stamps[:-1]) >> self._ordering.block_bits == 0
        starts = np.flatnonzero(np.concatenate(([True], ~follows)))
        counts = np.diff(starts, append=len(cells)).astype(np.int16)
        self._unsorted.append(Runs(cells[starts].astype(np.int32), stamps[starts], counts))
        self._unsorted_size += len(starts)
        if self._unsorted_size > _MOST_UNSORTED or len(self._unsorted) > _MOST_UNSORTED_PARTS:
            self._sort()

    def _sort(self) -> None:
        if self._unsorted:
            level = self._merged(self._unsorted)
            self._unsorted, self._unsorted_size = [], 0
            while self._levels and self._is_worth_merging(self._levels[-1], level):
                level = self._merged([self._levels.pop(), level])
            self._levels.append(level)

    def _is_worth_merging(self, older: Runs, newer: Runs) -> bool:
        """Once the run has moved on to later blocks, a merge finds little to drop, and a large one is only a cost."""
        if older.size > 2 * newer.size:
            return False
        mask = self._ordering.accessor_mask
        return older.size < _MOST_UNSORTED // 2 or bool((older.stamps & mask).min() >= (newer.stamps & mask).min())

    def _merged(self, parts: Sequence[Runs]) -> Runs:
        """Sorted by cell, without the runs that a write or a later run of the same threads has made irrelevant."""
        runs, mask = joined(parts), self._ordering.accessor_mask
        runs = runs.where(runs.stamps >= self._generations.previous.take(runs.cells))
        runs = runs.where((runs.cells.astype(np.int64) << 32 | runs.stamps & mask & 0xFFFFFFFF).argsort(kind="stable"))
        cells, stamps, counts = runs
        is_current = stamps >= self._generations.current.take(cells)
        is_repeated = (cells[1:] == cells[:-1]) & ((stamps[1:] ^ stamps[:-1]) & mask == 0)
        is_repeated &= (stamps[1:] >= stamps[:-1]) & (counts[1:] >= counts[:-1]) & (is_current[1:] == is_current[:-1])
        return runs.where(np.append(~is_repeated, True)) if is_repeated.any() else runs

    def levels(self) -> list[Runs]:
        """The whole log, in parts that are each sorted by cell."""
        self._sort()
        return self._levels
