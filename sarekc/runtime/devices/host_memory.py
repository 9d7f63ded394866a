"""The base class of the devices that compute in host memory."""

import time
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.runtime.device import Clear, Device, Dispatch, Step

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
                step.handle.fill(0)
            else:
                self.dispatch(step)

    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            self.run(steps)
            seconds.append(time.perf_counter() - start)
        return seconds

    @abstractmethod
    def dispatch(self, step: Dispatch) -> None: ...
