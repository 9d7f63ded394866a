"""Describes one memory access that many threads make at once. A *cell* is one field of one element of memory."""

from typing import NamedTuple

from sarekc.diagnostics.span import Span
from sarekc.interpreter.dtypes import Array


class Access(NamedTuple):
    """One statement's access to memory, in which thread `ids[k]` accesses `cells[k]`.

    The ids are sorted, and repeat where a thread accesses several cells. If `is_fragment` is set, the ids are only
    nominal, because the device decides which lane of the warp accesses which cell.
    """

    ids: Array
    cells: Array
    span: Span
    is_fragment: bool = False

    def where(self, chosen: Array) -> "Access":
        return Access(self.ids[chosen], self.cells[chosen], self.span, self.is_fragment)


def ascends(cells: Array) -> bool:
    """Tests whether the cells are strictly increasing, which cheaply proves that none is accessed twice."""
    return len(cells) == 1 or bool((cells[1:] > cells[:-1]).all())
