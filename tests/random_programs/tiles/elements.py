"""The types of elements and tiles, and what the calls of `Tile` compute.

The model keeps every number as a whole one in an int64, and gives every array a last axis for an element's fields.
Whole numbers that a float holds exactly add up to the same in any order, so results are compared exactly. A launch in
which a number grows beyond that raises `TooLargeError`, and is not used.
"""

from dataclasses import dataclass, field

import numpy as np

from tests.random_programs.trees import OwnType, strict

_LARGEST = 2**24


class TooLargeError(Exception):
    pass


def exact(values, largest=_LARGEST):
    if np.abs(values).max(initial=0) > largest:
        raise TooLargeError
    return values


def small(x):
    """As `small` in the programs. Unlike a clamp, it lets an error in any number show."""
    return ((x + 7) & 15) - 7


def _fields(*parts):
    return np.stack(np.broadcast_arrays(*parts), -1).astype(np.int64)


def _sum(tile, axis):
    exact(np.abs(tile).sum(axis))
    return tile.sum(axis, keepdims=True)


def _most(tile, axis):
    return tile.max(axis, keepdims=True)


def _least(tile, axis):
    return tile.min(axis, keepdims=True)


def _best(tile, axis):
    value = _most(tile[..., 0], axis)
    return _fields(value, _least(np.where(tile[..., 0] == value, tile[..., 1], _LARGEST), axis))


@dataclass(frozen=True)
class Element:
    """`make_NAME` turns an int32 into one, and `read_NAME` one into an int32. `make` and `read` model them.

    `dtype` is None if no parameter has it. `operators` has each associative operator, with the reduction that it gives.
    """

    name: str
    type: str = field(compare=False)
    dtype: object = field(compare=False)
    make_text: str = field(compare=False)
    read_text: str = field(compare=False)
    operators: dict = field(compare=False)
    make: object = field(compare=False, default=_fields)
    read: object = field(compare=False, default=lambda value: value[..., 0])
    largest: int = field(compare=False, default=_LARGEST)
    dot: str | None = field(compare=False, default=None)
    """What follows `+` to add two of these, or None if they have no arithmetic."""

    @property
    def definitions(self):
        return (
            f"let make_{self.name} (x : int32) : {self.type} = {self.make_text}\n"
            f"let read_{self.name} (x : {self.type}) : int32 = {self.read_text}\n"
        )

    def stored(self, values):
        """The model's values as they lie in memory."""
        if self.dtype.names:
            return np.rec.fromarrays(np.moveaxis(values, -1, 0), self.dtype).view(np.ndarray).view(self.dtype)
        if self.name == "bfloat16":
            return (values[..., 0].astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return values[..., 0].astype(self.dtype)

    def numbers(self, array):
        """The reverse of `stored`, in floats, since a wrong result may be any."""
        if self.dtype.names:
            return np.stack([array[name] for name in self.dtype.names], -1).astype(float)
        if self.name == "bfloat16":
            array = (array.astype(np.uint32) << 16).view(np.float32)
        return array.astype(float)[..., None]


def _number(name, dot):
    operators = {f"( +{dot} )": _sum, "max": _most, "min": _least}
    return Element(name, name, np.dtype(name), "cast x", "cast x", operators, dot=dot)


def _storage(name, dtype, largest):
    operators = {f"(fun a b -> if read_{name} a > read_{name} b then a else b)": _most}
    make = lambda x: _fields(small(x))  # noqa: E731
    return Element(name, name, np.dtype(dtype), "cast (small x)", "cast x", operators, make, largest=largest)


INT32, INT64 = _number("int32", ""), _number("int64", "")
FLOAT32, FLOAT64 = _number("float32", "."), _number("float64", ".")
FLOAT16, BFLOAT16 = _storage("float16", "f2", 2048), _storage("bfloat16", "u2", 256)
INT8, INT16 = _storage("int8", "i1", 127), _storage("int16", "i2", 32767)
TRIO = Element(
    "trio",
    "trio",
    np.dtype([("p", "i4"), ("q", "f4"), ("r", "i4")]),
    "{ p = x; q = float (small (3 * x)); r = x land 5 }",
    "x.p + int_of_float x.q - x.r",
    {
        "(fun a b -> { p = a.p + b.p; q = max a.q b.q; r = min a.r b.r })": lambda tile, axis: _fields(
            _sum(tile[..., 0], axis), _most(tile[..., 1], axis), _least(tile[..., 2], axis)
        )
    },
    lambda x: _fields(x, small(3 * x), x & 5),
    lambda value: value[..., 0] + value[..., 1] - value[..., 2],
)
PAIR = Element(
    "pair",
    "float32 * int32",
    None,
    "(float (small x), x asr 1)",
    "let a, b = x in int_of_float a + b",
    {"(fun ((a : float32), (p : int32)) (b, q) -> if a > b || (a = b && p < q) then (a, p) else (b, q))": _best},
    lambda x: _fields(small(x), x >> 1),
    lambda value: value.sum(-1),
)
BOOL = Element(
    "bool",
    "bool",
    None,
    "x land 1 = 1",
    "if x then 1 else 0",
    {"(fun (a : bool) b -> a <> b)": lambda tile, axis: _sum(tile, axis) & 1, "(fun a b -> a || b)": _most},
    lambda x: _fields(x & 1),
)
OPTION = Element(
    "option",
    "int32 option",
    None,
    "if x land 3 = 0 then None else Some (x land 63)",
    "match x with Some y -> y | None -> -1",
    {"(fun a b -> match (a, b) with Some (x : int32), Some y -> Some (max x y) | None, _ -> b | _ -> a)": _most},
    lambda x: _fields(np.where(x & 3, x & 63, -1)),
)
ELEMENTS = (INT32, INT64, FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, INT16, TRIO, PAIR, BOOL, OPTION)
# The type of the sum that goes with each type of factor.
SUMS = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32, FLOAT32: FLOAT32, FLOAT64: FLOAT64, INT8: INT32}


@dataclass(frozen=True)
class Tile(OwnType):
    element: Element
    rows: int
    cols: int

    @property
    def sides(self):
        return f"{self.rows} {self.cols}"

    @property
    def transposed(self):
        return Tile(self.element, self.cols, self.rows)

    def of(self, element):
        return Tile(element, self.rows, self.cols)

    def filled(self, values):
        """From int32s, which stretch to fit."""
        return exact(self.element.make(np.broadcast_to(values, (self.rows, self.cols))))

    def plainest(self):
        return strict(self, f"(Tile.make {self.sides} (make_{self.element.name} 1))", lambda: self.filled(1))


def _overlap(window, top, left, rows, cols):
    """The places in a tile, and those in a window, at which the two meet."""
    spans = []
    for corner, side, extent in ((int(top), rows, window.shape[0]), (int(left), cols, window.shape[1])):
        spans.append(np.array([at for at in range(side) if 0 <= corner + at < extent], int))
    return np.ix_(*spans), np.ix_(spans[0] + int(top), spans[1] + int(left))


def load(window, top, left, rows, cols, padding=0):
    tile = np.zeros((rows, cols, window.shape[2]), np.int64) + padding
    in_tile, in_window = _overlap(window, top, left, rows, cols)
    tile[in_tile] = window[in_window]
    return tile


def store(window, top, left, tile):
    in_tile, in_window = _overlap(window, top, left, *tile.shape[:2])
    window[in_window] = tile[in_tile]


def mad(a, b, total):
    a, b = a[..., 0].astype(float), b[..., 0].astype(float)
    exact(np.abs(a) @ np.abs(b) + np.abs(total[..., 0]))
    return (a @ b).astype(np.int64)[..., None] + total
