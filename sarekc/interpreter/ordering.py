"""Decides whether an earlier access happens before a thread's current access.

An access is recorded as a *stamp*. The high bits of a stamp are its *tick*, a logical time, and the low bits are its
*accessor*. Zero means no access. An accessor is a thread's name (see `Geometry`) followed by one bit, which is set for
an access to a fragment. Any lane may have made such an access, so it is attributed to an extra thread of the warp,
which program order does not relate to the real lanes. An element of a tile may share its name with a thread, since a
barrier always stands between their accesses.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sarekc.diagnostics.span import Span
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.clocks import Mailbox, Messages
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.threads import Batch, ElementBatch, Geometry, Threads
from sarekc.ir.operators import Scope

NEXT_THREAD = 2
"""The difference between the stamps of adjacent threads at the same tick."""


class Ordering:
    """The happens-before state of the current batch: the barriers and messages that its threads have passed.

    Shifting an accessor right by `warp_bits` or `block_bits` gives the number of its warp or its block.
    """

    batch: Batch

    def __init__(self, geometry: Geometry, passes_messages: bool) -> None:
        self.geometry = geometry
        self.warp_bits, self.block_bits = geometry.warp_bits + 1, geometry.block_bits + 1
        self._accessor_bits = geometry.name_bits + 1
        self.accessor_mask = (1 << self._accessor_bits) - 1
        self.messages: Messages | None = None
        self.passes_messages = passes_messages
        self._spans: list[Span] = []
        self._tile_cols: dict[int, int] = {}
        """For each tick at which the elements of a tile ran, the number of its columns."""
        self._barriers: dict[Scope, Array] = {}

    def start(self, batch: Batch) -> None:
        self.batch = batch
        self._accessors = batch.names * NEXT_THREAD
        self._barriers = {scope: np.zeros(batch.everyone.count, np.int64) for scope in (Scope.WARP, Scope.BLOCK)}
        self.messages = Messages(self.geometry) if self.passes_messages else None

    @contextmanager
    def nested(self, elements: ElementBatch) -> Iterator[None]:
        """A context in which accesses are made by the elements of a tile, which have passed their block's barriers."""
        outer, leaders = (self.batch, self._accessors, self._barriers), elements.leaders(elements.everyone.ids)
        self.batch, self._accessors = elements, elements.names * NEXT_THREAD
        self._barriers = {scope: ticks.take(leaders) for scope, ticks in self._barriers.items()}
        yield
        self.batch, self._accessors, self._barriers = outer

    def tick(self, span: Span) -> int:
        """Advances the logical time, and returns it as a stamp with no accessor."""
        self._spans.append(span)
        if self.batch.tile_cols:
            self._tile_cols[len(self._spans)] = self.batch.tile_cols
        return len(self._spans) << self._accessor_bits

    @property
    def next_tick(self) -> int:
        return (len(self._spans) + 1) << self._accessor_bits

    def accessors(self, access: Access) -> Array:
        accessors = self.batch.pick(self._accessors, access.ids)
        return accessors | 1 if access.is_fragment else accessors

    def span_of(self, stamp: int) -> Span:
        return self._spans[(stamp >> self._accessor_bits) - 1]

    def tick_of(self, stamp: int) -> int:
        return stamp & ~self.accessor_mask

    def name_of(self, stamp: int) -> int:
        return (stamp & self.accessor_mask) // NEXT_THREAD

    def blocks_of(self, stamps: Array) -> Array:
        return (stamps & self.accessor_mask) >> self.block_bits

    def describe(self, stamp: int) -> str:
        """Says who made an access. An accessor with no tick is one of those that are running."""
        name, tick = self.name_of(stamp), stamp >> self._accessor_bits
        if stamp & 1:
            return self.geometry.describe_warp(name)
        return self.geometry.describe(name, self._tile_cols.get(tick, 0) if tick else self.batch.tile_cols)

    def barrier(self, scope: Scope, threads: Threads, span: Span) -> None:
        self._barriers[scope][threads.ids] = self.tick(span)
        if self.messages is not None:
            groups = self.batch.groups(threads.ids[:: self.geometry.size_of(scope)], scope)
            self.messages.barrier(scope, set(groups.tolist()))

    def fence(self, scope: Scope, threads: Threads, span: Span) -> None:
        if self.messages is not None:
            now = self.tick(span)
            columns = (self.batch.names, self._barriers[Scope.WARP], self._barriers[Scope.BLOCK])
            for name, warp, block in zip(*(column[threads.ids].tolist() for column in columns), strict=True):
                self.messages.fence(scope, name, now, warp, block)

    def last_block_barrier(self, thread: int) -> int:
        return int(self._barriers[Scope.BLOCK][thread])

    def beyond_barriers(self, stamps: Array, access: Access) -> Array:
        """Returns the positions at which neither program order nor a barrier orders `stamps` before the access."""
        difference = (stamps & self.accessor_mask) ^ self.accessors(access)
        positions = np.flatnonzero((difference != 0) & (stamps != 0))
        for scope, bits in ((Scope.BLOCK, self.block_bits), (Scope.WARP, self.warp_bits)):
            if len(positions):
                is_later = stamps[positions] > self._barriers[scope][access.ids[positions]]
                positions = positions[is_later | (difference[positions] >> bits != 0)]
        return positions

    def is_known(self, stamp: int, thread: int, mailbox: Mailbox | None) -> bool:
        """Tests whether messages order an access before a thread. For an atomic update, pass its cell's `mailbox`."""
        if self.messages is None:
            return False
        return self.messages.known_to(int(self.batch.names[thread])).covers(self.name_of(stamp), stamp, mailbox)
