"""Reads the bytes of values as another type: short vectors as lanes, variants as words, and vectors as their views."""

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.values import Value, leaves, pack, unpack
from sarekc.ir.types import Type


def view_as(array: Array, type_: Type) -> Array:
    """Returns a view of a contiguous array as items of `type_`, without the bytes that make no whole item."""
    dtype = dtype_of(type_)
    return np.ndarray(array.nbytes // dtype.itemsize, dtype, array)


def laid_out(value: Value, type_: Type) -> Array:
    """Returns a new array with the layout of `dtype_of`. The value of a short vector may be a tuple of its lanes."""
    stored = np.zeros(max(map(len, leaves(value))), dtype_of(type_))
    pack(value, stored)
    return stored


def reinterpret(value: Value, source: Type, type_: Type) -> Value:
    return unpack(view_as(laid_out(value, source), type_), type_)


def lanes_of(items: Array, cells: Array, type_: Type, lane: Array | None) -> tuple[Array, Array]:
    """Returns a view of the items as lanes of `type_`, and the position in it of one lane of each of the cells.

    Without a `lane`, the type is as wide as an item.
    """
    lanes = view_as(items, type_)
    if lane is None:
        return lanes, cells
    width = items.itemsize // lanes.itemsize
    assert 0 <= lane.min() <= lane.max() < width, f"a pass has made a lane that is not one of {width}"
    return lanes, cells * width + lane


def read_lane(items: Array, type_: Type, lane: Array) -> Array:
    lanes, positions = lanes_of(np.ascontiguousarray(items), np.arange(len(items)), type_, lane)
    return lanes.take(positions)
