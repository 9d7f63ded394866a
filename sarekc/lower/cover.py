"""Lowers `[@@cover]` to a grid and, if the kernel's threads are independent, to guards at the top of its body.

    [@@cover w, h]      =>      @grid [ceil_div(w, block_dim_x), ceil_div(h, block_dim_y)]
                                if (global_idx_x >= w || global_idx_y >= h)
                                  return
                                if (global_idx_z >= 1)
                                  return

An axis that is left out has an extent of 1. Only a caller's grid or a block with several rows reaches past it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from sarekc.diagnostics.diagnostic import Diagnostic, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import rounded_differently_on_device
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.target import FloatMode
from sarekc.lower.context import Context


def with_cover(cx: Context, kernel: ir.Kernel, extents: Sequence[ir.Expr], span: Span) -> ir.Kernel:
    written, one = len(extents), build.int32(1, span)
    # A last extent of 1 says no more than leaving it out, and must not make the grid look two-dimensional.
    while len(extents) > 1 and extents[-1] == one:
        extents = extents[:-1]
    grid = tuple(
        one if extent == one else build.ceil_div(extent, _block_side(kernel, axis, span), span)
        for axis, extent in enumerate(extents)
    )
    cx.budget.charge(sum(cx.formulas.parts(side, span) for side in grid), span)
    if kernel.inventory.synchronising:
        return replace(kernel, grid=grid)
    for extent in extents:
        _require_same_on_device(extent, kernel.modes.fp)
    _warn_of_idle_threads(cx, kernel, written, span)
    # The guards follow the body's own names for its positions, and use them.
    leading = tuple(takewhile(_names_a_position, kernel.body))
    names = {each.value: build.read(each.var, span) for each in leading if isinstance(each, ir.Let)}
    ids = [build.position(Place.GLOBAL, axis, span) for axis in range(3)]
    beyond = [
        build.binary(BinaryOp.GREATER_EQUAL, names.get(ids[axis], ids[axis]), extent, span)
        for axis, extent in enumerate([*extents, one, one][:3])
    ]
    guards = [
        ir.If(build.any_of(conditions, span), (ir.Return(None, span),), (), span)
        for conditions in (beyond[: len(extents)], beyond[len(extents) :])
        if conditions
    ]
    return replace(kernel, grid=grid, cover=tuple(extents), body=(*leading, *guards, *kernel.body[len(leading) :]))


def _names_a_position(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Let) and isinstance(statement.value, ir.Position)


def _block_side(kernel: ir.Kernel, axis: int, span: Span) -> ir.Expr:
    return build.int32(kernel.block[axis], span) if kernel.block else build.position(Place.BLOCK_DIM, axis, span)


def _warn_of_idle_threads(cx: Context, kernel: ir.Kernel, axes: int, span: Span) -> None:
    for letter, side in list(zip("xyz", kernel.block or (), strict=False))[axes:]:
        if side > 1:
            message = f"a block has {side} threads along {letter}, but this covers only the first of them"
            hint = f"give an extent for {letter}, such as `block_dim_{letter}`"
            cx.diagnostics[Diagnostic("idle-threads", message, span, hint, severity="warning")] = None


def _require_same_on_device(extent: ir.Expr, mode: FloatMode) -> None:
    """The host computes an extent for the grid, and each thread computes it again for its guard."""
    if (part := rounded_differently_on_device(extent, mode)) is not None:
        message = "a device may round this differently from the host, so they could disagree about the cover"
        hint = "compute the extent in integers, with `ceil_div` to round up, or take it as a parameter"
        raise error("bad-attribute", message, part.span, hint)
