"""Passes views to a pipeline's launches.

A tensor parameter takes any view, since it has a start and strides of its own. A vector parameter has neither, so a
launch that gives it a view calls a private copy of the kernel, which makes the view again from other parameters:

    scale (Vector.sub x 1 n)      =>      scale_view x 1 n                  with v = Vector.sub source first length
    scale (Matrix.row m i)        =>      scale_view (row i, as 1 by n)     with v = Matrix.row source 0
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen, unique
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar
from sarekc.lower.addressing import as_view, known_factor
from sarekc.lower.context import Context
from sarekc.lower.values import View
from sarekc.typecheck import typed


@frozen
class Passing:
    """How a private copy takes a vector view. It gets the start in steps of `factor`, which proves alignment."""

    is_row: bool
    factor: int


@unique
class PrivateCopy:
    """A request for a copy of `original` called `name`, with the `passings` of the parameters that are views."""

    original: ir.Kernel
    name: str
    passings: Mapping[typed.Binding, Passing]


def passing_of(cx: Context, view: View, kernel: ir.Kernel) -> Passing:
    if len(view.start) > 1:
        return Passing(True, 1)
    # Only an aligned copy gains from a factor, so other kernels need just one private copy.
    most = max((min(copy.count, WIDEST_ACCESS_BYTES) for copy in kernel.inventory.of(ir.Copy)), default=1)
    return Passing(False, min(known_factor(cx, view.start[0]), most))


def taken(vector: ir.Memory, passing: Passing) -> tuple[list[ir.Parameter], View]:
    """The parameters that stand for a vector in a private copy, and the view that they describe."""
    span = vector.span
    if passing.is_row:
        whole = as_view(matrix := replace(vector, rank=2), span)
        return [matrix], replace(whole, axes=(1,), extents=whole.extents[1:])
    first, length = (ir.Var(f"{vector.name}_{part}", Scalar.INT32, span) for part in ("first", "length"))
    start = build.binary(BinaryOp.MULTIPLY, build.int32(passing.factor, span), build.read(first, span), span, True)
    extent = build.read(length, span)
    return [vector, first, length], replace(as_view(vector, span), start=(start,), extents=(extent,), reach=extent)


def given(view: View, passing: Passing | None, span: Span) -> list[ir.Expr | ir.Memory | ir.View]:
    """The arguments for the parameters of `taken`, or for a tensor parameter if there is no `passing`."""
    memory = view.memory
    assert isinstance(memory, ir.Memory)
    if passing is None:
        strides = [build.stride(memory, axis, span) for axis in view.axes[:-1]]
        return [ir.View(memory, view.start, view.extents, (view.pitch,) if view.is_reshaped else tuple(strides))]
    if passing.is_row:
        return [ir.View(memory, view.start, (build.int32(1, span), *view.extents), view.extents)]
    return [
        memory,
        build.binary(BinaryOp.DIVIDE, view.start[0], build.int32(passing.factor, span), span),
        *view.extents,
    ]


def grid_over_views(original: ir.Kernel, lengths: Sequence[ir.Expr]) -> tuple[ir.Expr, ...] | None:
    """The default grid of a private copy, which covers its vectors as it sees them, at these `lengths`."""
    vectors = [parameter for parameter in original.parameters if isinstance(parameter, ir.Memory)]
    known = dict(zip(vectors, lengths, strict=True))

    def restated(part: ir.Expr) -> ir.Expr:
        return known[part.memory] if isinstance(part, ir.Length) else part

    grid = default_grid(original)
    return grid and tuple([walk.rewrite(side, restated) for side in grid])
