"""Says whether an earlier access is ordered before what a thread does now.

An access is remembered as a *stamp*: the tick at which it happened, above the name of its thread. Zero is no access.
"""

import numpy as np

from sarekc.diagnostics.span import Span
from sarekc.interpreter.clocks import Messages
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.threads import Batch, Geometry, Threads
from sarekc.ir.operators import Scope


class Ordering:
    batch: Batch

    def __init__(self, geometry: Geometry, passes_messages: bool) -> None:
        self.geometry = geometry
        self.name_mask = (1 << geometry.name_bits) - 1
        self.messages: Messages | None = None
        self._passes_messages = passes_messages
        self._spans: list[Span] = []
        self._barriers: dict[Scope, Array] = {}

    def start(self, batch: Batch) -> None:
        self.batch = batch
        self._barriers = {scope: np.zeros(batch.everyone.count, np.int64) for scope in (Scope.WARP, Scope.BLOCK)}
        self.messages = Messages(self.geometry) if self._passes_messages else None

    def tick(self, span: Span) -> int:
        """A stamp without its name, later than all before."""
        self._spans.append(span)
        return len(self._spans) << self.geometry.name_bits

    def span_of(self, stamp: int) -> Span:
        return self._spans[(stamp >> self.geometry.name_bits) - 1]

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

    def beyond_barriers(self, stamps: Array, ids: Array) -> Array:
        """The positions of the accesses that neither program order nor a barrier puts before the threads `ids`."""
        difference = (stamps & self.name_mask) ^ self.batch.pick(self.batch.names, ids)
        positions = np.flatnonzero((difference != 0) & (stamps != 0))
        for scope, bits in ((Scope.BLOCK, self.geometry.block_bits), (Scope.WARP, self.geometry.warp_bits)):
            if len(positions):
                is_later = stamps[positions] > self._barriers[scope][ids[positions]]
                positions = positions[is_later | (difference[positions] >> bits != 0)]
        return positions
