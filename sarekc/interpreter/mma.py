"""Implements the `Mma` operations, which load, store and multiply the fragments that are held by whole warps."""

import numpy as np

from sarekc.interpreter import operations
from sarekc.interpreter.accesses import Access
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.memory import Memories
from sarekc.interpreter.nan_trap import NanTrap
from sarekc.interpreter.reinterpreting import read_lane
from sarekc.interpreter.threads import Batch, Threads
from sarekc.interpreter.values import first_true, from_matrices, widen
from sarekc.ir import nodes as ir
from sarekc.ir.layout import FRAGMENT_ALIGNMENT, layout_of
from sarekc.ir.types import FRAGMENT_SIDE, Fragment, Scalar, Type

FRAGMENT_CELLS = FRAGMENT_SIDE * FRAGMENT_SIDE
_STRIDE_ALIGNMENT = 16


class Fragments:
    """Performs `Mma` operations for a set of whole warps.

    When it compares two of their accesses, the race detector assumes that the elements are divided evenly among the
    lanes, in order.
    """

    def __init__(self, batch: Batch, memories: Memories, threads: Threads) -> None:
        self._batch = batch
        self._memories = memories
        self._threads = threads
        self._width = batch.geometry.warp_size

    def matrices(self, fragments: Array) -> Array:
        """Returns one matrix for each warp."""
        return np.stack(list(widen(fragments, self._threads.count)[:: self._width]))

    def value(self, matrices: Array) -> Array:
        return from_matrices(matrices.reshape(-1, FRAGMENT_SIDE, FRAGMENT_SIDE)).repeat(self._width)

    def load(self, load: ir.MmaLoad, offset: Array, stride: Array) -> Array:
        element = _element_of(load.result.type)
        access, lane = self._locate(load, element, offset, stride)
        (items,) = self._memories.read(load.memory, self._memories.columns(load.memory), access)
        return self.value(items if lane is None else read_lane(items, element, lane))

    def store(self, store: ir.MmaStore, offset: Array, stride: Array, fragments: Array) -> None:
        element, elements = _element_of(store.value.type), self.matrices(fragments).ravel()
        access, lane = self._locate(store, element, offset, stride)
        if lane is None:
            self._memories.write(store.memory, self._memories.columns(store.memory), access, [elements])
        else:
            self._memories.store_lane(store.memory, element, access, lane, elements)

    def multiply_add(self, mad: ir.MmaMad, a: Array, b: Array, accumulator: Array, trap: NanTrap | None) -> Array:
        """Computes `a * b + accumulator` in doubles and rounds once, since devices differ in how they round."""
        factors = self._doubles(a, mad.a.type), self._doubles(b, mad.b.type)
        addend = self._doubles(accumulator, mad.accumulator.type)
        exact = factors[0] @ factors[1] + addend
        if trap is not None:
            names, geometry = self._batch.names[self._threads.ids[:: self._width]].tolist(), self._batch.geometry
            trap.product(mad.span, factors, addend, exact, lambda warp: geometry.describe_warp(names[warp]), False)
        return self.value(exact.astype(np.float32))

    def _doubles(self, fragments: Array, type_: Type) -> Array:
        return operations.convert(self.matrices(fragments), _element_of(type_), Scalar.FLOAT64)

    def _locate(
        self, statement: ir.MmaLoad | ir.MmaStore, element: Scalar, offset: Array, stride: Array
    ) -> tuple[Access, Array | None]:
        """Returns the access and, for a packed array, whose offset and stride count items, each element's lane."""
        memory = statement.memory
        offsets = self._for_each_warp(statement, "offset", offset, FRAGMENT_ALIGNMENT)
        strides = self._for_each_warp(statement, "stride", stride, _STRIDE_ALIGNMENT)
        rows, columns = np.divmod(np.arange(FRAGMENT_CELLS), FRAGMENT_SIDE)
        if statement.transposed:
            rows, columns = columns, rows
        within = None
        if memory.element is not element:
            columns, within = np.divmod(columns, layout_of(memory.element).size // layout_of(element).size)
            within = np.tile(within, len(offsets))
        indices = (offsets[:, None] + rows * strides[:, None] + columns).ravel()
        lanes = np.arange(FRAGMENT_CELLS) * self._width // FRAGMENT_CELLS
        ids = (self._threads.ids[:: self._width, None] + lanes).ravel()
        access = self._memories.locate(memory, indices, ids, statement.span)._replace(is_fragment=True)
        self._memories.count(
            memory, self._memories.columns(memory), access, is_store=isinstance(statement, ir.MmaStore)
        )
        return access, within

    def _for_each_warp(self, statement: ir.MmaLoad | ir.MmaStore, role: str, values: Array, alignment: int) -> Array:
        ids, span = self._threads.ids, statement.span
        values = widen(values, len(ids)).astype(np.int64)
        first = values[:: self._width]
        if (differs := values != first.repeat(self._width)).any():
            position = first_true(differs)
            expected = first[position // self._width]
            found = f"lane 0 has {expected}, not {values[position]}"
            message = f"a fragment's {role} must be the same across the warp: {found}"
            raise self._batch.fault("not-uniform", message, span, ids[position])
        size = layout_of(statement.memory.element).size
        if (misaligned := values * size % alignment != 0).any():
            position = first_true(misaligned)
            message = f"a fragment's {role} must be a multiple of {alignment // size} elements, not {values[position]}"
            raise self._batch.fault("misaligned", message, span, ids[position])
        return first


def _element_of(fragment: Type) -> Scalar:
    assert isinstance(fragment, Fragment)
    return fragment.element
