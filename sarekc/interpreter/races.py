"""Finds data races, from a shadow of each column of memory that remembers who touched its cells."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Span
from sarekc.interpreter.clocks import Mailbox
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.ordering import Ordering
from sarekc.interpreter.values import bits_of, first_true, show
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp
from sarekc.ir.types import Type

_MOST_UNFILED_CELLS = 1 << 22
_MOST_UNFILED_READS = 4096


class Access(NamedTuple):
    """Thread `ids[k]` touches `cells[k]`. The ids never descend, and repeat where a thread touches several cells."""

    ids: Array
    cells: Array
    span: Span

    def where(self, mask: Array) -> "Access":
        return Access(self.ids[mask], self.cells[mask], self.span)


class _Kind(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC_READ = "atomically reads"
    ATOMIC_WRITE = "atomically updates"


def ascends(cells: Array) -> bool:
    """A quick proof that no cell is touched twice."""
    return len(cells) == 1 or bool((cells[1:] > cells[:-1]).all())


class _History:
    """For each cell the last access of one kind, then the last by another thread, another warp and another block.

    If barriers order those four before a thread, they order every access before it, however many there were.
    """

    def __init__(self, size: int, ordering: Ordering) -> None:
        self.layers = [np.zeros(size, np.int64)]
        self._name_mask = ordering.name_mask
        self._distances = (1, 1 << ordering.geometry.warp_bits, 1 << ordering.geometry.block_bits)

    def add(self, cells: Array, stamps: Array) -> None:
        last = self.layers[0]
        previous = last.take(cells)
        if not ascends(cells):
            # Of threads that touch one cell at once, the first and the last are the farthest apart.
            np.maximum.at(last, cells, stamps)
            highest = last.take(cells)
            np.minimum.at(last, cells, stamps)
            lowest = last.take(cells)
            self._displace(cells, previous, lowest)
            previous, stamps = lowest, highest
        self._displace(cells, previous, stamps)
        last[cells] = stamps

    def clear(self, cells: Array) -> None:
        for layer in self.layers:
            layer[cells] = 0

    def _displace(self, cells: Array, previous: Array, stamps: Array) -> None:
        if not previous.any():
            return
        difference = ((previous ^ stamps) & self._name_mask) * (previous != 0)
        for layer, distance in enumerate(self._distances, 1):
            apart = np.flatnonzero(difference >= distance)
            if not len(apart):
                return
            if layer == len(self.layers):
                self.layers.append(np.zeros(len(self.layers[0]), np.int64))
            self.layers[layer][cells[apart]] = previous[apart]


class Shadow:
    """Each method is told of an access before it happens, and raises a `Fault` if that races with an earlier one.

    Reads are filed only when a write needs them, because a barrier usually makes those of shared memory moot first.
    """

    def __init__(self, memory: ir.Memory, suffix: str, type_: Type, size: int, ordering: Ordering) -> None:
        self._memory = memory
        self._suffix = suffix
        self._type = type_
        self._size = size
        self._ordering = ordering
        self._mailboxes: dict[int, Mailbox] = {}
        self.forget()

    def forget(self) -> None:
        """For when every access so far is ordered before every one to come."""
        self._histories: dict[_Kind, _History] = {}
        self._unfiled: list[tuple[Array, Array, int]] = []
        self._unfiled_cells = 0
        self._overwritten: Array | None = None
        """For each cell, the last write of a value other than the one that it holds."""

    def read(self, access: Access) -> None:
        self._check(access, _Kind.READ, (_Kind.WRITE, _Kind.ATOMIC_WRITE))
        self._unfiled.append((access.cells, self._names(access), self._ordering.tick(access.span)))
        self._unfiled_cells += len(access.cells)
        if self._unfiled_cells > _MOST_UNFILED_CELLS or len(self._unfiled) > _MOST_UNFILED_READS:
            self._file_reads()

    def write(self, access: Access, old: Array, new: Array) -> None:
        self._file_reads()
        self._check(access, _Kind.WRITE, (_Kind.READ, _Kind.ATOMIC_WRITE, _Kind.ATOMIC_READ), new)
        if _Kind.WRITE in self._histories:
            self._check_earlier_writes(access, bits_of(old) != bits_of(new), new)
        if self._ordering.messages is not None:
            self._forget_superseded(access.cells[bits_of(old) != bits_of(new)])
        stamps = self._record(access, _Kind.WRITE)
        if not ascends(access.cells):
            self._check_simultaneous_writes(access, stamps, new)

    def _forget_superseded(self, cells: Array) -> None:
        """What is ordered after a write is after all that it was checked against, so no chain need be traced back."""
        for history in self._histories.values():
            history.clear(cells)

    def complete_write(self, access: Access) -> None:
        """The end of a write that was checked when it began."""
        self._record(access, _Kind.WRITE)

    def atomic(self, access: Access, op: AtomicOp, updates: Array, is_result_used: bool) -> None:
        """`updates` is false for the threads that only read: a load, or a comparison that failed."""
        for kind, mask, rivals in (
            (_Kind.ATOMIC_READ, ~updates, (_Kind.WRITE,)),
            (_Kind.ATOMIC_WRITE, updates, (_Kind.WRITE, _Kind.READ)),
        ):
            if mask.any():
                self._file_reads()
                self._check(access.where(mask), kind, rivals)
        stamps = self._names(access) | self._ordering.tick(access.span)
        for kind, mask in ((_Kind.ATOMIC_READ, ~updates), (_Kind.ATOMIC_WRITE, updates)):
            if mask.any():
                self._history(kind).add(access.cells[mask], stamps[mask])
        self._pass_messages(access, stamps, op, updates, is_result_used)

    def _pass_messages(self, access: Access, stamps: Array, op: AtomicOp, updates: Array, receives: bool) -> None:
        messages = self._ordering.messages
        if messages is None or not (receives or messages.has_any_to_send or self._mailboxes):
            return
        for cell, stamp, sends in zip(access.cells.tolist(), stamps.tolist(), updates.tolist(), strict=True):
            name = stamp & self._ordering.name_mask
            mailbox = self._mailboxes.get(cell) or self._mailboxes.setdefault(cell, Mailbox())
            if receives:
                messages.receive(name, mailbox, stamp)
            if sends:
                messages.send(name, mailbox, replaces=op is AtomicOp.STORE)

    def _names(self, access: Access) -> Array:
        batch = self._ordering.batch
        return batch.pick(batch.names, access.ids)

    def _history(self, kind: _Kind) -> _History:
        if kind not in self._histories:
            self._histories[kind] = _History(self._size, self._ordering)
        return self._histories[kind]

    def _record(self, access: Access, kind: _Kind) -> Array:
        stamps: Array = self._names(access) | self._ordering.tick(access.span)
        self._history(kind).add(access.cells, stamps)
        return stamps

    def _file_reads(self) -> None:
        for cells, names, tick in self._unfiled:
            self._history(_Kind.READ).add(cells, names | tick)
        self._unfiled.clear()
        self._unfiled_cells = 0

    def _check(self, access: Access, kind: _Kind, rivals: tuple[_Kind, ...], values: Array | None = None) -> None:
        for rival, history in self._histories.items():
            if rival in rivals:
                for layer in history.layers:
                    self._check_layer(access, kind, rival, layer.take(access.cells), values)

    def _check_layer(self, access: Access, kind: _Kind, rival: _Kind, stamps: Array, values: Array | None) -> None:
        if not stamps.any():
            return
        ordering = self._ordering
        is_atomic = rival in (_Kind.ATOMIC_READ, _Kind.ATOMIC_WRITE)
        for position in ordering.beyond_barriers(stamps, access.ids).tolist():
            stamp, name = int(stamps[position]), int(ordering.batch.names[access.ids[position]])
            mailbox = self._mailboxes.get(int(access.cells[position])) if is_atomic else None
            if ordering.messages is None or not ordering.messages.knows(
                name, stamp & ordering.name_mask, stamp, mailbox
            ):
                value = None if values is None else show(values, self._type, position)
                raise self._race(access, position, kind, value, stamp, rival, None)

    def _check_earlier_writes(self, access: Access, changes: Array, new: Array) -> None:
        """Storing the value that a cell already holds races only with the stores of some other value."""
        layers = self._histories[_Kind.WRITE].layers
        if self._overwritten is not None and not changes.all():
            self._check_layer(access, _Kind.WRITE, _Kind.WRITE, self._overwritten.take(access.cells) * ~changes, new)
        last = layers[0].take(access.cells) * changes
        if last.any():
            for layer in layers:
                self._check_layer(access, _Kind.WRITE, _Kind.WRITE, layer.take(access.cells) * changes, new)
            if self._overwritten is None:
                self._overwritten = np.zeros(self._size, np.int64)
            self._overwritten[access.cells[changes]] = last[changes]

    def _check_simultaneous_writes(self, access: Access, stamps: Array, new: Array) -> None:
        if (self._histories[_Kind.WRITE].layers[0].take(access.cells) == stamps).all():
            return
        order = np.argsort(access.cells, kind="stable")
        cells, bits = access.cells[order], bits_of(new)[order]
        clashes = (cells[1:] == cells[:-1]) & (bits[1:] != bits[:-1])
        if clashes.any():
            first, second = order[first_true(clashes) :][:2].tolist()
            earlier, later = show(new, self._type, first), show(new, self._type, second)
            raise self._race(access, second, _Kind.WRITE, later, int(stamps[first]), _Kind.WRITE, earlier)

    def _race(
        self,
        access: Access,
        position: int,
        kind: _Kind,
        value: str | None,
        stamp: int,
        rival: _Kind,
        rival_value: str | None,
    ) -> Fault:
        ordering = self._ordering
        cell = int(access.cells[position]) % (self._memory.length or self._size)
        place = f"{self._memory.name}.({cell}){self._suffix}"
        name, other_name = int(ordering.batch.names[access.ids[position]]), stamp & ordering.name_mask
        thread, other = ordering.geometry.describe(name), ordering.geometry.describe(other_name)
        message = f"data race: {thread} {_deed(kind, value, place)}, which {other} {rival.value}"
        if (name ^ other_name) >> ordering.geometry.block_bits:
            hint = (
                "no barrier orders two blocks, so make both accesses atomic, or give each thread its own cell\n"
                "to pass data on: write, fence, set a flag atomically; then read the flag atomically, fence, read"
            )
        else:
            hint = "put a barrier between the two accesses, or make both atomic"
        note = Note(f"{other} {_deed(rival, rival_value, place)} here", ordering.span_of(stamp))
        return Fault(Diagnostic("data-race", message, access.span, hint, (note,)))


def _deed(kind: _Kind, value: str | None, place: str) -> str:
    return f"{kind.value} `{place}`" if value is None else f"{kind.value} {value} to `{place}`"
