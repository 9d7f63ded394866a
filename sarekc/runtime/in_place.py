"""Validates the arguments of a device that computes in the caller's own memory.

An array is used where it lies if the kernel's ABI can express it. Any other takes the path of every device, which
refuses it or copies it: NumPy's bools, which are narrower than Sarek's, or rows that are not a whole number of elements
apart.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir.types import Scalar
from sarekc.runtime import torch_arrays
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.strides import addresses_only
from sarekc.runtime.tensors import TensorParameter
from sarekc.runtime.vectors import ARRAY, END, SPACE, START, Given, Sizes, VectorParameter

_MOST_REMEMBERED = 1024


def _no_stream(_: object) -> None:
    """A call whose vectors all have a stream needs no staging. On the host, that stream is the calling thread."""


class InPlaceVector(VectorParameter):
    """A launch spends its host time in the acceptors, so each tries the usual case first and words no refusal."""

    def acceptor(self, value: object) -> Callable[[Any], Given]:
        general = super().acceptor(value)
        if type(value) is not np.ndarray:
            return general
        dtype, is_written = dtype_of(self.element), self.is_written

        def accept(array: Array) -> Given:
            is_usual = array.dtype is dtype and (not is_written or array.flags.writeable)
            return (is_usual and self._where_it_lies(array)) or general(array)

        return accept

    def _host_elements(self, array: Array, is_widened: bool) -> Given:
        return (not is_widened and self._where_it_lies(array)) or super()._host_elements(array, is_widened)

    def _where_it_lies(self, array: Array) -> Given | None:
        return self._given(array.ctypes.data, self._layout(array.shape, array.strides, 1), None)

    def _tensor_acceptor(self, torch: Any) -> Callable[[Any], Given]:
        general = super()._tensor_acceptor(torch)
        if not isinstance(self.element, Scalar):
            return general
        dtype, item_bytes = getattr(torch, torch_arrays.dtype_name(self.element), None), self._element_bytes
        plain, finish = (torch.Tensor, torch.nn.Parameter), torch.autograd.graph.increment_version

        def accept(tensor: Any) -> Given:
            if not tensor.is_cpu or tensor.dtype is not dtype or type(tensor) not in plain or tensor.is_neg():
                return general(tensor)
            try:
                start, layout = tensor.data_ptr(), self._layout(tensor.shape, tensor.stride(), item_bytes)
            except RuntimeError:
                return general(tensor)
            if layout is None or not torch_arrays.is_within_storage(tensor, layout[1]):
                return general(tensor)
            return self._given(start, layout, finish) or general(tensor)

        return accept

    def _given(self, start: int, layout: tuple[Sizes, int] | None, finish: Any) -> Given | None:
        if layout is None or start % self.alignment or (not start and layout[1]):
            return None
        sizes, size = layout
        misalignment: int = size and start % self.fast_alignment
        stream_of: Any = _no_stream
        return start, sizes, misalignment, stream_of, start, start + size, None, finish, None

    @cached_property
    def _layout(self) -> Callable[[Sequence[int], Sequence[int], int], tuple[Sizes, int] | None]:
        """Gives an array's sizes and the bytes that it spans. Its strides count units of the given number of bytes."""

        @lru_cache(maxsize=_MOST_REMEMBERED)
        def layout(shape: Sequence[int], strides: Sequence[int], unit: int) -> tuple[Sizes, int] | None:
            byte_strides = [unit * stride for stride in strides]
            try:
                return self._own_sizes(addresses_only(1, shape, byte_strides, self._element_bytes))
            except LaunchError:
                return None

        return layout


class InPlaceTensor(InPlaceVector, TensorParameter):
    pass


@contextmanager
def restored(written: Sequence[Any]) -> Iterator[None]:
    """Puts back the contents of the arrays that are written where they lie. Each of `written` is a `Given`."""
    in_place = [each for each in written if each[SPACE] is None and each[ARRAY] is None and each[START] < each[END]]
    spans = [memoryview((ctypes.c_char * (each[END] - each[START])).from_address(each[START])) for each in in_place]
    saved = [bytes(span) for span in spans]
    try:
        yield
    finally:
        for span, contents in zip(spans, saved, strict=True):
            span.cast("B")[:] = contents
