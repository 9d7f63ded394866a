"""Parses and formats the shapes of grids and blocks."""

from collections.abc import Sequence
from numbers import Integral

from sarekc.ir import nodes as ir
from sarekc.runtime.errors import LaunchError

ShapeLike = int | Sequence[int]


def shape_of(given: ShapeLike, name: str) -> ir.Shape:
    if type(given) is int and given >= 0:
        return given, 1, 1
    sizes = given if isinstance(given, (tuple, list)) else (given,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, (int, Integral)) and int(size) >= 0 for size in sizes):
        raise LaunchError(f"`{name}` must be one to three whole numbers, none negative, but it is {given!r}")
    x, y, z, *_ = *map(int, sizes), 1, 1
    return x, y, z


def show(shape: Sequence[int] | None) -> str:
    sizes = list(shape or ())
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return " x ".join(map(str, sizes))
