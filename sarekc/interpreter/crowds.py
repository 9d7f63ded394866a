"""Checks an access for races against a *crowd*: all earlier accesses to a cell, in a kernel that passes messages.

A crowd may be the whole grid, and many threads may need to be checked against it. Threads that know the same facts are
therefore checked together, and the check of a large crowd caches a *proof* from which later checks continue.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sarekc.interpreter.access_log import AccessLog, Generations, Runs, joined
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.clocks import Knowledge, Mailbox, Roots
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.ordering import Ordering

_FEWEST_RUNS_FOR_A_PROOF = 16


class Rival(NamedTuple):
    """An earlier access, identified by `stamp`, that races with the thread at `position` in a new access."""

    position: int
    stamp: int


class _Group(NamedTuple):
    """Threads of one block that all know the clocks `roots`, and that last passed a block barrier at tick `barrier`."""

    block: int
    roots: Roots
    barrier: int


class Crowds:
    """The crowds of one column of cells, for one kind of access.

    A proof records that a cell's accesses in a range of stamps are ordered before one of two things: a *witness*, which
    is the last access that was checked against them, or every thread of a group.
    """

    def __init__(self, ordering: Ordering, generations: Generations, mailboxes: Mapping[int, Mailbox]) -> None:
        self.log = AccessLog(ordering, generations)
        self._ordering = ordering
        self._mailboxes = mailboxes
        self._witnesses: dict[tuple[int, int], tuple[int, int]] = {}
        """Maps a cell and the start of a proof to the proof's end and the stamp of its witness."""
        self._group_proofs: dict[tuple[int, int, int], tuple[int, Roots]] = {}
        """Maps a cell, the start of a proof and a block to the proof's end and the roots of its group."""

    def find_rival(self, access: Access, positions: Array, since: Array, until: Array | None = None) -> Rival | None:
        """Finds a logged access in [`since`, `until`) that is not ordered before `access` at one of `positions`."""
        if not len(positions) or not self.log.levels():
            return None
        if until is None:
            until = np.full(len(since), self._ordering.next_tick)
        for group, members in self._groups(access, positions).items():
            if rival := self._check_group(group, access.where(members), since[members], until[members]):
                return Rival(int(members[rival.position]), rival.stamp)
        return None

    def _groups(self, access: Access, positions: Array) -> dict[_Group, Array]:
        ordering = self._ordering
        assert ordering.messages is not None
        members: dict[tuple[int, Roots], list[int]] = {}
        names = ordering.batch.names[access.ids[positions]]
        for position, name in zip(positions.tolist(), names.tolist(), strict=True):
            key = (name >> ordering.geometry.block_bits, ordering.messages.common_part(name))
            members.setdefault(key, []).append(position)
        return {
            _Group(*key, ordering.last_block_barrier(access.ids[each[0]])): np.array(each)
            for key, each in members.items()
        }

    def _check_group(self, group: _Group, access: Access, since: Array, until: Array) -> Rival | None:
        cells, firsts = np.unique(access.cells.astype(np.int32), return_index=True)
        first_askers, since, until = access.where(firsts), since[firsts], until[firsts]
        starts = since
        if self._witnesses:
            starts = np.array([self._proved(group, *key) for key in zip(cells.tolist(), since.tolist(), strict=True)])
        crowd_sizes, last_logged, known_until = np.zeros_like(since), np.zeros_like(since), until.copy()
        for level in self.log.levels():
            runs = level.at(cells)
            slots = cells.searchsorted(runs.cells)
            crowd_sizes += np.bincount(slots[runs.stamps >= since[slots]], minlength=len(cells))
            np.maximum.at(last_logged, slots, runs.stamps)
            runs = runs.where((runs.stamps >= starts[slots]) & (runs.stamps < until[slots]))
            if runs.size and (doubtful := self._doubtful(runs, group, first_askers)).size:
                # A run is kept or skipped by its first stamp, so the proof must end before the tick of any doubtful
                # run.
                ticks = doubtful.stamps & ~self._ordering.accessor_mask
                np.minimum.at(known_until, cells.searchsorted(doubtful.cells), ticks)
                for position in np.flatnonzero(np.isin(access.cells, doubtful.cells)).tolist():
                    if stamp := self._first_unordered(doubtful, access, position):
                        return Rival(position, stamp)
        # A cell's last access may enter the log later, and it has been checked only against the current threads.
        known_until = np.minimum(known_until, last_logged + 1)
        witnesses = self._ordering.accessors(first_askers) | self._ordering.next_tick
        for slot in np.flatnonzero(crowd_sizes >= _FEWEST_RUNS_FOR_A_PROOF).tolist():
            cell, start = int(cells[slot]), int(since[slot])
            self._witnesses[cell, start] = int(until[slot]), int(witnesses[slot])
            self._group_proofs[cell, start, group.block] = int(known_until[slot]), group.roots
        return None

    def _proved(self, group: _Group, cell: int, start: int) -> int:
        """Returns the stamp up to which a cell's accesses since `start` are already proved to precede a group."""
        ordering = self._ordering
        end, roots = self._group_proofs.get((cell, start, group.block), (start, None))
        if roots == group.roots:
            return max(start, end)
        end, witness = self._witnesses.get((cell, start), (start, 0))
        if end == start or witness >= ordering.next_tick:
            return start
        name = ordering.name_of(witness)
        is_before_barrier = name >> ordering.geometry.block_bits == group.block and witness < group.barrier
        return end if is_before_barrier or self._knowledge(group).covers(name, witness, None) else start

    def _knowledge(self, group: _Group) -> Knowledge:
        assert self._ordering.messages is not None
        return self._ordering.messages.knowledge(group.roots)

    def _doubtful(self, runs: Runs, group: _Group, first_askers: Access) -> Runs:
        """Returns the single accesses, sorted by cell, that a group's shared knowledge does not order before it.

        `first_askers` has one of the group's threads for each cell, in the order of the cells.
        """
        is_near = self._ordering.blocks_of(runs.stamps) == group.block
        near = runs.where(is_near & (runs.stamps > group.barrier)).singly()
        # A search for an access that no message covers visits the whole graph. So search only for the accesses that
        # need a message to be ordered before one of the group's threads.
        askers = first_askers.where(first_askers.cells.searchsorted(near.cells))
        needs_message = np.zeros(near.size, np.bool_)
        needs_message[self._ordering.beyond_barriers(near.stamps, askers)] = True
        asked = joined([runs.where(~is_near), near.where(needs_message)])
        doubtful = joined([near.where(~needs_message), self._unknown(asked, self._knowledge(group))])
        return doubtful.where(doubtful.cells.argsort(kind="stable"))

    def _unknown(self, runs: Runs, knowledge: Knowledge) -> Runs:
        """Returns the accesses that `knowledge` does not cover.

        It tests whole blocks, then runs, then single accesses.
        """
        ordering, mask = self._ordering, self._ordering.accessor_mask
        latest, kinds = _latest(runs.stamps, ordering.blocks_of(runs.stamps))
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

    def _first_unordered(self, singles: Runs, access: Access, position: int) -> int | None:
        cell, thread = int(access.cells[position]), int(access.ids[position])
        stamps = singles.at(np.array([cell], np.int32)).stamps
        beyond = self._ordering.beyond_barriers(stamps, access.where(np.full(len(stamps), position)))
        mailbox = self._mailboxes.get(cell)
        return next((s for s in stamps[beyond].tolist() if not self._ordering.is_known(s, thread, mailbox)), None)


def _latest(stamps: Array, keys: Array) -> tuple[Array, Array]:
    """Returns the position of each distinct key's latest stamp, and the index of each stamp's key."""
    distinct, kinds = np.unique(keys, return_inverse=True)
    latest = np.zeros(len(distinct), np.int64)
    np.maximum.at(latest, kinds, stamps)
    positions = np.flatnonzero(stamps == latest[kinds])
    latest[kinds[positions]] = positions
    return latest, kinds
