"""Validates a vector argument: a NumPy array, a torch tensor, a device's `Buffer`, or a CuPy array."""

import sys
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NoReturn, cast

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, layout_of
from sarekc.ir.types import Scalar
from sarekc.runtime import torch_arrays
from sarekc.runtime.device import INT32_MAX, MASK_COMPLAINT, Buffer, Device, has_masked_elements
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.values import has_layout

Sizes = int | tuple[int, ...]
Given = tuple[
    Any, Sizes, int, Callable[[Any], int] | None, int, int, object, Callable[[Any], object] | None, Array | None
]
"""A vector or a tensor that has been checked against its parameter. An object would cost more than the checks.

Its data is at `HANDLE` on the device, or else in `ARRAY` on the host, and then the parameter's `ir.Memory` stands in
for the handle. `SIZES` is a vector's length, or the sizes that a `Dispatch` has for a tensor. `MISALIGNMENT` is the
address of the first element that the kernel gets, modulo the parameter's `fast_alignment`. `STREAM_OF` gives the stream
on which its library enqueues work, for a GPU's ordinal. It spans the addresses from `START` to `END` of the address
space `SPACE`, which is None for the host's. After a write, `FINISH` is called with the caller's value.
"""

HANDLE, SIZES, MISALIGNMENT, STREAM_OF, START, END, SPACE, FINISH, ARRAY = GIVEN_ITEMS = range(9)


class VectorParameter:
    """A vector parameter on a device. Every launch needs `alignment`, and no fast entry needs over `fast_alignment`."""

    def __init__(
        self, memory: ir.Memory, device: Device, alignment: int, fast_alignment: int, is_written: bool
    ) -> None:
        self.memory, self.name, self.element = memory, memory.name, memory.element
        self.alignment, self.fast_alignment, self.is_written = alignment, fast_alignment, is_written
        self._device, self._element_bytes = device, layout_of(memory.element).size
        self._subject = f"`{self.name} : {self.element} {memory.kind}`"

    def acceptor(self, value: object) -> Callable[[Any], Given]:
        """Returns the function that checks every value of the same class as `value`."""
        if isinstance(value, np.ndarray):
            return self._host_array
        if isinstance(value, Buffer):
            return self._buffer
        if torch_arrays.is_tensor(value):
            return self._tensor_acceptor(sys.modules["torch"])
        if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
            return self._cupy_array
        return self._unknown

    def _unknown(self, value: object) -> NoReturn:
        self._refuse(f"takes an array, such as NumPy's, not a value of the type {type(value).__name__}")

    def _host_array(self, array: Array) -> Given:
        if has_masked_elements(array):
            self._refuse(MASK_COMPLAINT)
        # A bool has one byte in NumPy and four in Sarek, so the kernel works on a copy.
        is_widened = self.element is Scalar.BOOL and array.dtype == np.bool_
        if not is_widened:
            self._check_dtype(array.dtype)
        if self.is_written and not array.flags.writeable:
            self._refuse("is written, but the array is read-only")
        # A subclass, such as a masked array or a matrix, may not allow a flat view of its bytes.
        return self._host_elements(np.asarray(array), is_widened)

    def _host_elements(self, array: Array, is_widened: bool) -> Given:
        elements = array.astype(dtype_of(Scalar.BOOL)) if is_widened else array
        # NumPy guarantees no more alignment than this, and a device that needs more works on a copy.
        alignment = min(self.alignment, WIDEST_ACCESS_BYTES)
        self._check_placement(
            array.flags.c_contiguous, elements.ctypes.data if array.size else 0, alignment, array.size
        )
        start = array.ctypes.data
        finish = (lambda _: np.not_equal(elements, 0, out=array)) if is_widened else None
        return self.memory, array.size, 0, None, start, start + array.nbytes, None, finish, elements

    def _buffer(self, buffer: Buffer) -> Given:
        if buffer.device is not self._device and not self._device.shares_buffers_with(buffer.device):
            self._refuse(f"must be on this program's device, but the buffer is on another ({buffer.device.name})")
        length = buffer.length
        if not has_layout(buffer.dtype, self.element):
            # A tensor holds records as bytes, and so does a buffer that it was uploaded to.
            if buffer.dtype != np.uint8 or isinstance(self.element, Scalar):
                self._check_dtype(buffer.dtype)
            length, rest = divmod(length, self._element_bytes)
            if rest:
                self._refuse(f"takes {self._element_bytes} bytes for each element, but the buffer has {buffer.length}")
        return buffer.handle, self._buffer_sizes(buffer, length), 0, None, 0, buffer.nbytes, buffer, None, None

    def _buffer_sizes(self, buffer: Buffer, length: int) -> Sizes:
        self._check_length(length)
        return length

    def _tensor_acceptor(self, torch: Any) -> Callable[[Any], Given]:
        dtype = getattr(torch, torch_arrays.dtype_name(self.element), None)
        # Autograd compares versions to detect that a saved tensor has been overwritten.
        finish = torch.autograd.graph.increment_version
        # The public `current_stream` builds a Python object, which costs as much as the launch.
        current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream
        )
        return self._cuda_acceptor(partial(self._host_tensor, torch=torch, dtype=dtype), dtype, current_stream, finish)

    def _cuda_acceptor(
        self, on_host: Callable[[Any], Given], dtype: Any, current_stream: Callable[[Any], int], finish: Any
    ) -> Callable[[Any], Given]:
        """A model spends its host time in this function, so all that does not depend on the tensor is found first."""
        device, ordinal, element_bytes = self._device, self._device.cuda_ordinal, self._element_bytes
        # Alignments are powers of two.
        mask, fast_mask = self.alignment - 1, self.fast_alignment - 1

        def accept(tensor: Any) -> Given:
            if not tensor.is_cuda:
                return on_host(tensor)
            if tensor.get_device() != ordinal:
                self._refuse_ordinal(tensor.get_device())
            start, size = tensor.data_ptr(), tensor.nbytes
            if tensor.dtype is not dtype or size % element_bytes:
                self._refuse_tensor_dtype(tensor)
            length = size // element_bytes
            if start & mask or length > INT32_MAX or not tensor.is_contiguous():
                self._check_placement(tensor.is_contiguous(), start, self.alignment, length)
            if not start and size:
                self._refuse_without_memory(tensor)
            return start, length, start & fast_mask, current_stream, start, start + size, device, finish, None

        return accept

    def _host_tensor(self, tensor: Any, torch: Any, dtype: object) -> Given:
        array = torch_arrays.host_array(tensor, self._subject)
        is_bool = self.element is Scalar.BOOL and tensor.dtype is torch.bool
        if not is_bool and (tensor.dtype is not dtype or array.nbytes % self._element_bytes):
            self._refuse_tensor_dtype(tensor)
        *items, copy_back, elements = self._host_array(array if is_bool else self._as_elements(array))

        def finish(tensor: Any) -> None:
            if copy_back is not None:
                copy_back(tensor)
            torch.autograd.graph.increment_version(tensor)

        return cast(Given, (*items, finish, elements))

    def _as_elements(self, array: Array) -> Array:
        """Torch holds records as bytes."""
        self._check_placement(array.flags.c_contiguous, 0, 1, 0)
        return array.reshape(-1).view(dtype_of(self.element))

    def _cupy_array(self, array: Any) -> Given:
        if array.device.id != self._device.cuda_ordinal:
            self._refuse_ordinal(array.device.id)
        self._check_dtype(array.dtype)
        start, (sizes, size) = array.data.ptr, self._own_sizes(array)
        self._check_alignment(start, self.alignment)
        return start, sizes, start % self.fast_alignment, _cupy_stream, start, start + size, self._device, None, None

    def _own_sizes(self, array: Any) -> tuple[Sizes, int]:
        """The sizes of an array that is used where it lies, and the number of bytes that it spans."""
        self._check_placement(array.flags.c_contiguous, 0, 1, length := prod(array.shape))
        return length, array.nbytes

    def _check_dtype(self, dtype: np.dtype[Any]) -> None:
        if not has_layout(dtype, self.element):
            self._refuse(f"takes an array of {dtype_of(self.element)}, not of {dtype}")

    def _check_placement(self, is_contiguous: bool, start: int, alignment: int, length: int) -> None:
        if not is_contiguous:
            self._refuse("takes a contiguous array in C order, not a strided one")
        self._check_alignment(start, alignment)
        self._check_length(length)

    def _check_alignment(self, start: int, alignment: int) -> None:
        if start % alignment:
            self._refuse(f"must be aligned to {alignment} bytes, but the array is misaligned by {start % alignment}")

    def _check_length(self, length: int) -> None:
        if length > INT32_MAX:
            self._refuse(f"holds at most {INT32_MAX:,} elements, not {length:,}")

    def _refuse_tensor_dtype(self, tensor: Any) -> NoReturn:
        if isinstance(self.element, Scalar):
            self._refuse(f"takes torch.{torch_arrays.dtype_name(self.element)}, not {tensor.dtype}")
        self._refuse(f"takes a torch.uint8 tensor with {self._element_bytes} bytes for each element")

    def _refuse_without_memory(self, tensor: Any) -> NoReturn:
        self._refuse(f"takes a tensor that has memory of its own, not a {type(tensor).__name__} without any")

    def _refuse_ordinal(self, ordinal: int) -> NoReturn:
        self._refuse(f'was given an array on GPU {ordinal}; load the program with device="cuda:{ordinal}"')

    def _refuse(self, complaint: str) -> NoReturn:
        raise LaunchError(f"{self._subject} {complaint}")


def _cupy_stream(ordinal: int) -> int:
    stream: int = sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr
    return stream
