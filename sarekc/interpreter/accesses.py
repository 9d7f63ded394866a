"""Describes one access to memory by many threads at once."""

from typing import NamedTuple

from sarekc.diagnostics.span import Span
from sarekc.interpreter.dtypes import Array


class Access(NamedTuple):
    """One statement's access to memory, in which thread `ids[k]` touches `cells[k]`.

    The ids never descend, and repeat where a thread touches several cells. If `is_tile`, the ids are only a guess:
    the device decides which lane of the warp touches which cell.
    """

    ids: Array
    cells: Array
    span: Span
    is_tile: bool = False

    def where(self, chosen: Array) -> "Access":
        return Access(self.ids[chosen], self.cells[chosen], self.span, self.is_tile)


def ascends(cells: Array) -> bool:
    """A quick proof that no cell is touched twice."""
    return len(cells) == 1 or bool((cells[1:] > cells[:-1]).all())
