"""Splits memory into one column of cells for each field, since fields are written and raced on one by one."""

from dataclasses import dataclass

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.races import Shadow
from sarekc.ir.layout import layout_of
from sarekc.ir.types import Record, Tile, Type


@dataclass(slots=True)
class Column:
    """One field, not itself a record, of every element. `suffix` names it, as `.position.x`.

    `written` is None for memory that starts with contents, and `shadow` where no race is possible or looked for.
    """

    path: tuple[int, ...]
    suffix: str
    offset: int
    type: Type
    data: Array
    written: Array | None = None
    shadow: Shadow | None = None


def columns_of(type_: Type, array: Array) -> list[Column]:
    """Views of an array in the layout of `dtype_of`, in the order of `values.leaves`."""
    columns = []

    def visit(path: tuple[int, ...], suffix: str, offset: int, type_: Type, data: Array) -> None:
        if not isinstance(type_, Record):
            columns.append(Column(path, suffix, offset, type_, data))
            return
        members = zip(type_.members, data.dtype.names or (), layout_of(type_).offsets, strict=True)
        for index, (member, name, start) in enumerate(members):
            visit((*path, index), f"{suffix}.{name}", offset + start, member.type, data[name])

    visit((), "", 0, type_, array)
    return columns


def allocate(type_: Type, cells: int) -> Array:
    return np.zeros(cells, _array_dtype(type_))


def _array_dtype(type_: Type) -> np.dtype[np.generic]:
    """As `dtype_of`, but a tile is a reference. No host sees these bytes, so padding is left out."""
    if isinstance(type_, Record):
        names = dtype_of(type_).names or ()
        return np.dtype([(name, _array_dtype(member.type)) for name, member in zip(names, type_.members, strict=True)])
    return np.dtype(object) if isinstance(type_, Tile) else dtype_of(type_)
