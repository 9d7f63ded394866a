"""Holds a tensor as a flat array over its span, so that a position in it is checked and tracked as a vector's is."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sarekc.interpreter.dtypes import Array


class Tensor:
    """The shape of a tensor, its strides in elements, and the `span` from its first element to its last.

    The span also has what lies between the rows, which no index reaches.
    """

    def __init__(self, name: str, array: Array) -> None:
        size = array.itemsize
        *outer, last = (
            step if side > 1 and array.size else size for side, step in zip(array.shape, array.strides, strict=True)
        )
        if last != size or any(step < 0 or step % size for step in outer):
            raise TypeError(f"`{name}` must have a contiguous last axis, and strides of zero or more whole elements")
        self.shape: tuple[int, ...] = array.shape
        self.strides = (*(max(step // size, 0) for step in array.strides[:-1]), 1)
        self.span = as_strided(array, (self._reach(range(array.ndim)) + 1 if array.size else 0,), (size,))

    def _reach(self, axes: Sequence[int]) -> int:
        """The furthest position that indices along these axes alone lead to."""
        return sum((self.shape[axis] - 1) * self.strides[axis] for axis in axes)

    def positions(self, indices: Sequence[Array]) -> Array:
        found = indices[-1].astype(np.int64)
        for index, stride in zip(indices[:-1], self.strides, strict=False):
            found = found + index.astype(np.int64) * stride
        return found

    def indices_at(self, position: int) -> list[int] | None:
        """The indices of an element that is at a position, or None if that is between the rows."""

        def search(axes: list[int], left: int) -> dict[int, int] | None:
            if not axes:
                return None if left else {}
            axis, *others = axes
            stride, reach = self.strides[axis], self._reach(others)
            # More than one index is worth trying only where the axes interleave.
            for index in range(min(left // stride, self.shape[axis] - 1), -1, -1):
                if left - index * stride > reach:
                    break
                if (rest := search(others, left - index * stride)) is not None:
                    return {axis: index, **rest}
            return None

        every = range(len(self.shape))
        found = search(sorted(filter(self.strides.__getitem__, every), key=lambda axis: -self.strides[axis]), position)
        return None if found is None else [found.get(axis, 0) for axis in every]


def address_of(array: Array) -> int:
    """Where the first element of an array is in this process's memory."""
    return int(array.__array_interface__["data"][0])
