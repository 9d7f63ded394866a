"""Says where the elements of a view lie in its memory."""

from collections.abc import Sequence
from dataclasses import replace

from sarekc.diagnostics import limits
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp
from sarekc.ir.target import BoundsMode
from sarekc.ir.types import Scalar
from sarekc.lower.context import Context
from sarekc.lower.values import StaticArray, Value, View, source_of

_DEEPEST_PROOF = 10
_LARGEST_FACTOR = limits.MAX_UNROLL


def as_view(value: Value, span: Span) -> View:
    """A view as it is, or a view of the whole of a tensor, a vector or an array."""
    if isinstance(value, View):
        return value
    if isinstance(value, StaticArray):
        name, extents = value.site.name or "the array", [build.int32(len(value.elements), span)]
        return View(value, (build.int32(0, span),), (0,), (*extents,), build.int32(1, span), extents[-1], name)
    assert isinstance(value, ir.Memory)
    axes = tuple(range(value.rank))
    start, sides = (build.int32(0, span),) * value.rank, tuple([build.dimension(value, axis, span) for axis in axes])
    return View(value, start, axes, sides, build.int32(1, span), sides[-1], value.name)


def moved(cx: Context, view: View, steps: Sequence[tuple[int, ir.Expr]], span: Span) -> list[ir.Expr]:
    """The index along each axis of the memory, after some steps along some of the view's own axes."""
    # Inside a view nothing overflows, but under `--bounds all` a device carries on with one that leaves its source.
    plain = cx.out.has_statements and cx.out.modes.bounds is not BoundsMode.ALL
    indices = list(view.start)
    for axis, count in steps:
        distance = build.binary(BinaryOp.MULTIPLY, count, view.pitch, span, plain) if axis == 0 else count
        along = view.axes[axis]
        indices[along] = build.binary(BinaryOp.ADD, indices[along], distance, span, plain)
    return indices


def index_into(cx: Context, view: View, indices: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """The index into the memory of an access to a view."""
    steps: list[tuple[int, ir.Expr]] = []
    for axis, (index, extent) in enumerate(zip(indices, (*view.extents[:-1], view.reach), strict=True)):
        if isinstance(index, ir.Const) and isinstance(extent, ir.Const) and 0 <= index.value < extent.value:
            steps.append((axis, build.int32(int(index.value), span)))
        else:
            steps.append(
                (axis, ir.Within(index, extent, Scalar.INT32, span, view.name, axis if len(indices) > 1 else None))
            )
    along_axes = moved(cx, view, steps, span)
    cx.charge_parts(len(along_axes), span)
    return build.address(view.memory, along_axes, span) if isinstance(view.memory, ir.Memory) else along_axes[0]


def known_factor(cx: Context, number: ir.Expr, depth: int = _DEEPEST_PROOF) -> int:
    """A power of two that is sure to divide an integer, even if its arithmetic wraps."""
    cx.budget.charge(1, number.span)
    match number:
        case ir.Const():
            return min(int(number.value) & -int(number.value) or _LARGEST_FACTOR, _LARGEST_FACTOR)
        case ir.Read() if number.var in cx.out.definitions and depth > 0:
            return known_factor(cx, cx.out.definitions[number.var], depth - 1)
        case ir.Binary(op=BinaryOp.SHIFT_LEFT, right=ir.Const(value=places)) if depth > 0:
            return min(known_factor(cx, number.left, depth - 1) << (int(places) % 32), _LARGEST_FACTOR)
        case ir.Binary() if number.op in RING and depth > 0:
            left, right = known_factor(cx, number.left, depth - 1), known_factor(cx, number.right, depth - 1)
            return min(left * right, _LARGEST_FACTOR) if number.op is BinaryOp.MULTIPLY else min(left, right)
    return 1


def are_alike(values: Sequence[Value], span: Span) -> bool:
    """Whether they view one memory along the same axes, so that they differ only in their scalars."""
    if not all(isinstance(value, (View, ir.Memory, StaticArray)) for value in values):
        return False
    return len({(source_of(value), as_view(value, span).axes) for value in values}) == 1


def scalars_of(cx: Context, value: Value, span: Span) -> list[ir.Expr]:
    """Everything about a view that a branch or a loop may change."""
    view = as_view(value, span)
    pitch = [view.pitch] if view.is_reshaped else []
    reach = [view.reach] if cx.out.modes.bounds is BoundsMode.ALL else []
    return [*view.start, *view.extents, *pitch, *reach]


def scalar_names(view: View, name: str) -> list[str]:
    """Names for `scalars_of`, and perhaps one more."""
    start = ["first"] if len(view.start) == 1 else [f"first{axis}" for axis in range(len(view.start))]
    extents = {1: ["length"], 2: ["rows", "cols"]}.get(len(view.axes)) or [f"dim{at}" for at in range(len(view.axes))]
    return [f"{name}_{part}" for part in (*start, *extents, *(["pitch"] if view.is_reshaped else []), "reach")]


def with_scalars(view: View, scalars: Sequence[ir.Expr], name: str | None) -> View:
    """The inverse of `scalars_of`."""
    rest = iter(scalars)
    start, extents = tuple([next(rest) for _ in view.start]), tuple([next(rest) for _ in view.extents])
    pitch = next(rest) if view.is_reshaped else view.pitch
    return replace(
        view, start=start, extents=extents, pitch=pitch, reach=next(rest, extents[-1]), name=name or view.name
    )
