"""Tracks asynchronous copies from their start to the wait that completes them."""

from typing import NamedTuple

import numpy as np

from sarekc.diagnostics.diagnostic import Note
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.state import Launch
from sarekc.interpreter.threads import Batch
from sarekc.interpreter.values import first_true
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space


class Transfer(NamedTuple):
    """One side of an asynchronous copy: the read of a vector, or the write of a shared array.

    `groups` gives, for each position of the access, the number of groups that its thread had already committed.
    """

    memory: ir.Memory
    access: Access
    groups: Array

    def where(self, mask: Array) -> "Transfer":
        return Transfer(self.memory, self.access.where(mask), self.groups[mask])


class AsyncCopies:
    """The pending asynchronous copies of one batch: those that have been started but not waited for.

    Several copies may involve one cell, so each cell has a count of them.
    """

    def __init__(self, batch: Batch, launch: Launch) -> None:
        self._batch = batch
        self._launch = launch
        self._transfers: list[Transfer] = []
        self._counts: dict[ir.Memory, Array] = {}

    def start(self, transfer: Transfer, size: int) -> None:
        if transfer.memory not in self._counts:
            self._counts[transfer.memory] = np.zeros(size, np.int32)
        np.add.at(self._counts[transfer.memory], transfer.access.cells, np.int32(1))
        self._transfers.append(transfer)

    def complete(self, groups: Array) -> list[Transfer]:
        """Completes and returns the transfers in the first `groups[id]` groups of each thread."""
        done, pending = [], []
        for transfer in self._transfers:
            is_done = transfer.groups < groups[transfer.access.ids]
            if is_done.all():
                done.append(transfer)
            elif is_done.any():
                done.append(transfer.where(is_done))
                pending.append(transfer.where(~is_done))
            else:
                pending.append(transfer)
        self._transfers = pending
        for transfer in done:
            np.subtract.at(self._counts[transfer.memory], transfer.access.cells, np.int32(1))
        return done

    def involve(self, memory: ir.Memory) -> bool:
        return memory in self._counts

    def check_read(self, memory: ir.Memory, access: Access, batch: Batch) -> None:
        if memory.space is Space.SHARED:
            self.check_write(memory, access, batch)

    def check_write(self, memory: ir.Memory, access: Access, batch: Batch) -> None:
        """`batch` has the threads of the access, which may be the elements of a tile."""
        counts = self._counts.get(memory)
        if counts is None or not (pending := counts.take(access.cells)).any():
            return
        position = first_true(pending != 0)
        cell = access.cells[position]
        copy = next(each.access for each in self._transfers if each.memory is memory and cell in each.access.cells)
        note = Note(f"{self._batch.describe(copy.ids[first_true(copy.cells == cell)])} starts the copy here", copy.span)
        place = self._launch.namer(memory)(int(cell))
        if memory.space is Space.SHARED:
            message = f"`{place}` is used while an asynchronous copy may still be writing it"
        else:
            message = f"`{place}` is written while an asynchronous copy may still be reading it"
        hint = "the thread that copies must commit and wait first, and other threads then need a barrier"
        fault = batch.fault("pending-copy", message, access.span, access.ids[position], hint)
        fault.notes, fault.parties = (note,), ("the access", "the copy")
        raise fault
