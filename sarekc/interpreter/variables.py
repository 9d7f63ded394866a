"""The variables of every thread of a batch."""

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.threads import Threads
from sarekc.interpreter.values import Value, leaves, map_leaves, widen
from sarekc.ir.nodes import Var


class _Slot:
    """`value` is for `threads`, and no other thread will read it. `is_owned`: no one else holds its arrays."""

    __slots__ = ("is_owned", "threads", "value")

    def __init__(self, threads: Threads, value: Value) -> None:
        self.threads = threads
        self.value = value
        self.is_owned = False


class Variables:
    """A variable stays as it was computed until other threads use it, so code that does not branch copies nothing.

    In lock step, every thread in a variable's scope declared it at the same moment, so a declaration can forget the
    rest. `is_interleaved` says that some have been left behind or have run ahead, and that it cannot.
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
        return map_leaves(slot.value, lambda array: array if len(array) == 1 else array.take(threads.ids))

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
        """Puts each item at its thread's id."""

        def spread(array: Array) -> Array:
            if len(array) == 1:
                return array
            whole = np.zeros(self._everyone.count, array.dtype)
            whole[slot.threads.ids] = array
            return whole

        if slot.threads is not self._everyone:
            slot.value = map_leaves(slot.value, spread)
            slot.threads = self._everyone
