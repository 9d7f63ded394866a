"""Records which threads have accessed each cell, and finds an access that is not ordered before a new one."""

from collections.abc import Mapping

import numpy as np

from sarekc.interpreter.access_log import Generations
from sarekc.interpreter.accesses import Access, ascends
from sarekc.interpreter.clocks import Mailbox
from sarekc.interpreter.crowds import Crowds, Rival
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.ordering import Ordering


class History:
    """The past accesses of one kind, such as reads, to a column of cells.

    `layers` holds four accesses for each cell: the last one, and the last by a different thread, warp and block. If
    barriers order those four before a thread, they order all earlier accesses before it too.

    A message, however, may order some accesses and not others. In a kernel that passes messages, `generations` is
    given, and `crowds` keeps every access that is no longer the last.
    """

    def __init__(
        self, size: int, ordering: Ordering, generations: Generations | None, mailboxes: Mapping[int, Mailbox]
    ) -> None:
        self.layers = [np.zeros(size, np.int64)]
        self.crowds = None if generations is None else Crowds(ordering, generations, mailboxes)
        self._ordering = ordering
        self._mailboxes = mailboxes
        self._distances = (1, 1 << ordering.warp_bits, 1 << ordering.block_bits)

    def add(self, cells: Array, stamps: Array, since: Array | None) -> None:
        """Records new accesses. The accesses that they replace are dropped if they are older than `since`."""
        last = self.layers[0]
        previous = _recent(last.take(cells), since)
        lowest = highest = stamps
        if not ascends(cells):
            # Among threads that access one cell at once, the first and the last are the farthest apart.
            np.maximum.at(last, cells, stamps)
            highest = last.take(cells)
            np.minimum.at(last, cells, stamps)
            lowest = last.take(cells)
        self._displace(cells, previous, lowest)
        if self.crowds is not None and previous.any():
            is_other = (previous ^ stamps) & self._ordering.accessor_mask != 0
            displaced = np.flatnonzero(is_other & (previous != 0) & (stamps == highest))
            self.crowds.log.add(cells[displaced], previous[displaced])
        if lowest is not highest:
            self._displace(cells, lowest, highest)
            if self.crowds is not None:
                together = np.flatnonzero(lowest != highest)
                self.crowds.log.add(cells[together], stamps[together])
        last[cells] = highest

    def _displace(self, cells: Array, previous: Array, stamps: Array) -> None:
        if not previous.any():
            return
        difference = ((previous ^ stamps) & self._ordering.accessor_mask) * (previous != 0)
        for layer, distance in enumerate(self._distances, 1):
            apart = np.flatnonzero(difference >= distance)
            if not len(apart):
                return
            if layer == len(self.layers):
                self.layers.append(np.zeros(len(self.layers[0]), np.int64))
            self.layers[layer][cells[apart]] = previous[apart]

    def find_rival(self, access: Access, since: Array | None) -> Rival | None:
        """Finds a recorded access, no older than `since`, that is not ordered before `access`."""
        by_message: list[Array] = []
        for layer in self.layers:
            stamps = _recent(layer.take(access.cells), since)
            if stamps.any() and len(positions := self._ordering.beyond_barriers(stamps, access)):
                if rival := first_unknown(self._ordering, access, stamps, positions, self._mailboxes):
                    return rival
                by_message.append(positions)
        if not by_message or len(self.layers) == 1:
            return None
        assert self.crowds is not None
        assert since is not None
        positions = np.unique(np.concatenate(by_message))
        has_company = _recent(self.layers[1].take(access.cells[positions]), since[positions]) != 0
        return self.crowds.find_rival(access, positions[has_company], since)


def first_unknown(
    ordering: Ordering, access: Access, stamps: Array, positions: Array, mailboxes: Mapping[int, Mailbox]
) -> Rival | None:
    """Finds the first of `positions` at which no message orders `stamps` before the access."""
    for position in positions.tolist():
        stamp = int(stamps[position])
        if not ordering.is_known(stamp, access.ids[position], mailboxes.get(int(access.cells[position]))):
            return Rival(position, stamp)
    return None


def _recent(stamps: Array, since: Array | None) -> Array:
    return stamps if since is None else stamps * (stamps >= since)
