"""The arithmetic of strided arrays. Strides count elements unless a name says otherwise."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from sarekc.interpreter.dtypes import Array


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements from the first to the last, with all that lies between them."""
    return 0 if 0 in shape else 1 + sum([(size - 1) * stride for size, stride in zip(shape, strides, strict=True)])


def dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * size)
    return strides[: len(shape)]


def may_overlap_itself(shape: Sequence[int], strides: Sequence[int], item_size: int = 1) -> bool:
    """False if each axis steps over all that the axes with smaller strides span, as in any slice or transpose."""
    span = item_size
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride < span:
            return 0 not in shape
        span += stride * (size - 1)
    return False


def strided(memory: Array, dtype: np.dtype[np.generic], shape: Sequence[int], strides: Sequence[int], at: int) -> Array:
    """A view of contiguous memory that starts at its element `at`. NumPy checks that it lies inside."""
    size = dtype.itemsize
    return np.ndarray(shape, dtype, memory, 0 if 0 in shape else at * size, [stride * size for stride in strides])


def addresses_only(start: int, shape: Sequence[int], byte_strides: Sequence[int], item_bytes: int) -> Array:
    """An array for NumPy's arithmetic on layouts. It must never be read, since this process may lack its memory."""
    interface = {
        "version": 3,
        "data": (start, True),
        "typestr": f"|V{item_bytes}",
        "shape": tuple(shape),
        "strides": tuple(byte_strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
