"""The data race detector. Each column of memory has shadow state that records the accesses to its cells."""

from collections.abc import Callable
from enum import Enum

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.interpreter.access_log import Generations
from sarekc.interpreter.accesses import Access, ascends
from sarekc.interpreter.clocks import Mailbox
from sarekc.interpreter.crowds import Rival
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.history import History, first_unknown
from sarekc.interpreter.ordering import Ordering
from sarekc.interpreter.values import bits_of, first_true, show
from sarekc.ir.operators import AtomicOp
from sarekc.ir.types import Type

_MOST_UNFILED_CELLS = 1 << 22
_MOST_UNFILED_READS = 4096


class _Kind(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC_READ = "atomically reads"
    ATOMIC_WRITE = "atomically updates"


class Shadow:
    """The shadow state of one column of cells, which records accesses and detects races between them.

    Each method is called before its access happens, and raises a `Fault` if the access races with an earlier one. Reads
    are added to the history only when a write needs them, because for shared memory a barrier usually discards them
    first.
    """

    def __init__(self, place: Callable[[int], str], suffix: str, type_: Type, size: int, ordering: Ordering) -> None:
        self._place = place
        self._suffix = suffix
        self._type = type_
        self._size = size
        self._ordering = ordering
        self._mailboxes: dict[int, Mailbox] = {}
        self._early_stores: Array | None = None
        """For each cell, the stamp of its last atomic store before any mailbox existed."""
        self.forget()

    def forget(self) -> None:
        """Discards the history. Call this when every past access is ordered before every future one."""
        self._histories: dict[_Kind, History] = {}
        self._generations = Generations(self._size) if self._ordering.passes_messages else None
        self._unfiled: list[tuple[Array, Array, int]] = []
        self._unfiled_cells = 0
        self._copy_ends: set[int] = set()
        self._overwritten: Array | None = None
        """For each cell, the stamp of the last write of a value other than its current one."""

    def read(self, access: Access) -> None:
        self._check(access, _Kind.READ, (_Kind.WRITE, _Kind.ATOMIC_WRITE))
        self._defer_read(access, self._ordering.tick(access.span))

    def write(self, access: Access, old: Array, new: Array) -> None:
        self._file_reads()
        changes = bits_of(old) != bits_of(new)
        self._check(access, _Kind.WRITE, (_Kind.READ, _Kind.ATOMIC_WRITE, _Kind.ATOMIC_READ), new, changes)
        if _Kind.WRITE in self._histories:
            self._check_earlier_writes(access, changes, new)
        tick = self._ordering.tick(access.span)
        if self._generations is not None:
            self._generations.begin(access.cells[changes], tick)
        stamps = self._ordering.accessors(access) | tick
        self._record(_Kind.WRITE, access.cells, stamps)
        if not ascends(access.cells):
            self._check_simultaneous_writes(access, stamps, new)

    def end_copy(self, access: Access, is_write: bool) -> None:
        """Records the end of an asynchronous copy's read or write. The access was checked when the copy began."""
        tick = self._ordering.tick(access.span)
        self._copy_ends.add(tick)
        if is_write:
            self._record(_Kind.WRITE, access.cells, self._ordering.accessors(access) | tick)
        else:
            self._defer_read(access, tick)

    def atomic(self, access: Access, op: AtomicOp, updates: Array, is_result_used: bool) -> None:
        """Checks and records an atomic.

        `updates` is false for threads that only read, as in a failed compare-exchange.
        """
        for kind, mask, rivals in (
            (_Kind.ATOMIC_READ, ~updates, (_Kind.WRITE,)),
            (_Kind.ATOMIC_WRITE, updates, (_Kind.WRITE, _Kind.READ)),
        ):
            if mask.any():
                self._file_reads()
                self._check(access.where(mask), kind, rivals)
        stamps = self._ordering.accessors(access) | self._ordering.tick(access.span)
        for kind, mask in ((_Kind.ATOMIC_READ, ~updates), (_Kind.ATOMIC_WRITE, updates)):
            if mask.any():
                self._record(kind, access.cells[mask], stamps[mask])
        self._pass_messages(access, stamps, op, updates, is_result_used)

    def _pass_messages(self, access: Access, stamps: Array, op: AtomicOp, updates: Array, receives: bool) -> None:
        messages = self._ordering.messages
        if messages is None:
            return
        if not (receives or messages.has_any_to_send or self._mailboxes):
            if op is AtomicOp.STORE:
                if self._early_stores is None:
                    self._early_stores = np.zeros(self._size, np.int64)
                np.maximum.at(self._early_stores, access.cells, stamps)
            return
        for cell, stamp, sends in zip(access.cells.tolist(), stamps.tolist(), updates.tolist(), strict=True):
            name = self._ordering.name_of(stamp)
            if (mailbox := self._mailboxes.get(cell)) is None:
                last_store = 0 if self._early_stores is None else int(self._early_stores[cell])
                mailbox = self._mailboxes[cell] = Mailbox(last_store)
            if receives:
                messages.receive(name, mailbox, stamp)
            if op is AtomicOp.STORE:
                mailbox.replace(stamp)
            if sends:
                messages.send(name, mailbox)

    def _record(self, kind: _Kind, cells: Array, stamps: Array) -> None:
        generations = self._generations
        if kind not in self._histories:
            mailboxes = self._mailboxes if kind is _Kind.ATOMIC_WRITE else {}
            self._histories[kind] = History(self._size, self._ordering, generations, mailboxes)
        since = None
        if generations is not None:
            # The last write of the previous generation is kept in `_overwritten`.
            since = (generations.current if kind is _Kind.WRITE else generations.previous).take(cells)
        self._histories[kind].add(cells, stamps, since)

    def _defer_read(self, access: Access, tick: int) -> None:
        self._unfiled.append((access.cells, self._ordering.accessors(access), tick))
        self._unfiled_cells += len(access.cells)
        if self._unfiled_cells > _MOST_UNFILED_CELLS or len(self._unfiled) > _MOST_UNFILED_READS:
            self._file_reads()

    def _file_reads(self) -> None:
        for cells, accessors, tick in self._unfiled:
            self._record(_Kind.READ, cells, accessors | tick)
        self._unfiled.clear()
        self._unfiled_cells = 0

    def _check(
        self,
        access: Access,
        kind: _Kind,
        rivals: tuple[_Kind, ...],
        values: Array | None = None,
        changes: Array | None = None,
    ) -> None:
        """Raises a `Fault` if the access races with an earlier one of the kinds in `rivals`.

        A write passes its `values`, and in `changes` whether each differs from its cell's current value.
        """
        for rival_kind, history in self._histories.items():
            if rival_kind in rivals and (rival := history.find_rival(access, self._since(access.cells, changes))):
                raise self._race(access, kind, values, rival, rival_kind)

    def _since(self, cells: Array, changes: Array | None) -> Array | None:
        """Returns the stamps of the oldest accesses that a new access must be checked against."""
        if self._generations is None:
            return None
        since = self._generations.current.take(cells)
        return (
            since if changes is None or changes.all() else np.where(changes, since, self._generations.previous[cells])
        )

    def _check_earlier_writes(self, access: Access, changes: Array, new: Array) -> None:
        """Checks for write-write races. Storing a cell's current value races only with stores of a different value."""
        if not changes.all():
            self._check_overwritten(access.where(~changes), new[~changes])
            access, new = access.where(changes), new[changes]
        last = self._histories[_Kind.WRITE].layers[0].take(access.cells)
        if last.any():
            self._check(access, _Kind.WRITE, (_Kind.WRITE,), new)
            if self._overwritten is None:
                self._overwritten = np.zeros(self._size, np.int64)
            self._overwritten[access.cells] = last

    def _check_overwritten(self, access: Access, new: Array) -> None:
        if self._overwritten is None:
            return
        stamps = self._overwritten.take(access.cells)
        positions = self._ordering.beyond_barriers(stamps, access)
        rival = first_unknown(self._ordering, access, stamps, positions, {})
        if rival is None and self._generations is not None and (crowds := self._histories[_Kind.WRITE].crowds):
            since, until = self._generations.previous[access.cells], self._generations.current[access.cells]
            rival = crowds.find_rival(access, np.flatnonzero(stamps), since, until)
        if rival is not None:
            raise self._race(access, _Kind.WRITE, new, rival, _Kind.WRITE)

    def _check_simultaneous_writes(self, access: Access, stamps: Array, new: Array) -> None:
        if (self._histories[_Kind.WRITE].layers[0].take(access.cells) == stamps).all():
            return
        order = np.argsort(access.cells, kind="stable")
        cells, bits = access.cells[order], bits_of(new)[order]
        clashes = (cells[1:] == cells[:-1]) & (bits[1:] != bits[:-1])
        if clashes.any():
            first, second = order[first_true(clashes) :][:2].tolist()
            rival = Rival(second, int(stamps[first]))
            raise self._race(access, _Kind.WRITE, new, rival, _Kind.WRITE, show(new, self._type, first))

    def _race(
        self,
        access: Access,
        kind: _Kind,
        values: Array | None,
        rival: Rival,
        rival_kind: _Kind,
        rival_value: str | None = None,
    ) -> Fault:
        ordering, (position, stamp) = self._ordering, rival
        place = self._place(int(access.cells[position])) + self._suffix
        accessor = int(ordering.accessors(access)[position])
        thread, other = ordering.describe(accessor), ordering.describe(stamp)
        value = None if values is None else show(values, self._type, position)
        message = f"data race: {thread} {_deed(kind, value, place)}, which {other} {rival_kind.value}"
        if (accessor ^ (stamp & ordering.accessor_mask)) >> ordering.block_bits:
            hint = (
                "no barrier orders two blocks, so make both accesses atomic, or give each thread its own cell\n"
                "to pass data on: write, fence, set a flag atomically; then read the flag atomically, fence, read"
            )
        else:
            hint = "put a barrier between the two accesses, or make both atomic"
        when = "here"
        if ordering.tick_of(stamp) in self._copy_ends:
            when = "in an asynchronous copy, until it waits for that"
        note = Note(f"{other} {_deed(rival_kind, rival_value, place)} {when}", ordering.span_of(stamp))
        return Fault(Diagnostic("data-race", message, access.span, hint, (note,)), (thread, other))


def _deed(kind: _Kind, value: str | None, place: str) -> str:
    return f"{kind.value} `{place}`" if value is None else f"{kind.value} {value} to `{place}`"
