"""Tracks the happens-before relation that fences and atomics create between threads (*message passing*).

A fence creates a *fact*, which covers its thread's accesses so far and everything that barriers and earlier fences
ordered before them. An atomic update leaves the fact on its cell, and an atomic read picks it up. The reader's next
fence then orders the covered accesses before the reader, which is said to *know* them. Sets of facts are graphs with
shared nodes, because a vector clock for each of a million threads would be too expensive.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable

from sarekc.interpreter.threads import Geometry
from sarekc.ir.operators import Scope

_SEARCHES_KEPT = 64


class Clock:
    """A set of facts, as a node of a graph. It contains its own `facts` and those of its `parts`.

    A fact is a subject, such as a thread, warp or block, and a stamp. It covers the subject's accesses before that
    stamp.
    """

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
    """An incremental search for the facts that are reachable from some clocks.

    The search is breadth-first and goes only as far as a query needs, because most queries concern the latest message.
    `common` is a search of a subgraph that another thread shares. It advances at the same pace, so that a long search
    is done only once for all of those threads.
    """

    def __init__(self, geometry: Geometry, roots: Roots, common: "Knowledge | None") -> None:
        self._geometry = geometry
        self._unread = deque(root for root in roots if root is not None)
        self._seen = set(self._unread)
        self._facts: dict[Hashable, int] = {}
        self._common = common

    def covers(self, name: int, stamp: int, mailbox: "Mailbox | None") -> bool:
        """Tests whether the facts cover an access by thread `name`. For an atomic update, pass its cell's `mailbox`."""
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
        """Visits one more clock, and returns whether it covers the access."""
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
        """Returns a stamp before which all accesses of a thread's block are covered.

        It searches only as far as is needed to cover the given access.
        """
        self.covers(name, stamp, None)
        return self._facts.get(("block", name >> self._geometry.block_bits), 0)


class _Holdings:
    """The clocks that each thread holds: its own, and those that barriers have pooled in its warp and in its block."""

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
    """The message-passing state of the threads of one batch, which are identified by their names.

    Each thread has facts that it knows, facts to send, and facts that it has received but not yet fenced. A block-scope
    fence exchanges facts only within its block. A barrier pools all three kinds, so one thread may do the fence and
    another the atomic.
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
        """Returns the clocks that a thread may share with others: its last message, and what barriers have pooled."""
        own, *pooled = self._known.of(name)
        while own is not None and not own.facts:
            own = own.parts[0]
        return own, *pooled

    def knowledge(self, roots: Roots, common: Knowledge | None = None) -> Knowledge:
        """Returns the search from `roots`. Recently used searches are cached, and resume where they stopped."""
        found = self._searches.pop(roots, None) or Knowledge(self._geometry, roots, common)
        if len(self._searches) == _SEARCHES_KEPT:
            del self._searches[next(iter(self._searches))]
        self._searches[roots] = found
        return found


class Mailbox:
    """The facts that atomic updates have left on one cell. A read-modify-write passes on the facts already there.

    A reader also learns of the updates themselves, back to the last store, so that it may safely reset a counter. It
    learns nothing about other readers, because they leave no trace on the cell.
    """

    __slots__ = ("_for_all", "_for_block", "_news", "_stores")

    def __init__(self, last_store: int) -> None:
        self._for_all: Clock | None = None
        self._for_block: dict[int, Clock | None] = {}
        self._stores: list[int] | None = [last_store] if last_store else None
        # All readers between two updates get the same clocks: one keyed by None, and one keyed by their block.
        self._news: dict[int | None, Clock] | None = None

    def subjects(self, stamp: int, block: int) -> tuple[Hashable, Hashable]:
        """Returns the subjects of the facts that cover a block's update: one for any reader, one for that block's."""
        stores = bisect_right(self._stores or (), stamp)
        return (self, stores), (self, stores, block)

    def read(self, stamp: int, block: int) -> tuple[Clock, Clock]:
        """Returns the clocks that a reader acquires at its next device fence and at its next block fence."""
        news = self._news = self._news or {}
        if block not in news:
            contents = (self._for_all, self._for_block.get(block))
            for key, subject, content in zip((None, block), self.subjects(stamp, block), contents, strict=True):
                if key not in news:
                    news[key] = Clock(((subject, stamp),), () if content is None else (content,))
        return news[None], news[block]

    def replace(self, stamp: int) -> None:
        """Records an atomic store, which discards the facts that were on the cell."""
        self._for_all, self._for_block, self._stores = None, {}, self._stores or []
        self._stores.append(stamp)

    def update(self, for_all: Roots, for_block: Roots, block: int) -> None:
        self._news = None
        self._for_all = _union(*for_all, self._for_all)
        self._for_block[block] = _union(*for_block, self._for_block.get(block))
