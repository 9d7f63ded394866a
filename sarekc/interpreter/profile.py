"""Counts what each source line costs, as an NVIDIA GPU would see it."""

from collections import Counter

import numpy as np

from sarekc.diagnostics.span import Source, Span
from sarekc.frozen import frozen
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.threads import Batch, Threads
from sarekc.ir.operators import Scope, Space

_SECTOR_BYTES = 32
_BANKS = 32
_BANK_BYTES = 4
_ADDRESS_BITS = 40


@frozen
class LineProfile:
    """`span` is the first thing counted on the line. Private arrays are taken to be registers, and are not counted.

    `loads`, `stores` and `arithmetic` count once for each thread. The rest count once for each warp:
    `divergent_branches`, the times that its threads went both ways; `uncoalesced`, its accesses to a vector that spread
    over more 32-byte sectors than adjacent elements could; `bank_conflicts`, the extra passes that its accesses to a
    shared array need with 32 banks of 4 bytes.
    """

    span: Span
    loads: int = 0
    stores: int = 0
    arithmetic: int = 0
    divergent_branches: int = 0
    uncoalesced: int = 0
    bank_conflicts: int = 0


@frozen
class Profile:
    """In the order of the text, with the standard library's lines last."""

    lines: tuple[LineProfile, ...]


class Profiler:
    def __init__(self) -> None:
        self._counts: Counter[tuple[Span, str]] = Counter()

    def arithmetic(self, span: Span, threads: Threads) -> None:
        self._counts[span, "arithmetic"] += threads.count

    def branch(self, batch: Batch, span: Span, threads: Threads, taken: Array) -> None:
        if len(taken) > 1:
            warps = batch.groups(threads.ids, Scope.WARP)
            parted = warps[1:][(warps[1:] == warps[:-1]) & (taken[1:] != taken[:-1])]
            self._counts[span, "divergent_branches"] += len(_distinct(parted))

    def elements(self, access: Access, is_store: bool) -> None:
        self._counts[access.span, "stores" if is_store else "loads"] += len(access.ids)

    def access(self, batch: Batch, access: Access, space: Space, addresses: Array, size: int, is_store: bool) -> None:
        """Each thread touches `size` bytes from its address."""
        self.elements(access, is_store)
        warps = batch.groups(access.ids, Scope.WARP)
        starts = _distinct(((warps - warps[0]) << _ADDRESS_BITS) | addresses)
        if space is Space.VECTOR:
            # One more sector than the bytes fill is the price of not starting on a boundary.
            enough = -(-_per_warp(starts) * size // _SECTOR_BYTES) + 1
            touched = _per_warp(_units(starts, size, _SECTOR_BYTES))
            self._counts[access.span, "uncoalesced"] += int(np.count_nonzero(touched > enough))
        elif space is Space.SHARED:
            words = _units(starts, size, _BANK_BYTES)
            needed = -(-_per_warp(words) // _BANKS)
            banks = (words >> _ADDRESS_BITS) * _BANKS + words // _BANK_BYTES % _BANKS
            passes = np.bincount(banks, minlength=len(needed) * _BANKS).reshape(-1, _BANKS).max(axis=1)
            self._counts[access.span, "bank_conflicts"] += int((passes - needed).sum())

    def result(self) -> Profile:
        lines: dict[tuple[Source, int], tuple[Span, Counter[str]]] = {}
        for span, measure in sorted(self._counts, key=lambda key: _reading_order(key[0])):
            if count := self._counts[span, measure]:
                lines.setdefault((span.source, span.line), (span, Counter()))[1][measure] += count
        return Profile(tuple(LineProfile(span, **counts) for span, counts in lines.values()))


def _reading_order(span: Span) -> tuple[bool, str, int]:
    return span.source.is_library, span.source.name, span.start


def _distinct(numbers: Array) -> Array:
    """Sorting is much quicker than `np.unique` on numbers that are nearly in order."""
    ordered = np.sort(numbers, kind="stable")
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def _per_warp(addresses: Array) -> Array:
    return np.bincount(addresses >> _ADDRESS_BITS)


def _units(starts: Array, size: int, unit: int) -> Array:
    """The addresses of the aligned units that some ranges of bytes touch."""
    offsets = np.array([*range(0, size, unit), size - 1])
    return _distinct(((starts[:, None] + offsets) & -unit).ravel())
