"""Validates a tensor argument, and takes its shape and strides from the array.

An array on the GPU is used where it lies. One on the host is copied into an image that has the same strides and
misalignment, so that it takes the same entry and the same paths as it would on a GPU.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.types import Scalar
from sarekc.runtime.device import INT32_MAX, Buffer
from sarekc.runtime.strides import dense_strides, may_overlap_itself, span_of, strided
from sarekc.runtime.vectors import Given, Sizes, VectorParameter

_MOST_REMEMBERED = 1024
# An image keeps the gaps between rows unless they would make it this many times larger, and longer than a few pages.
_MOST_SPARSE, _SMALL_SPAN = 4, 1 << 14
# As a float this is NaN, so a kernel that reads a gap does not get a plausible result.
_GAP = 0xFF


class TensorParameter(VectorParameter):
    def _host_elements(self, array: Array, is_widened: bool) -> Given:
        shape, item_bytes, start = array.shape, array.itemsize, array.ctypes.data
        self._check_axes(shape, array.strides, item_bytes)
        if array.size and not is_widened:
            self._check_alignment(start, min(self.alignment, WIDEST_ACCESS_BYTES))
        strides = _image_strides(array)
        offset, rest = divmod(start % WIDEST_ACCESS_BYTES, self._element_bytes)
        if rest or is_widened or not array.size:
            offset = 0
        sizes, span = self._sizes(shape, strides, offset)
        end = start + (span and span_of(shape, array.strides) - 1 + item_bytes)
        if array.flags.c_contiguous and not offset and not is_widened:
            return self.memory, sizes, 0, None, start, end, None, None, array
        # NumPy would copy a record field by field, and so leave out what its dtype takes for padding.
        own = array if is_widened else array.view(f"V{item_bytes}")
        dtype = dtype_of(Scalar.BOOL) if is_widened else own.dtype
        image = np.full((offset + span) * self._element_bytes, _GAP, np.uint8)
        distinct = tuple(slice(None if stride else 1) for stride in strides)
        (copy := strided(image, dtype, shape, strides, offset))[distinct] = own[distinct]

        def finish(_: object) -> None:
            own[...] = copy

        return self.memory, sizes, offset * self._element_bytes, None, start, end, None, finish, image

    def _as_elements(self, array: Array) -> Array:
        if isinstance(self.element, Scalar):
            return array
        self._check_axes(array.shape, array.strides, 1)
        self._shape_in_elements(array.shape, 1)
        return array.view(dtype_of(self.element))

    def _buffer_sizes(self, buffer: Buffer, length: int) -> Sizes:
        item_bytes = buffer.dtype.itemsize
        return self._measure(buffer.shape, [item_bytes * each for each in dense_strides(buffer.shape)], item_bytes)[0]

    def _own_sizes(self, array: Any) -> tuple[Sizes, int]:
        return self._measure(array.shape, array.strides, array.dtype.itemsize)

    def _cuda_acceptor(
        self, on_host: Callable[[Any], Given], dtype: Any, current_stream: Callable[[Any], int], finish: Any
    ) -> Callable[[Any], Given]:
        device, ordinal = self._device, self._device.cuda_ordinal
        mask, fast_mask = self.alignment - 1, self.fast_alignment - 1
        item_bytes = self._element_bytes if isinstance(self.element, Scalar) else 1

        @lru_cache(maxsize=_MOST_REMEMBERED)
        def measure(shape: Sequence[int], strides: Sequence[int]) -> tuple[Sizes, int]:
            return self._measure(shape, [item_bytes * stride for stride in strides], item_bytes)

        def accept(tensor: Any) -> Given:
            if not tensor.is_cuda:
                return on_host(tensor)
            if tensor.get_device() != ordinal:
                self._refuse_ordinal(tensor.get_device())
            if tensor.dtype is not dtype:
                self._refuse_tensor_dtype(tensor)
            try:
                start, shape, strides = tensor.data_ptr(), tensor.shape, tensor.stride()
            except RuntimeError as problem:
                self._refuse(f"takes a plain, dense tensor: {problem}")
            sizes, size = measure(shape, strides)
            if start & mask:
                self._check_alignment(start, self.alignment)
            if not start and size:
                self._refuse_without_memory(tensor)
            return start, sizes, start & fast_mask, current_stream, start, start + size, device, finish, None

        return accept

    def _measure(self, shape: Sequence[int], byte_strides: Sequence[int], item_bytes: int) -> tuple[Sizes, int]:
        """Checks an array that is used where it lies, and returns its sizes and the bytes that it spans."""
        self._check_axes(shape, byte_strides, item_bytes)
        element_bytes, shape = self._element_bytes, self._shape_in_elements(shape, item_bytes)
        for axis, stride in enumerate(byte_strides[:-1]):
            if stride % element_bytes and shape[axis] > 1 and 0 not in shape:
                self._refuse(f"has elements of {element_bytes} bytes, but axis {axis} has a stride of {stride} bytes")
        sizes, span = self._sizes(shape, [*(stride // element_bytes for stride in byte_strides[:-1]), 1], 0)
        return sizes, span * element_bytes

    def _shape_in_elements(self, shape: Sequence[int], item_bytes: int) -> Sequence[int]:
        """An array of bytes has those of a whole row along its last axis."""
        cols, rest = divmod(shape[-1] * item_bytes, self._element_bytes)
        if rest:
            self._refuse(f"takes {self._element_bytes} bytes for each element, but the last axis has {shape[-1]}")
        return *shape[:-1], cols

    def _check_axes(self, shape: Sequence[int], byte_strides: Sequence[int], item_bytes: int) -> None:
        """No step is ever taken along an axis of one element, or in an empty array, so any stride will do there."""
        if len(shape) != self.memory.rank:
            self._refuse(f"takes an array with {self.memory.rank} axes, not one of the shape {tuple(shape)}")
        if 0 in shape:
            return
        advice = "pass a contiguous copy"
        for axis, stride in enumerate(byte_strides):
            if stride < 0 and shape[axis] > 1:
                self._refuse(f"takes no negative stride, but axis {axis} of the array runs backwards; {advice}")
        if byte_strides[-1] != item_bytes and shape[-1] > 1:
            self._refuse(f"takes an array whose last axis is contiguous, not a strided or transposed one; {advice}")
        if self.is_written and may_overlap_itself(shape, byte_strides, item_bytes):
            self._refuse("is written, so its elements must not share memory, as those of a broadcast array do")

    def _sizes(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> tuple[Sizes, int]:
        """Checks that the ABI and the device can express a layout, and returns its sizes and its span."""
        span, passed = span_of(shape, strides), []
        if max(shape) > INT32_MAX:
            self._refuse(f"has at most {INT32_MAX:,} elements along an axis, not {max(shape):,}")
        for axis, stride in enumerate(strides[:-1]):
            if stride > INT32_MAX and span and shape[axis] > 1:
                self._refuse(f"has strides of at most {INT32_MAX:,} elements, but that of axis {axis} is {stride:,}")
            passed.append(stride if span and 0 <= stride <= INT32_MAX else 0)
        if offset + span > (most := self._device.limits.tensor_span):
            self._refuse(f"spans at most {most:,} elements on {self._device.name}, not {offset + span:,}")
        return (*shape, *passed, offset), span


def _image_strides(array: Array) -> list[int]:
    """The array's own strides, unless its image had better be dense. An axis that is broadcast stays so."""
    shape, item_bytes = array.shape, array.itemsize
    if not array.size:
        return [0] * len(shape)
    own = [*(max(stride, 0) // item_bytes for stride in array.strides[:-1]), 1]
    distinct = [size if step else 1 for size, step in zip(shape, array.strides, strict=True)]
    is_whole = all(size == 1 or not step % item_bytes for size, step in zip(shape, array.strides, strict=True))
    if is_whole and span_of(shape, own) <= max(_MOST_SPARSE * prod(distinct), _SMALL_SPAN):
        return own
    return [dense if step else 0 for dense, step in zip(dense_strides(distinct), array.strides, strict=True)]
