"""Keeps all the accessors of cells that several threads touch, in a kernel that orders its threads by messages.

Three things keep this small. Neighbouring threads that touch a cell at once take one entry, a thread's later access
replaces its earlier one, and writes that change a cell make the accesses before them irrelevant.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sarekc.interpreter.accesses import Access
from sarekc.interpreter.clocks import Knowledge, Mailbox, Roots
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.ordering import NEXT_THREAD, Ordering

_MOST_UNSORTED = 1 << 18


class Rival(NamedTuple):
    """An earlier access, `stamp`, that races with the thread at `position` of a new one."""

    position: int
    stamp: int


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


class _Runs(NamedTuple):
    """Run-length encoded accesses: `counts[k]` neighbours in one block, from `stamps[k]` on, touch `cells[k]`."""

    cells: Array
    stamps: Array
    counts: Array

    @property
    def size(self) -> int:
        return len(self.cells)

    def where(self, chosen: Array) -> "_Runs":
        return _Runs(self.cells[chosen], self.stamps[chosen], self.counts[chosen])

    def at(self, cells: Array) -> "_Runs":
        """Those that touch some cells. The runs must be sorted by cell."""
        starts, ends = self.cells.searchsorted(cells), self.cells.searchsorted(cells, "right")
        return self.where(starts.repeat(ends - starts) + _ranks(ends - starts))

    def singly(self) -> "_Runs":
        """With a run for each thread."""
        stamps = self.stamps.repeat(self.counts) + NEXT_THREAD * _ranks(self.counts)
        return _Runs(self.cells.repeat(self.counts), stamps, np.ones(len(stamps), np.int16))


def _joined(parts: Sequence[_Runs]) -> _Runs:
    return _Runs(*map(np.concatenate, zip(*parts, strict=True)))


def _ranks(counts: Array) -> Array:
    """0 to `count - 1` for each count, end to end."""
    ranks: Array = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return ranks


class Crowds:
    """A log of accesses that can be searched by cell, in the form of a log-structured merge tree.

    Each of the levels is sorted by cell.
    """

    def __init__(self, ordering: Ordering, generations: Generations, mailboxes: Mapping[int, Mailbox]) -> None:
        self._ordering = ordering
        self._generations = generations
        self._mailboxes = mailboxes
        self._levels: list[_Runs] = []
        self._unsorted: list[_Runs] = []
        self._unsorted_size = 0

    def add(self, cells: Array, stamps: Array) -> None:
        if not len(cells):
            return
        follows = (cells[1:] == cells[:-1]) & (stamps[1:] == stamps[:-1] + NEXT_THREAD)
        follows &= (stamps[1:] ^ stamps[:-1]) >> self._ordering.block_bits == 0
        starts = np.flatnonzero(np.concatenate(([True], ~follows)))
        counts = np.diff(starts, append=len(cells)).astype(np.int16)
        self._unsorted.append(_Runs(cells[starts].astype(np.int32), stamps[starts], counts))
        self._unsorted_size += len(starts)
        if self._unsorted_size > _MOST_UNSORTED:
            self._sort()

    def _sort(self) -> None:
        if self._unsorted:
            level = self._merged(self._unsorted)
            self._unsorted, self._unsorted_size = [], 0
            while self._levels and self._is_worth_merging(self._levels[-1], level):
                level = self._merged([self._levels.pop(), level])
            self._levels.append(level)

    def _is_worth_merging(self, older: _Runs, newer: _Runs) -> bool:
        """Once the run has moved on to later blocks, a merge finds little to drop, and a large one is only a cost."""
        if older.size > 2 * newer.size:
            return False
        mask = self._ordering.accessor_mask
        return older.size < _MOST_UNSORTED // 2 or bool((older.stamps & mask).min() >= (newer.stamps & mask).min())

    def _merged(self, parts: Sequence[_Runs]) -> _Runs:
        """Sorted by cell, without the runs that a write or a later run of the same threads has made irrelevant."""
        runs, mask = _joined(parts), self._ordering.accessor_mask
        runs = runs.where(runs.stamps >= self._generations.previous.take(runs.cells))
        runs = runs.where((runs.cells.astype(np.int64) << 32 | runs.stamps & mask & 0xFFFFFFFF).argsort(kind="stable"))
        cells, stamps, counts = runs
        is_current = stamps >= self._generations.current.take(cells)
        is_repeated = (cells[1:] == cells[:-1]) & ((stamps[1:] ^ stamps[:-1]) & mask == 0)
        is_repeated &= (stamps[1:] >= stamps[:-1]) & (counts[1:] >= counts[:-1]) & (is_current[1:] == is_current[:-1])
        return runs.where(np.append(~is_repeated, True)) if is_repeated.any() else runs

    def find_rival(self, access: Access, positions: Array, since: Array, until: Array | None = None) -> Rival | None:
        """An access from `since` on, and before `until`, that nothing orders before one of some positions."""
        if not len(positions) or not (self._levels or self._unsorted):
            return None
        self._sort()
        cells, firsts = np.unique(access.cells[positions].astype(np.int32), return_index=True)
        groups = None
        for level in self._levels:
            runs = level.at(cells)
            askers = positions[firsts][cells.searchsorted(runs.cells)]
            runs = runs.where((runs.stamps >= since[askers]) & (until is None or runs.stamps < until[askers]))
            if not runs.size:
                continue
            groups = groups or self._groups(access, positions)
            for (block, roots), group in groups.items():
                doubtful = self._doubtful(runs, access.where(group), block, roots)
                for position in group[np.isin(access.cells[group], doubtful.cells)].tolist():
                    if stamp := self._first_unordered(doubtful, access, position):
                        return Rival(position, stamp)
        return None

    def _groups(self, access: Access, positions: Array) -> dict[tuple[int, Roots], Array]:
        """Sorts positions by their block, and by what their threads have learnt in common."""
        messages, block_bits = self._ordering.messages, self._ordering.geometry.block_bits
        assert messages is not None
        names = self._ordering.batch.names[access.ids[positions]]
        groups: dict[tuple[int, Roots], list[int]] = {}
        for position, name in zip(positions.tolist(), names.tolist(), strict=True):
            groups.setdefault((name >> block_bits, messages.common_part(name)), []).append(position)
        return {key: np.array(group) for key, group in groups.items()}

    def _doubtful(self, runs: _Runs, group: Access, block: int, roots: Roots) -> _Runs:
        """The single accesses to a group's cells that are not ordered before it by what all its threads know."""
        ordering = self._ordering
        assert ordering.messages is not None
        cells, firsts = np.unique(group.cells.astype(np.int32), return_index=True)
        runs = runs.at(cells)
        if not runs.size:
            return runs
        is_near = (runs.stamps & ordering.accessor_mask) >> ordering.block_bits == block
        near = runs.where(is_near & (runs.stamps > ordering.last_block_barrier(group.ids[0]))).singly()
        # Looking for an access that no message mentions reads the whole graph. So the group's knowledge is asked only
        # about those that a message must order before one of its threads.
        needs_message = np.zeros(near.size, np.bool_)
        needs_message[ordering.beyond_barriers(near.stamps, group.where(firsts[cells.searchsorted(near.cells)]))] = True
        asked = _joined([runs.where(~is_near), near.where(needs_message)])
        doubtful = _joined([near.where(~needs_message), self._unknown(asked, ordering.messages.knowledge(roots))])
        return doubtful.where(doubtful.cells.argsort(kind="stable"))

    def _unknown(self, runs: _Runs, knowledge: Knowledge) -> _Runs:
        """Asks about whole blocks, then about each run's threads, and only then about single accesses."""
        ordering, mask = self._ordering, self._ordering.accessor_mask
        latest, kinds = _latest(runs.stamps, (runs.stamps & mask) >> ordering.block_bits)
        limits = [knowledge.block_limit(ordering.name_of(stamp), stamp) for stamp in runs.stamps[latest].tolist()]
        runs = runs.where(runs.stamps >= np.array(limits, np.int64)[kinds])

        latest, kinds = _latest(runs.stamps, (runs.stamps & mask) << 16 | runs.counts)
        is_known = [
            all(knowledge.covers(ordering.name_of(stamp) + rank, stamp, None) for rank in range(count))
            for stamp, count in zip(runs.stamps[latest].tolist(), runs.counts[latest].tolist(), strict=True)
        ]
        runs = runs.where(~np.array(is_known, np.bool_)[kinds]).singly()

        is_known = [
            knowledge.covers(ordering.name_of(stamp), stamp, self._mailboxes.get(cell))
            for cell, stamp in zip(runs.cells.tolist(), runs.stamps.tolist(), strict=True)
        ]
        return runs.where(~np.array(is_known, np.bool_))

    def _first_unordered(self, singles: _Runs, access: Access, position: int) -> int | None:
        cell, thread = int(access.cells[position]), int(access.ids[position])
        stamps = singles.at(np.array([cell], np.int32)).stamps
        beyond = self._ordering.beyond_barriers(stamps, access.where(np.full(len(stamps), position)))
        mailbox = self._mailboxes.get(cell)
        return next((s for s in stamps[beyond].tolist() if not self._ordering.is_known(s, thread, mailbox)), None)


def _latest(stamps: Array, keys: Array) -> tuple[Array, Array]:
    """The position of the latest stamp of each distinct key, and for each stamp the number of its key."""
    distinct, kinds = np.unique(keys, return_inverse=True)
    latest = np.zeros(len(distinct), np.int64)
    np.maximum.at(latest, kinds, stamps)
    positions = np.flatnonzero(stamps == latest[kinds])
    latest[kinds[positions]] = positions
    return latest, kinds
