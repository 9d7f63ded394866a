"""The profiler: counts each source line's operations, using the memory model of an NVIDIA GPU."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sarekc.diagnostics.span import LibraryCall, Source, Span
from sarekc.frozen import frozen
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.call_chains import in_user_code
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.tally import IN_LIBRARY, MEASURES
from sarekc.interpreter.threads import Batch, Threads
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope, Space

_SECTOR_BYTES = 32
_BANKS = 32
_BANK_BYTES = 4
_ADDRESS_BITS = 40


@frozen
class LineProfile:
    """The operation counts of one source line.

    `span` is the first operation counted on the line. Private arrays are assumed to be in registers, and are not
    counted. `loads`, `stores` and `arithmetic` are counted for each thread, and the others for each warp:
    - `divergent_branches` counts the branches at which the warp's threads went both ways.
    - `uncoalesced` counts the vector accesses that span more 32-byte sectors than adjacent elements would.
    - `bank_conflicts` counts the extra passes that shared-memory accesses need, with 32 banks of 4 bytes.
    - `branches`, `vector_accesses` and `shared_accesses` count the occasions for those three.
    - The counts that end in `_in_library` are the part of each that the standard library's own code made.

    A tile has only the first three counts, for each element. Padding is neither loaded nor stored, and `Tile.mad` does
    two operations for each product. What the standard library does is counted on the line that calls it.
    """

    span: Span
    loads: int = 0
    stores: int = 0
    arithmetic: int = 0
    divergent_branches: int = 0
    uncoalesced: int = 0
    bank_conflicts: int = 0
    branches: int = 0
    vector_accesses: int = 0
    shared_accesses: int = 0
    divergent_branches_in_library: int = 0
    uncoalesced_in_library: int = 0
    bank_conflicts_in_library: int = 0


@frozen
class Profile:
    """The counts for one launch. The lines are in source order. `launch` is its place in a pipeline, if any."""

    lines: tuple[LineProfile, ...]
    launch: ir.Launch | None = None


class Profiler:
    def __init__(self, calls: Sequence[Span]) -> None:
        self._counts: Counter[tuple[Span, str]] = Counter()
        self._calls = calls

    def arithmetic(self, span: Span, count: int) -> None:
        self._add(span, "arithmetic", count)

    def branch(self, batch: Batch, span: Span, threads: Threads, taken: Array) -> None:
        if batch.tile_cols:
            return
        warps = batch.groups(threads.ids, Scope.WARP)
        self._add(span, "branches", len(_distinct(warps)))
        if len(taken) > 1:
            parted = warps[1:][(warps[1:] == warps[:-1]) & (taken[1:] != taken[:-1])]
            self._add_waste(span, "divergent_branches", len(_distinct(parted)))

    def elements(self, access: Access, is_store: bool) -> None:
        self._add(access.span, "stores" if is_store else "loads", len(access.ids))

    def access(self, batch: Batch, access: Access, space: Space, addresses: Array, size: int, is_store: bool) -> None:
        """Counts an access in which each thread reads or writes `size` bytes at its address."""
        self.elements(access, is_store)
        warps = batch.groups(access.ids, Scope.WARP)
        starts = _distinct(((warps - warps[0]) << _ADDRESS_BITS) | addresses)
        if space is Space.VECTOR:
            # Allow one extra sector, because a contiguous access need not start on a sector boundary.
            enough = -(-_per_warp(starts) * size // _SECTOR_BYTES) + 1
            touched = _per_warp(_units(starts, size, _SECTOR_BYTES))
            self._add_waste(access.span, "uncoalesced", int(np.count_nonzero(touched > enough)))
            self._add(access.span, "vector_accesses", int(np.count_nonzero(touched)))
        elif space is Space.SHARED:
            words = _units(starts, size, _BANK_BYTES)
            needed = -(-_per_warp(words) // _BANKS)
            banks = (words >> _ADDRESS_BITS) * _BANKS + words // _BANK_BYTES % _BANKS
            passes = np.bincount(banks, minlength=len(needed) * _BANKS).reshape(-1, _BANKS).max(axis=1)
            self._add_waste(access.span, "bank_conflicts", int((passes - needed).sum()))
            self._add(access.span, "shared_accesses", int(np.count_nonzero(passes)))

    def result(self) -> Profile:
        lines: dict[tuple[Source, int], tuple[Span, Counter[str]]] = {}
        for span, measure in sorted(self._counts, key=lambda key: _reading_order(key[0])):
            if count := self._counts[span, measure]:
                lines.setdefault((span.source, span.line), (span, Counter()))[1][measure] += count
        costly = ((span, counts) for span, counts in lines.values() if not counts.keys().isdisjoint(MEASURES))
        return Profile(tuple(LineProfile(span, **counts) for span, counts in costly))

    def _add(self, span: Span, measure: str, count: int) -> None:
        self._counts[self._charged(span), measure] += count

    def _add_waste(self, span: Span, measure: str, count: int) -> None:
        self._add(span, measure, count)
        if isinstance(span, LibraryCall) or span.source.is_library:
            self._add(span, IN_LIBRARY[measure], count)

    def _charged(self, span: Span) -> Span:
        """A function of the standard library is counted at the user's innermost call."""
        return in_user_code(span, self._calls)[0]


def _reading_order(span: Span) -> tuple[bool, str, int]:
    return span.source.is_library, span.source.name, span.start


def _distinct(numbers: Array) -> Array:
    """Returns the sorted distinct numbers. This is much faster than `np.unique` on nearly sorted input."""
    ordered = np.sort(numbers, kind="stable")
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def _per_warp(addresses: Array) -> Array:
    return np.bincount(addresses >> _ADDRESS_BITS)


def _units(starts: Array, size: int, unit: int) -> Array:
    """Returns the addresses of the aligned `unit`-byte chunks that overlap `size` bytes at any of `starts`."""
    offsets = np.array([*range(0, size, unit), size - 1])
    return _distinct(((starts[:, None] + offsets) & -unit).ravel())
