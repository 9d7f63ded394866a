"""Follows what threads learn of each other's accesses through fences and atomics.

A fence makes a *fact*: what its thread has done so far, and all that barriers and earlier fences ordered before that.
An atomic update leaves the fact on its cell, an atomic read picks it up, and the reader's next fence makes it known.
Sets of facts are graphs that share their parts, since a vector clock for each of a million threads would be too dear.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable

from sarekc.interpreter.threads import Geometry
from sarekc.ir.operators import Scope

_SEARCHES_KEPT = 64


class Clock:
    """Its own `facts`, each a subject and the stamp before which that is ordered, and those of its `parts`."""

    __slots__ = ("facts", "parts")

    def __init__(self, facts: tuple[tuple[Hashable, int], ...], parts: tuple["Clock", ...]) -> None:
        self.facts = facts
        self.parts = parts


Roots = tuple[Clock | None, ...]


def _union(*clocks: Clock | None) -> Clock | None:
    parts = tuple(dict.fromkeys(clock for clock in clocks if clock is not None))
    return Clock((), parts) if len(parts) > 1 else parts[0] if parts else None


def _subjects(geometry: Geometry, name: int) -> tuple[Hashable, ...]:
    return name, ("warp", name >> geometry.warp_bits), ("block", name >> geometry.block_bits)


class Knowledge:
    """The facts of some clocks.

    The graph is read nearest part first and only as far as a question needs, since most are about the last message.
    `common` is a part of it that another thread also has. That is read at the same pace, so that a long search is done
    once for all of them.
    """

    def __init__(self, geometry: Geometry, roots: Roots, common: "Knowledge | None") -> None:
        self._geometry = geometry
        self._unread = deque(root for root in roots if root is not None)
        self._seen = set(self._unread)
        self._facts: dict[Hashable, int] = {}
        self._common = common

    def covers(self, name: int, stamp: int, mailbox: "Mailbox | None") -> bool:
        """Whether an access by `name` is known. For an atomic update, `mailbox` is that of its cell."""
        subjects, common = _subjects(self._geometry, name), self._common
        if mailbox is not None:
            subjects += mailbox.subjects(stamp, name >> self._geometry.block_bits)
        if self._has_found(subjects, stamp) or (common and common._has_found(subjects, stamp)):
            return True
        while self._unread:
            if self._read_next(subjects, stamp) or (common and common._unread and common._read_next(subjects, stamp)):
                return True
        return False

    def _has_found(self, subjects: tuple[Hashable, ...], stamp: int) -> bool:
        return any(self._facts.get(subject, 0) > stamp for subject in subjects)

    def _read_next(self, subjects: tuple[Hashable, ...], stamp: int) -> bool:
        """Reads one more clock, and says whether it covers the access."""
        clock, found = self._unread.popleft(), False
        for subject, limit in clock.facts:
            self._facts[subject] = max(limit, self._facts.get(subject, 0))
            found = found or (limit > stamp and subject in subjects)
        for part in clock.parts:
            if part not in self._seen:
                self._seen.add(part)
                self._unread.append(part)
        return found

    def block_limit(self, name: int, stamp: int) -> int:
        """A stamp before which every access of a thread's block is known, looking no further than for this access."""
        self.covers(name, stamp, None)
        return self._facts.get(("block", name >> self._geometry.block_bits), 0)


class _Holdings:
    """A clock for each thread: its own, with what barriers have pooled in its warp and in its block."""

    def __init__(self, geometry: Geometry) -> None:
        self._warp_bits, self._block_bits = geometry.warp_bits, geometry.block_bits
        self.threads: dict[int, Clock | None] = {}
        self._warps: dict[int, Clock | None] = {}
        self._blocks: dict[int, Clock | None] = {}

    def __bool__(self) -> bool:
        return bool(self.threads or self._warps or self._blocks)

    def of(self, name: int) -> Roots:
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
        self._searches: dict[Roots, Knowledge] = {}

    @property
    def has_any_to_send(self) -> bool:
        return bool(self._to_send[Scope.BLOCK])

    def fence(self, scope: Scope, name: int, now: int, warp_barrier: int, block_barrier: int) -> None:
        scopes = (Scope.BLOCK, Scope.DEVICE) if scope is Scope.DEVICE else (Scope.BLOCK,)
        for reach in scopes:
            self._known.add(name, *self._received[reach].of(name))
            self._received[reach].threads.pop(name, None)
        facts = tuple(zip(_subjects(self._geometry, name), (now, warp_barrier, block_barrier), strict=True))
        clock = Clock(facts, tuple(filter(None, self._known.of(name))))
        for reach in scopes:
            self._to_send[reach].threads[name] = clock

    def barrier(self, scope: Scope, groups: set[int]) -> None:
        for holdings in (self._known, *self._to_send.values(), *self._received.values()):
            holdings.pool(scope, groups)

    def receive(self, name: int, mailbox: "Mailbox", stamp: int) -> None:
        for_all, for_block = mailbox.read(stamp, name >> self._geometry.block_bits)
        self._received[Scope.DEVICE].add(name, for_all)
        self._received[Scope.BLOCK].add(name, for_block)

    def send(self, name: int, mailbox: "Mailbox") -> None:
        block = name >> self._geometry.block_bits
        mailbox.update(self._to_send[Scope.DEVICE].of(name), self._to_send[Scope.BLOCK].of(name), block)

    def known_to(self, name: int) -> Knowledge:
        roots = self._known.of(name)
        if roots[0] is None or roots in self._searches:
            return self.knowledge(roots)
        part = self.common_part(name)
        is_shared, common = part in self._searches, self.knowledge(part)
        return self.knowledge(roots, common if is_shared else None)

    def common_part(self, name: int) -> Roots:
        """The part of what a thread knows that others may share: its last message, and what barriers have pooled."""
        own, *pooled = self._known.of(name)
        while own is not None and not own.facts:
            own = own.parts[0]
        return own, *pooled

    def knowledge(self, roots: Roots, common: Knowledge | None = None) -> Knowledge:
        """The searches that were used most recently are kept, and go on from where they stopped."""
        found = self._searches.pop(roots, None) or Knowledge(self._geometry, roots, common)
        if len(self._searches) == _SEARCHES_KEPT:
            del self._searches[next(iter(self._searches))]
        self._searches[roots] = found
        return found


class Mailbox:
    """What atomic updates have left on one cell. An update that reads the cell passes on what was there.

    A reader also learns of the updates themselves, back to the last store, so that it may reset a counter. It learns
    nothing of other readers, which leave no trace on the cell.
    """

    __slots__ = ("_for_all", "_for_block", "_news", "_stores")

    def __init__(self, last_store: int) -> None:
        self._for_all: Clock | None = None
        self._for_block: dict[int, Clock | None] = {}
        self._stores: list[int] | None = [last_store] if last_store else None
        # All who read between two updates get the same clocks: one under None, and one under their block.
        self._news: dict[int | None, Clock] | None = None

    def subjects(self, stamp: int, block: int) -> tuple[Hashable, Hashable]:
        """The subjects of the facts that cover an update by some block: for any reader, and for one of that block."""
        stores = bisect_right(self._stores or (), stamp)
        return (self, stores), (self, stores, block)

    def read(self, stamp: int, block: int) -> tuple[Clock, Clock]:
        """What a device fence after this read makes known, and what a block fence does."""
        news = self._news = self._news or {}
        if block not in news:
            contents = (self._for_all, self._for_block.get(block))
            for key, subject, content in zip((None, block), self.subjects(stamp, block), contents, strict=True):
                if key not in news:
                    news[key] = Clock(((subject, stamp),), () if content is None else (content,))
        return news[None], news[block]

    def replace(self, stamp: int) -> None:
        """For a store, which passes nothing on."""
        self._for_all, self._for_block, self._stores = None, {}, self._stores or []
        self._stores.append(stamp)

    def update(self, for_all: Roots, for_block: Roots, block: int) -> None:
        self._news = None
        self._for_all = _union(*for_all, self._for_all)
        self._for_block[block] = _union(*for_block, self._for_block.get(block))
