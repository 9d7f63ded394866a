"""Stores the local variables of every thread of a batch."""

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.threads import Threads
from sarekc.interpreter.values import Value, leaves, map_leaves, widen
from sarekc.ir.nodes import Var


class _Slot:
    """The storage of one variable.

    `value` has items only for `threads`, and no other thread reads it. If `is_owned` is set, nothing else refers to its
    arrays, so they may be updated in place.
    """

    __slots__ = ("is_owned", "threads", "value")

    def __init__(self, threads: Threads, value: Value) -> None:
        self.threads = threads
        self.value = value
        self.is_owned = False


class Variables:
    """The local variables of a batch.

    A value is stored as it was computed until a different set of threads uses it, so straight-line code copies nothing.
    In lockstep, all the threads in a variable's scope declare it together, so a declaration can discard the other
    threads' values. It must keep them if `is_interleaved` is set, which means that some threads are behind or ahead.
    """

    def __init__(self, everyone: Threads) -> None:
        self._everyone = everyone
        self._slots: dict[Var, _Slot] = {}
        self.is_interleaved = False

    def declare(self, var: Var, value: Value, threads: Threads) -> None:
        if self.is_interleaved and var in self._slots:
            self.assign(var, value, threads)
        else:
            self._slots[var] = _Slot(threads, value)

    def read(self, var: Var, threads: Threads) -> Value:
        slot = self._slots[var]
        value = slot.value
        if slot.threads is threads or (not isinstance(value, tuple) and len(value) == 1):
            slot.is_owned = False
            return value
        self._spread(slot)
        return map_leaves(slot.value, lambda array: array if len(array) == 1 else array.take(threads.ids, axis=0))

    def assign(self, var: Var, value: Value, threads: Threads) -> None:
        slot = self._slots[var]
        if slot.threads is threads or threads is self._everyone:
            self._slots[var] = _Slot(threads, value)
            return
        if not slot.is_owned:
            self._spread(slot)
            slot.value = map_leaves(slot.value, lambda array: widen(array, self._everyone.count).copy())
            slot.is_owned = True
        for whole, part in zip(leaves(slot.value), leaves(value), strict=True):
            whole[threads.ids] = part

    def _spread(self, slot: _Slot) -> None:
        """Expands a slot to cover the whole batch, so that its arrays can be indexed by thread id."""

        def spread(array: Array) -> Array:
            if len(array) == 1:
                return array
            whole = np.zeros((self._everyone.count, *array.shape[1:]), array.dtype)
            whole[slot.threads.ids] = array
            return whole

        if slot.threads is not self._everyone:
            slot.value = map_leaves(slot.value, spread)
            slot.threads = self._everyone
