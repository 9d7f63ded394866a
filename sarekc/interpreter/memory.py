"""Performs loads, stores, atomics and copies for one batch of blocks, with all their run-time checks."""

from collections.abc import Iterator

import numpy as np

from sarekc.analysis.access import copy_width
from sarekc.diagnostics.span import Span
from sarekc.interpreter import atomics
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.async_copies import AsyncCopies, Transfer
from sarekc.interpreter.columns import Column, allocate, columns_of
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.reinterpreting import lanes_of
from sarekc.interpreter.state import State
from sarekc.interpreter.tensors import address_of
from sarekc.interpreter.threads import Threads
from sarekc.interpreter.values import Value, bits_of, first_true, item_at, leaves, widen
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import AtomicOp, Space
from sarekc.ir.types import Record, Scalar, ShortVector, Type

_STEPS_OF_AN_ACCESS = 25


class Memories:
    """The vectors, tables and arrays that one batch can access.

    A shared array is stored as one range of cells for each block, and a private array as one range for each thread.
    The elements of a tile hold only the private arrays that they declare, and find the rest in their `outer` memories.
    """

    def __init__(self, state: State, outer: "Memories | None") -> None:
        self._state = state
        self._batch = state.batch
        self._launch = state.launch
        self._arrays: dict[ir.Memory, Array] = {}
        self._columns: dict[ir.Memory, list[Column]] = {}
        self._copies: AsyncCopies = AsyncCopies(state.batch, state.launch) if outer is None else outer._copies
        self._outer = outer
        self._declared: set[ir.Memory] = set()

    def length(self, memory: ir.Memory) -> int:
        return len(self._launch.vectors[memory]) if memory.length is None else memory.length

    def columns(self, memory: ir.Memory, path: tuple[int, ...] = ()) -> list[Column]:
        if self._outer is not None and memory not in self._declared:
            return self._outer.columns(memory, path)
        columns = self._launch.columns.get(memory) or self._columns.get(memory) or self._allocate(memory)
        return [column for column in columns if column.path[: len(path)] == path] if path else columns

    def _allocate(self, memory: ir.Memory) -> list[Column]:
        owners = self._batch.blocks if memory.space is Space.SHARED else self._batch.everyone.count
        array = self._arrays[memory] = allocate(memory.element, owners * self.length(memory))
        columns = self._columns[memory] = columns_of(memory.element, array)
        if isinstance(memory.element, ShortVector):
            # A packed array has no checks, because threads may share an item, or read one that is partly written.
            return columns
        for column in columns:
            column.written = np.zeros(len(array), np.bool_)
        if memory.space is Space.SHARED:
            self._launch.watch(memory, columns)
        return columns

    def declare(self, memory: ir.Memory, threads: Threads) -> None:
        self._declared.add(memory)
        for column in self._columns.get(memory, ()):
            if column.written is not None:
                column.written.reshape(self._batch.everyone.count, -1)[threads.ids] = False

    def expose(self, memory: ir.Memory, thread: int) -> Array:
        """Returns one thread's view of a memory, for unchecked use by Python code, and marks it as initialised."""
        if memory in self._launch.vectors:
            self._launch.mark_written(memory)
            return self._launch.vectors[memory]
        if self._outer is not None and memory not in self._declared:
            return self._outer.expose(memory, int(self._batch.leaders(np.array([thread]))[0]))
        columns = self.columns(memory)
        if memory.space is Space.TABLE:
            return self._launch.tables[memory]
        start = (thread if memory.space is Space.PRIVATE else self._batch.block_of[thread]) * self.length(memory)
        cells = slice(start, start + self.length(memory))
        for column in columns:
            if column.written is not None:
                column.written[cells] = True
        return self._arrays[memory][cells]

    def forget_shared_accesses(self) -> None:
        for columns in self._columns.values():
            for column in columns:
                if column.shadow is not None:
                    column.shadow.forget()

    def locate(self, memory: ir.Memory, index: Array, ids: Array, span: Span, count: int = 1) -> Access:
        """Checks that `count` elements from each index are in range, and returns the access.

        If every thread accesses the same cell, the result may hold that cell only once.
        """
        length = self.length(memory)
        cells = index.astype(np.int64)
        # Viewed as unsigned, a negative index is out of range too.
        if int(cells.view(np.uint64).max()) + count > length:
            position = first_true((cells < 0) | (cells > length - count))
            start = int(index[position])
            wanted = f"index {start} is" if count == 1 else f"elements {start} to {start + count - 1} are"
            message = f"{wanted} out of range for `{memory.name}`, whose length is {length}"
            raise self._batch.fault("out-of-range", message, span, ids[position])
        if memory.space is Space.PRIVATE:
            owners = ids if self._outer is None or memory in self._declared else self._batch.leaders(ids)
            return Access(ids, cells + owners * length, span)
        self._state.steps += _STEPS_OF_AN_ACCESS
        if memory.space is Space.SHARED and self._batch.blocks > 1:
            cells = cells + self._batch.pick(self._batch.block_of, ids) * length
        return Access(ids, cells, span)

    def load(self, memory: ir.Memory, path: tuple[int, ...], type_: Type, access: Access) -> Value:
        columns = self.columns(memory, path)
        self.count(memory, columns, access, is_store=False)
        return _assemble(type_, iter(self.read(memory, columns, access)))

    def store(self, memory: ir.Memory, path: tuple[int, ...], access: Access, value: Value) -> None:
        columns = self.columns(memory, path)
        self.count(memory, columns, access, is_store=True)
        self.write(memory, columns, access, list(leaves(value)))

    def store_lane(self, memory: ir.Memory, type_: Type, access: Access, lane: Array, value: Array) -> None:
        """Writes part of an item of a packed array, without checking for races."""
        (column,) = self.columns(memory)
        lanes, positions = lanes_of(column.data, _for_each_thread(access).cells, type_, lane)
        lanes[positions] = value
        if column.written is not None:
            column.written[access.cells] = True

    def read(self, memory: ir.Memory, columns: list[Column], access: Access) -> list[Array]:
        self._copies.check_read(memory, access, self._batch)
        for column in columns:
            if column.shadow is not None:
                column.shadow.read(_for_each_thread(access))
            self._check_written(memory, column, access)
        return [column.data[access.cells] for column in columns]

    def write(self, memory: ir.Memory, columns: list[Column], access: Access, values: list[Array]) -> None:
        self._copies.check_write(memory, access, self._batch)
        access = _for_each_thread(access)
        for column, value in zip(columns, values, strict=True):
            if self._launch.nan_trap is not None and memory.space is Space.VECTOR:
                self._launch.nan_trap.stored(value, column.type)
            if column.shadow is not None:
                value = widen(value.astype(column.data.dtype, copy=False), len(access.ids))
                column.shadow.write(access, column.data[access.cells], value)
            column.data[access.cells] = value
            if column.written is not None:
                column.written[access.cells] = True

    def atomic(self, statement: ir.Atomic, access: Access, operands: list[Array], lane: Array | None) -> Array:
        memory, op = statement.memory, statement.op
        (column,) = self.columns(memory, statement.path)
        access = _for_each_thread(access)
        operands = [widen(operand, len(access.ids)) for operand in operands]
        self._copies.check_read(memory, access, self._batch)
        if op is not AtomicOp.STORE and (op is not AtomicOp.EXCHANGE or statement.result is not None):
            self._check_written(memory, column, access)
            self.count(memory, [column], access, is_store=False)
        elif column.written is not None:
            column.written[access.cells] = True
        if op is not AtomicOp.LOAD:
            self.count(memory, [column], access, is_store=True)
        data, cells = column.data, access.cells
        if lane is not None:
            data, cells = lanes_of(data, cells, statement.as_type or statement.cell_type, lane)
        elif statement.as_type is not None:
            data = data.view(dtype_of(statement.as_type))
        found = atomics.apply(op, data, cells, operands)
        if self._launch.nan_trap is not None and operands:
            self._launch.nan_trap.atomic(statement, found, operands[-1], self._batch, access.ids)
        if op is not AtomicOp.LOAD and (bits_of(found) != bits_of(data[cells])).any():
            self._state.atomic_changes += 1
        updates = np.full(len(found), op is not AtomicOp.LOAD)
        if op is AtomicOp.COMPARE_EXCHANGE:
            updates = bits_of(found) == bits_of(operands[0])
        if self._copies.involve(memory):
            self._copies.check_write(memory, access.where(updates), self._batch)
        if column.shadow is not None:
            column.shadow.atomic(access, op, updates, statement.result in self._launch.read_variables)
        return found

    def copy(self, copy: ir.Copy, source_index: Array, destination_index: Array, threads: Threads) -> None:
        ends: list[Access] = []
        for memory, index in ((copy.source, source_index), (copy.destination, destination_index)):
            self._check_alignment(copy, memory, index, threads)
            start = _for_each_thread(self.locate(memory, index, threads.ids, copy.span, copy.count))
            self.count(memory, self.columns(memory), start, is_store=bool(ends), elements=copy.count)
            cells = (start.cells[:, None] + np.arange(copy.count)).ravel()
            ends.append(Access(threads.ids.repeat(copy.count), cells, copy.span))
        source, destination = ends
        if copy.source is copy.destination and (overlaps := source_index == destination_index).any():
            position = first_true(overlaps)
            message = f"this copies `{copy.source.name}` at index {item_at(source_index, position)[0]} onto itself"
            raise self._batch.fault("overlap", message, copy.span, threads.ids[position])
        values = self.read(copy.source, self.columns(copy.source), source)
        self.write(copy.destination, self.columns(copy.destination), destination, values)
        if copy.is_async:
            groups = self._state.commits[source.ids]
            for memory, access in ((copy.source, source), (copy.destination, destination)):
                if memory in self._launch.written:
                    self._copies.start(Transfer(memory, access, groups), len(self.columns(memory)[0].data))

    def _check_alignment(self, copy: ir.Copy, memory: ir.Memory, index: Array, threads: Threads) -> None:
        """A host aligns the start of a vector, unless the code says that it has tested the real address."""
        if copy.is_tested and memory.space is Space.VECTOR:
            array, width = self._launch.vectors[memory], copy_width(copy)
            misaligned = (address_of(array) + index.astype(np.int64) * array.itemsize) % width != 0
            problem = f"is not at a multiple of {width} bytes"
        else:
            misaligned, problem = index % copy.count != 0, f"is not a multiple of the {copy.count} copied"
        if misaligned.any():
            position = first_true(misaligned)
            message = f"index {index[position]} of `{memory.name}` {problem}"
            raise self._batch.fault("misaligned", message, copy.span, threads.ids[position])

    def await_copies(self, wait: ir.AsyncWait, threads: Threads) -> None:
        """Completes the copies that a wait covers.

        The data was copied at the start, so this only makes the source and destination accessible again.
        """
        complete = np.zeros(self._batch.everyone.count, np.int64)
        complete[threads.ids] = self._state.commits[threads.ids] - wait.pending
        for transfer in self._copies.complete(complete):
            self._end_transfer(transfer.memory, transfer.access._replace(span=wait.span))

    def abandon_copies(self) -> None:
        """Ends pending copies at the end of the batch.

        A copy that was never waited for outlasts its thread's messages.
        """
        for transfer in self._copies.complete(self._state.commits + 1):
            if transfer.memory.space is Space.VECTOR:
                self._end_transfer(transfer.memory, transfer.access)

    def _end_transfer(self, memory: ir.Memory, access: Access) -> None:
        for column in self.columns(memory):
            if column.shadow is not None:
                column.shadow.end_copy(access, is_write=memory.space is Space.SHARED)

    def _check_written(self, memory: ir.Memory, column: Column, access: Access) -> None:
        if column.written is not None and not (written := column.written.take(access.cells)).all():
            position = first_true(~written)
            place = self._launch.namer(memory)(int(access.cells[position]))
            message = f"`{place}{column.suffix}` is read before it is written"
            raise self._batch.fault("unwritten-read", message, access.span, access.ids[position])

    def count(
        self, memory: ir.Memory, columns: list[Column], access: Access, is_store: bool, elements: int = 1
    ) -> None:
        """Reports an access to the profiler, if any. It covers adjacent columns of `elements` adjacent elements."""
        if self._launch.profiler is None or memory.space is Space.PRIVATE:
            return
        if access.is_fragment or self._batch.tile_cols:
            # Which thread has which element is up to the device or the compiler, so only the elements are counted.
            self._launch.profiler.elements(access, is_store)
            return
        stride = layout_of(memory.element).size
        size = (elements - 1) * stride + columns[-1].offset + layout_of(columns[-1].type).size - columns[0].offset
        addresses = _for_each_thread(access).cells % self.length(memory) * stride + columns[0].offset
        self._launch.profiler.access(self._batch, access, memory.space, addresses, size, is_store)


def _for_each_thread(access: Access) -> Access:
    count = len(access.ids)
    return access if len(access.cells) == count else access._replace(cells=access.cells.repeat(count))


def _assemble(type_: Type, fields: Iterator[Array]) -> Value:
    if isinstance(type_, Record):
        return tuple([_assemble(member.type, fields) for member in type_.members])
    return next(fields) != 0 if type_ is Scalar.BOOL else next(fields)
