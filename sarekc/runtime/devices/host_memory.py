"""The base class of the devices that compute in host memory."""

import time
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.runtime.device import Clear, Command, Device, Dispatch, Step
from sarekc.runtime.loops import Repeat, Rounds

_ALIGNMENT = 256


class HostDevice(Device):
    """A device whose buffers are in host memory. A buffer's handle is a NumPy array of bytes."""

    def reserve(self, size: int, stream: int | None) -> Array:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        return memory[start : start + size]

    def free(self, handle: Array, stream: int | None) -> None:
        """Does nothing, because NumPy frees the array when its last reference is dropped."""

    def copy_in(self, handle: Array, data: Array) -> None:
        handle[: data.size] = data

    def copy_out(self, handle: Array, data: Array) -> None:
        data[:] = handle[: data.size]

    def run(self, steps: Sequence[Step], stream: int | None = None) -> None:
        for step in steps:
            if isinstance(step, Clear):
                self.clear(step)
            elif isinstance(step, Dispatch):
                self.dispatch(step)
            else:
                for counter, body in zip(step.counters, step.rounds(), strict=True):
                    self.run_round(step, counter, body)

    def clear(self, step: Clear) -> None:
        step.handle.fill(0)

    def run_round(self, loop: Repeat[Command] | Rounds[Command], counter: int, body: Sequence[Step]) -> None:
        self.run(body)

    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            self.run(steps)
            seconds.append(time.perf_counter() - start)
        return seconds

    @abstractmethod
    def dispatch(self, step: Dispatch) -> None: ...
