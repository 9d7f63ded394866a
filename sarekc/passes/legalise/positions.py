"""Computes the positions that a target does not provide from those that it does, and names the warp's positions.

    global_idx_x     =>     int32 (uint32 block_idx_x * uint32 block_dim_x + uint32 thread_idx_x)
    lane_id          =>     a variable at the top of the kernel

The arithmetic is unsigned, as the targets' own positions are.
"""

from collections.abc import Callable, Set
from dataclasses import replace

from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import WARP_PLACES, BinaryOp, Place
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.wrapping import converted, without_round_trip
from sarekc.passes.rewriting import FunctionCache

_THREAD_NUMBER = ir.Primitive("thread_number", Scalar.UINT32, {}, None, None, is_builtin=True)


def unsigned_position(kernel: ir.Kernel, place: Place, axis: int, span: Span) -> ir.Expr:
    if kernel.block is not None and place is Place.BLOCK_DIM:
        return ir.Const(kernel.block[axis], Scalar.UINT32, span)
    return build.convert(build.position(place, axis, span), Scalar.UINT32, span)


def global_id(kernel: ir.Kernel, thread: ir.Expr, axis: int) -> ir.Expr:
    """As a uint32, from the thread's unsigned position in its block."""
    block, width = (unsigned_position(kernel, place, axis, thread.span) for place in (Place.BLOCK, Place.BLOCK_DIM))
    return build.binary(BinaryOp.ADD, build.binary(BinaryOp.MULTIPLY, block, width, thread.span), thread, thread.span)


def linear_thread_id(kernel: ir.Kernel) -> ir.Expr:
    """The thread's number in its block, as a uint32."""
    span = kernel.span
    axes = [axis for axis in (2, 1) if kernel.block is None or kernel.block[axis] > 1]
    number = None
    for axis in (*axes, 0):
        own, width = (unsigned_position(kernel, place, axis, span) for place in (Place.THREAD, Place.BLOCK_DIM))
        if number is not None:
            own = build.binary(BinaryOp.ADD, build.binary(BinaryOp.MULTIPLY, number, width, span), own, span)
        number = own
    assert number is not None
    return number


def given_thread_id(kernel: ir.Kernel) -> ir.Expr:
    """The same number, from a target that has it as the built-in `thread_number`."""
    return ir.Intrinsic(_THREAD_NUMBER, (), Scalar.UINT32, kernel.span)


def lower_positions(
    kernel: ir.Kernel,
    cache: FunctionCache | None = None,
    *,
    provided: Set[Place],
    thread_id: Callable[[ir.Kernel], ir.Expr] = linear_thread_id,
) -> ir.Kernel:
    """A target must provide the four positions that have no formula here, and `warp_size` unless it fixes that."""
    places = {position.place for position in kernel.inventory.of(ir.Position)}
    if places <= provided and places.isdisjoint(WARP_PLACES):
        return kernel
    definitions: dict[Place, ir.Let] = {}

    def of_the_warp(place: Place, span: Span) -> ir.Expr:
        if place is Place.WARP_SIZE and kernel.warp is not None:
            return build.int32(kernel.warp, span)
        if place not in definitions:
            is_given = place in provided or place is Place.WARP_SIZE
            value = build.position(place, 0, kernel.span) if is_given else from_thread_id(place)
            definitions[place] = ir.Let(ir.Var(place.value, Scalar.INT32, kernel.span), value, kernel.span)
        return build.read(definitions[place].var, span)

    def from_thread_id(place: Place) -> ir.Expr:
        span = kernel.span
        op, operand = BinaryOp.DIVIDE, of_the_warp(Place.WARP_SIZE, span)
        if place is Place.LANE:
            op, operand = BinaryOp.BIT_AND, build.binary(BinaryOp.SUBTRACT, operand, build.int32(1, span), span, True)
        return converted(build.binary(op, thread_id(kernel), converted(operand, Scalar.UINT32), span), Scalar.INT32)

    def rule(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Position):
            return without_round_trip(expr)
        place, axis, span = expr.place, expr.axis, expr.span
        if place in WARP_PLACES:
            return of_the_warp(place, span)
        if place in provided:
            return expr
        if place is Place.GLOBAL:
            return converted(global_id(kernel, unsigned_position(kernel, Place.THREAD, axis, span), axis), Scalar.INT32)
        assert place is Place.GLOBAL_SIZE, f"a target must provide {place.value}"
        blocks, width = (unsigned_position(kernel, each, axis, span) for each in (Place.GRID_DIM, Place.BLOCK_DIM))
        return converted(build.binary(BinaryOp.MULTIPLY, blocks, width, span), Scalar.INT32)

    body = walk.rewrite_block(kernel.body, rule)
    return replace(kernel, body=(*definitions.values(), *body))
