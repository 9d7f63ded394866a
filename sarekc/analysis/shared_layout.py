"""Places a kernel's shared arrays in the block's shared memory. Every count of shared bytes comes from here."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from sarekc.analysis.access import alignments
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, round_up


def size_of(array: ir.Memory) -> int:
    """The bytes of an array or a table."""
    return (array.length or 0) * layout_of(array.element).size


def in_turns(arrays: Iterable[ir.Memory], kind: Callable[[ir.Memory], Hashable]) -> dict[ir.Memory, list[ir.Memory]]:
    """For a language that cannot cut arrays from one block of bytes: overlays of one kind take turns in one array.

    Each group is listed under its largest array.
    """
    groups: dict[Hashable, list[ir.Memory]] = {}
    turns: Counter[Hashable] = Counter()
    for array in arrays:
        turns[kind(array), array.overlay] += 1
        key = (kind(array), turns[kind(array), array.overlay]) if array.overlay else array
        groups.setdefault(key, []).append(array)
    return {max(group, key=size_of): group for group in groups.values()}


class SharedLayout:
    """The alignment and offset of each shared array, and the `size` of them all, in bytes.

    The arrays that every block uses come first, and each overlay starts after them. Within each of those groups the
    most strictly aligned arrays lead, which keeps padding to a minimum.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        self.alignments = alignments(kernel) if kernel.shared else {}
        self.offsets: dict[ir.Memory, int] = {}
        ends = {0: 0}
        for array in sorted(kernel.shared, key=lambda array: (array.overlay != 0, -self.alignments[array])):
            self.offsets[array] = round_up(ends.get(array.overlay, ends[0]), self.alignments[array])
            ends[array.overlay] = self.offsets[array] + size_of(array)
        self.size = max(ends.values())
        self.has_overlaps = len(ends) > 2
