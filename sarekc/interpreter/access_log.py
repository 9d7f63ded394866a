"""Logs every access to a cell that several threads share, for kernels that synchronise with fences and atomics.

Three things keep the log small. Adjacent threads that access a cell at the same time share one entry. A thread's later
access replaces its earlier one. A write that changes a cell's value makes the accesses before it irrelevant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.ordering import NEXT_THREAD, Ordering

_MOST_UNSORTED = 1 << 18
_MOST_UNSORTED_PARTS = 1024
_RUN_BITS = 15
"""A run stays within these low bits of its stamps, so that its count fits in 16 bits even for a large tile."""


class Generations:
    """For each cell, the ticks of the last two non-atomic writes that changed its value, or zero if there are none.

    Each such write starts a *generation*. It is ordered after every earlier access, so a thread that is ordered after
    it need not be checked against those accesses. Only a write of the same value may be unordered with it, and such a
    write is checked against the previous generation.
    """

    def __init__(self, size: int) -> None:
        self.current = np.zeros(size, np.int64)
        self.previous = np.zeros(size, np.int64)

    def begin(self, cells: Array, tick: int) -> None:
        # The pages of `previous` use no memory until one of their cells changes for a second time.
        if (ending := self.current.take(cells)).any():
            self.previous[cells] = ending
        self.current[cells] = tick


class Runs(NamedTuple):
    """A run-length encoded list of accesses.

    Run `k` stands for `counts[k]` adjacent threads of one block that access `cells[k]`. The first of them has the stamp
    `stamps[k]`.
    """

    cells: Array
    stamps: Array
    counts: Array

    @property
    def size(self) -> int:
        return len(self.cells)

    def where(self, chosen: Array) -> "Runs":
        return Runs(self.cells[chosen], self.stamps[chosen], self.counts[chosen])

    def at(self, cells: Array) -> "Runs":
        """Returns the runs that access any of `cells`. The runs must be sorted by cell."""
        starts, ends = self.cells.searchsorted(cells), self.cells.searchsorted(cells, "right")
        return self.where(starts.repeat(ends - starts) + _ranks(ends - starts))

    def singly(self) -> "Runs":
        """Expands the runs so that each has a single thread."""
        stamps = self.stamps.repeat(self.counts) + NEXT_THREAD * _ranks(self.counts)
        return Runs(self.cells.repeat(self.counts), stamps, np.ones(len(stamps), np.int16))


def joined(parts: Sequence[Runs]) -> Runs:
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def _ranks(counts: Array) -> Array:
    """Concatenates the ranges from 0 to `count - 1`, one for each count."""
    ranks: Array = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return ranks


class AccessLog:
    """A log of accesses that can be searched by cell, stored as a log-structured merge tree."""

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
        follows &= (stamps[1:] ^ stamps[:-1]) >> min(self._ordering.block_bits, _RUN_BITS) == 0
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
        """Decides whether to merge two levels.

        Large levels from different blocks have few duplicates, so merging them only costs time.
        """
        if older.size > 2 * newer.size:
            return False
        mask = self._ordering.accessor_mask
        return older.size < _MOST_UNSORTED // 2 or bool((older.stamps & mask).min() >= (newer.stamps & mask).min())

    def _merged(self, parts: Sequence[Runs]) -> Runs:
        """Merges runs and sorts them by cell, dropping those superseded by a write or by a later run of the same
        threads.
        """
        runs, mask = joined(parts), self._ordering.accessor_mask
        runs = runs.where(runs.stamps >= self._generations.previous.take(runs.cells))
        runs = runs.where((runs.cells.astype(np.int64) << 32 | runs.stamps & mask & 0xFFFFFFFF).argsort(kind="stable"))
        cells, stamps, counts = runs
        is_current = stamps >= self._generations.current.take(cells)
        is_repeated = (cells[1:] == cells[:-1]) & ((stamps[1:] ^ stamps[:-1]) & mask == 0)
        is_repeated &= (stamps[1:] >= stamps[:-1]) & (counts[1:] >= counts[:-1]) & (is_current[1:] == is_current[:-1])
        return runs.where(np.append(~is_repeated, True)) if is_repeated.any() else runs

    def levels(self) -> list[Runs]:
        """Returns the whole log, as levels that are each sorted by cell."""
        self._sort()
        return self._levels
