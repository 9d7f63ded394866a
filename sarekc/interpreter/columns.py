"""Splits memory into one column of cells for each field, because stores and races are tracked field by field."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.races import Shadow
from sarekc.ir.layout import layout_of
from sarekc.ir.types import Fragment, Record, Type


@dataclass(slots=True)
class Column:
    """One non-record field of every element of a vector or array.

    `suffix` is the field's path in source form, such as `.position.x`. `written` is None for memory that starts
    initialised. `shadow` is None if no race is possible or race detection is off.
    """

    path: tuple[int, ...]
    suffix: str
    offset: int
    type: Type
    data: Array
    written: Array | None = None
    shadow: Shadow | None = None


def columns_of(type_: Type, array: Array) -> list[Column]:
    """Returns column views of an array that has the layout of `dtype_of`, in the order of `values.leaves`."""
    return list(_split(Column((), "", 0, type_, array)))


def _split(whole: Column) -> Iterator[Column]:
    if not isinstance(whole.type, Record):
        yield whole
        return
    members = zip(whole.type.members, whole.data.dtype.names or (), layout_of(whole.type).offsets, strict=True)
    for index, (member, name, start) in enumerate(members):
        path, suffix = (*whole.path, index), f"{whole.suffix}.{name}"
        yield from _split(Column(path, suffix, whole.offset + start, member.type, whole.data[name]))


def allocate(type_: Type, cells: int) -> Array:
    return np.zeros(cells, _array_dtype(type_))


def _array_dtype(type_: Type) -> np.dtype[np.generic]:
    """Returns the dtype of a shared or private array.

    It is like `dtype_of`, but has no padding, because no host sees it, and it holds fragments by reference.
    """
    if isinstance(type_, Record):
        names = dtype_of(type_).names or ()
        return np.dtype([(name, _array_dtype(member.type)) for name, member in zip(names, type_.members, strict=True)])
    return np.dtype(object) if isinstance(type_, Fragment) else dtype_of(type_)
