"""The parameters of a random kernel, the views that it takes of them, and the arrays that a launch gives for them."""

from dataclasses import dataclass

import numpy as np

from tests.random_programs.tiles.elements import Element
from tests.random_programs.trees import node, strict, variable

# The most blocks along each axis.
SPREAD = 3
_TYPES = {1: "vector", 2: "matrix", 3: "tensor3", 4: "tensor4"}


@dataclass(frozen=True)
class Parameter:
    """`shape` is what the kernel would like. A launch may change the last `ragged` sides, down to zero."""

    name: str
    element: Element
    shape: tuple
    ragged: int
    is_written: bool
    amplitude: int = 3

    def __str__(self):
        return f"({self.name} : {self.element.type} {_TYPES[len(self.shape)]})"


@dataclass(frozen=True)
class Window:
    """A matrix or, if it `is_row`, a vector. `view` evaluates to a view of the model's array, with rows and columns."""

    element: Element
    view: object
    is_row: bool = False


def select(view, axis, index):
    """`index` is any int32 that is not negative."""
    form = f"(let t = $ in Tensor.select t {axis} ($ mod Tensor.dim t {axis}))"
    return strict(None, form, lambda t, at: t[(slice(None),) * axis + (at % t.shape[axis],)], view, index)


def narrow(view, axis, first, cut):
    """Leaves out `first` elements at the start and `cut` at the end, or as many as there are."""
    form = (
        f"(let t = $ in let first = min {first} (Tensor.dim t {axis}) in "
        f"Tensor.narrow t {axis} first (max (Tensor.dim t {axis} - first - {cut}) 0))"
    )
    return strict(None, form, lambda t: t[(slice(None),) * axis + (slice(first, max(t.shape[axis] - cut, 0)),)], view)


def sub(view, first):
    form = f"(let v = $ in let first = min {first} (Vector.length v) in Vector.sub v first (Vector.length v - first))"
    return strict(None, form, lambda v: v[first:], view)


def of_vector(view, cols):
    def meaning(v):
        return v[: len(v) // cols * cols].reshape(len(v) // cols, cols, v.shape[-1])

    return strict(None, f"(let v = $ in Matrix.of_vector v (Vector.length v / {cols}) {cols})", meaning, view)


def row(view, index):
    form = "(let m = $ in Matrix.row m ($ mod Matrix.rows m))"
    return strict(None, form, lambda m, at: m[at % len(m)], view, index)


def as_row(view):
    return strict(None, "$", lambda v: v[None], view)


def whole(parameter):
    return variable(parameter.name, None)


def fixed(text, meaning):
    """An int32 that shrinking leaves alone."""
    return node(None, text, meaning)


@dataclass(frozen=True)
class Placed:
    """An argument: a part of a larger array, of which all is compared afterwards."""

    around: np.ndarray
    part: tuple
    shape: tuple

    def within(self, array):
        """An axis of one element in `part` is repeated with a stride of zero."""
        view = array[self.part]
        wanted = self.shape + view.shape[len(self.shape) :]
        return view if view.shape == wanted else np.broadcast_to(view, wanted)


def _side(rng, side, style):
    if style == "whole":
        return side
    if style == "tiny":
        return int(rng.choice([0, 1, 2, 5, side // 2, side]))
    return max(side - int(rng.integers(0, side // 3 + 2)), 1)


def place(rng, parameter, style):
    """The styles are `whole`, `aligned` (ragged, with rows on 16 bytes), `misaligned` and `tiny`."""
    rank = len(parameter.shape)
    shape = tuple(
        _side(rng, side, style) if axis >= rank - parameter.ragged else side
        for axis, side in enumerate(parameter.shape)
    )
    before = [0] * rank if style == "whole" else [int(rng.integers(2)) for _ in shape]
    after = [0] * rank if style == "whole" else [int(rng.integers(1, 3)) for _ in shape]
    if style == "aligned":
        before[-1], after[-1] = 16 * before[-1], -shape[-1] % 16 + 16 * int(rng.integers(2))
    sides = [sum(each) for each in zip(before, shape, after, strict=True)]
    part = [slice(first, first + side) for first, side in zip(before, shape, strict=True)]
    if rank > 1 and style != "whole" and not parameter.is_written and rng.random() < 0.1:
        axis = int(rng.integers(rank - 1))
        part[axis] = slice(0, 1)
    around = parameter.element.make(rng.integers(-parameter.amplitude, parameter.amplitude + 1, sides))
    return Placed(around, tuple(part), shape)
