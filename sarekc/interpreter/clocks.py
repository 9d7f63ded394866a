"""Follows what threads learn of each other's accesses through fences and atomics.

A fence makes a *fact*: what its thread has done so far, and all that barriers and earlier fences ordered before that.
An atomic update leaves the fact on its cell, an atomic read picks it up, and the reader's next fence makes it known.
Sets of facts are graphs that share their parts, since a vector clock for each of a million threads would be too dear.
"""

from collections import deque
from collections.abc import Hashable, Iterable

from sarekc.interpreter.threads import Geometry
from sarekc.ir.operators import Scope

_SEARCHES_KEPT = 64


class Clock:
    """Its own `facts`, each a subject and the stamp before which that is ordered, and those of its `parts`."""

    __slots__ = ("facts", "parts")

    def __init__(self, facts: tuple[tuple[Hashable, int], ...], parts: tuple["Clock", ...]) -> None:
        self.facts = facts
        self.parts = parts


def _union(*clocks: Clock | None) -> Clock | None:
    parts = tuple(dict.fromkeys(clock for clock in clocks if clock is not None))
    return Clock((), parts) if len(parts) > 1 else parts[0] if parts else None


class _Search:
    """Reads a graph nearest part first and only as far as a question needs, since most are about the last message."""

    def __init__(self, roots: Iterable[Clock | None]) -> None:
        self._unread = deque(root for root in roots if root is not None)
        self._seen = set(self._unread)
        self._facts: dict[Hashable, int] = {}

    def covers(self, subjects: tuple[Hashable, ...], stamp: int) -> bool:
        found = any(self._facts.get(subject, 0) > stamp for subject in subjects)
        while self._unread and not found:
            clock = self._unread.popleft()
            for subject, limit in clock.facts:
                self._facts[subject] = max(limit, self._facts.get(subject, 0))
                found = found or (limit > stamp and subject in subjects)
            for part in clock.parts:
                if part not in self._seen:
                    self._seen.add(part)
                    self._unread.append(part)
        return found


class _Holdings:
    """A clock for each thread: its own, with what barriers have pooled in its warp and in its block."""

    def __init__(self, geometry: Geometry) -> None:
        self._warp_bits, self._block_bits = geometry.warp_bits, geometry.block_bits
        self.threads: dict[int, Clock | None] = {}
        self._warps: dict[int, Clock | None] = {}
        self._blocks: dict[int, Clock | None] = {}

    def __bool__(self) -> bool:
        return bool(self.threads or self._warps or self._blocks)

    def of(self, name: int) -> tuple[Clock | None, ...]:
        warp, block = name >> self._warp_bits, name >> self._block_bits
        return self.threads.get(name), self._warps.get(warp), self._blocks.get(block)

    def add(self, name: int, *clocks: Clock | None) -> None:
        if any(clocks):
            self.threads[name] = _union(*clocks, self.threads.get(name))

    def pool(self, scope: Scope, groups: set[int]) -> None:
        if scope is Scope.WARP:
            _move(self.threads, self._warps, self._warp_bits, groups)
        else:
            _move(self.threads, self._blocks, self._block_bits, groups)
            _move(self._warps, self._blocks, self._block_bits - self._warp_bits, groups)


def _move(members: dict[int, Clock | None], pools: dict[int, Clock | None], bits: int, groups: set[int]) -> None:
    moved: dict[int, list[Clock | None]] = {}
    for member in [member for member in members if member >> bits in groups]:
        moved.setdefault(member >> bits, []).append(members.pop(member))
    for group, clocks in moved.items():
        pools[group] = _union(*clocks, pools.get(group))


class Messages:
    """For the threads of one batch, by name. A block's fence sends to, and receives from, that block alone.

    A barrier pools all three stages, so the fence may be one thread's and the atomic another's.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._known = _Holdings(geometry)
        self._to_send = {scope: _Holdings(geometry) for scope in (Scope.BLOCK, Scope.DEVICE)}
        self._received = {scope: _Holdings(geometry) for scope in (Scope.BLOCK, Scope.DEVICE)}
        self._searches: dict[tuple[Clock | None, ...], _Search] = {}

    @property
    def has_any_to_send(self) -> bool:
        return bool(self._to_send[Scope.BLOCK])

    def _subjects(self, name: int) -> tuple[Hashable, ...]:
        return name, ("warp", name >> self._geometry.warp_bits), ("block", name >> self._geometry.block_bits)

    def fence(self, scope: Scope, name: int, now: int, warp_barrier: int, block_barrier: int) -> None:
        scopes = (Scope.BLOCK, Scope.DEVICE) if scope is Scope.DEVICE else (Scope.BLOCK,)
        for reach in scopes:
            self._known.add(name, *self._received[reach].of(name))
            self._received[reach].threads.pop(name, None)
        facts = tuple(zip(self._subjects(name), (now, warp_barrier, block_barrier), strict=True))
        clock = Clock(facts, tuple(filter(None, self._known.of(name))))
        for reach in scopes:
            self._to_send[reach].threads[name] = clock

    def barrier(self, scope: Scope, groups: set[int]) -> None:
        for holdings in (self._known, *self._to_send.values(), *self._received.values()):
            holdings.pool(scope, groups)

    def receive(self, name: int, mailbox: "Mailbox", stamp: int) -> None:
        """The reader also learns of the atomics that it has seen on this cell, so that it may reset a counter."""
        block = name >> self._geometry.block_bits
        seen = Clock(((mailbox, stamp),), () if mailbox.for_all is None else (mailbox.for_all,))
        self._received[Scope.DEVICE].add(name, seen)
        self._received[Scope.BLOCK].add(name, mailbox.for_block.get(block))

    def send(self, name: int, mailbox: "Mailbox", replaces: bool) -> None:
        """An update that reads the cell passes on what was there. A store replaces it."""
        if replaces:
            mailbox.for_all, mailbox.for_block = None, {}
        block = name >> self._geometry.block_bits
        mailbox.for_all = _union(*self._to_send[Scope.DEVICE].of(name), mailbox.for_all)
        mailbox.for_block[block] = _union(*self._to_send[Scope.BLOCK].of(name), mailbox.for_block.get(block))

    def knows(self, name: int, other: int, stamp: int, mailbox: "Mailbox | None") -> bool:
        """Whether an access by `other` is ordered before `name`. For an atomic one, `mailbox` is that of its cell."""
        roots = self._known.of(name)
        if roots not in self._searches:
            if len(self._searches) == _SEARCHES_KEPT:
                self._searches.clear()
            self._searches[roots] = _Search(roots)
        return self._searches[roots].covers((*self._subjects(other), mailbox), stamp)


class Mailbox:
    """What atomic updates have left on one cell."""

    __slots__ = ("for_all", "for_block")

    def __init__(self) -> None:
        self.for_all: Clock | None = None
        self.for_block: dict[int, Clock | None] = {}
