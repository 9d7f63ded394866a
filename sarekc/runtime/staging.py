"""Provides the device memory that lasts for one call: copies of the arrays on the host, and temporaries."""

import sys
from typing import Any

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.runtime import torch_arrays
from sarekc.runtime.device import Buffer, Clear, Device, bytes_of, capacity_for
from sarekc.runtime.vectors import VectorParameter


class Staging:
    """The memory of one call. Without `keeps_results`, the call works on copies, and they are not copied back."""

    def __init__(self, device: Device, stream: int | None, keeps_results: bool) -> None:
        self._device, self._stream, self._keeps_results = device, stream, keeps_results
        self._owned: list[Buffer] = []
        self._results: list[tuple[Buffer, Array]] = []
        self._temporaries: dict[ir.Memory, Buffer] = {}
        self._has_copies = False
        self._torch_device: Any = None
        self._tensors: list[Any] = []

    def place(self, array: Array, parameter: VectorParameter) -> Any:
        """Returns a handle. A plan takes the array to be aligned for every entry, so one that is not is copied."""
        may_borrow = self._keeps_results and array.ctypes.data % parameter.fast_alignment == 0
        if may_borrow and (borrowed := self._device.borrow(bytes_of(array))) is not None:
            return borrowed
        self._owned.append(copy := self._device.upload(array))
        self._has_copies = True
        if self._keeps_results and parameter.is_written and array.size:
            self._results.append((copy, array))
        return copy.handle

    def note_library(self, array_on_gpu: Any) -> None:
        """Beside a torch tensor, temporaries come from torch's allocator, which follows the capture of graphs."""
        if torch_arrays.is_tensor(array_on_gpu):
            self._torch_device = array_on_gpu.device

    def temporary(self, temporary: ir.Temporary, length: int) -> Clear:
        """Allocates a temporary, and returns the step that makes it new."""
        element, is_unwritten = temporary.memory.element, not temporary.is_zeroed
        if self._torch_device is None:
            self._owned.append(buffer := Buffer(self._device, dtype_of(element), length, self._stream))
            self._temporaries[temporary.memory] = buffer
            return Clear(buffer.handle, buffer.capacity, is_unwritten)
        torch, size = sys.modules["torch"], capacity_for(length * layout_of(element).size)
        self._tensors.append(tensor := torch.empty(size, dtype=torch.uint8, device=self._torch_device))
        return Clear(tensor.data_ptr(), size, is_unwritten)

    def read(self, temporary: ir.Memory) -> Array:
        """The contents of a temporary, after a call whose arrays are all on the host."""
        return self._temporaries[temporary].read()

    def copy_back(self) -> None:
        if self._has_copies and self._stream is not None:
            self._device.wait(self._stream)
        for buffer, array in self._results:
            self._device.copy_out(buffer.handle, bytes_of(array))

    def release(self) -> None:
        """Memory that belongs to a stream is reused only after the steps that are already in that stream."""
        self._tensors.clear()
        for buffer in self._owned:
            buffer.release()
