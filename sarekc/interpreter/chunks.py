"""Performs the wide loads and stores that a target's passes make of an aligned copy."""

import numpy as np

from sarekc.interpreter.accesses import Access
from sarekc.interpreter.columns import columns_of
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.memory import Memories
from sarekc.interpreter.threads import Batch, Threads
from sarekc.interpreter.values import first_true, widen
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of


class Chunks:
    """One wide access by a set of threads.

    It counts as an access to the whole of each element that it overlaps, so it has all the checks of an ordinary one.
    """

    def __init__(
        self, batch: Batch, memories: Memories, node: ir.Load | ir.Store, index: Array, threads: Threads
    ) -> None:
        assert node.chunk is not None
        memory, type_ = node.memory, node.type if isinstance(node, ir.Load) else node.value.type
        size, width = layout_of(memory.element).size, layout_of(type_).size
        if (misaligned := index.astype(np.int64) * size % width != 0).any():
            position = first_true(misaligned)
            message = f"index {index[position]} of `{memory.name}` is not at a multiple of {width} bytes"
            raise batch.fault("misaligned", message, node.span, threads.ids[position])
        first, offset = divmod(node.chunk * width, size)
        count = -(-(offset + width) // size)
        starts = memories.locate(memory, index, threads.ids, node.span, first + count).cells + first
        cells = (widen(starts, threads.count)[:, None] + np.arange(count)).ravel()

        self._memories = memories
        self._memory = memory
        self._access = Access(threads.ids.repeat(count), cells, node.span)
        # A shared array is held without its padding, so the bytes are those of a copy that has it.
        elements = np.zeros(len(cells), dtype_of(memory.element))
        self._fields = [column.data for column in columns_of(memory.element, elements)]
        self._chunks: Array = np.ndarray(threads.count, dtype_of(type_), elements, offset, (count * size,))

    def load(self) -> Array:
        self._fill(self._memories.read(self._memory, self._memories.columns(self._memory), self._access))
        return self._chunks.copy()

    def store(self, value: Array) -> None:
        columns = self._memories.columns(self._memory)
        self._fill([column.data[self._access.cells] for column in columns])
        self._chunks[...] = value
        self._memories.write(self._memory, columns, self._access, self._fields)

    def _fill(self, values: list[Array]) -> None:
        for field, value in zip(self._fields, values, strict=True):
            field[...] = value
