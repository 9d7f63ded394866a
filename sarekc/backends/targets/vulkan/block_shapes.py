"""Makes sure of whole warps on drivers that start a new subgroup at each row of a block, as Vulkan allows.

A kernel that uses warps and has a fixed block is declared as one row, and computes its positions from that:

    block 8, 4:   thread_idx_y      =>      block 32:   thread_idx_x / 8

If the host chooses the block, it may launch it as one row, and the positions come from `definitions.jinja`. Lavapipe
22.3 is such a driver. The test is tests/traps/test_block_shapes.py.
"""

import math
from dataclasses import replace

from sarekc.analysis.facts import uses_warps
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.positions import given_thread_id, global_id, linear_thread_id, unsigned_position
from sarekc.passes.legalise.wrapping import converted, without_round_trip
from sarekc.passes.rewriting import FunctionCache


def _needs_whole_warps(kernel: ir.Kernel) -> bool:
    return kernel.warp is not None or uses_warps(kernel)


def may_be_flattened(kernel: ir.Kernel) -> bool:
    """Whether the host may launch its block as one row."""
    return kernel.block is None and _needs_whole_warps(kernel)


def thread_number(kernel: ir.Kernel) -> ir.Expr:
    """The thread's number in its block, as a uint32, which is the same however the block is launched."""
    return linear_thread_id(kernel) if kernel.block else given_thread_id(kernel)


def flatten_blocks(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    block = kernel.block
    if not _needs_whole_warps(kernel) or (block is not None and block[1:] == (1, 1)):
        return kernel

    def thread(position: ir.Position) -> ir.Expr:
        axis, span = position.axis, position.span
        if block is None:
            return unsigned_position(kernel, Place.THREAD, axis, span)
        below, size = (ir.Const(count, Scalar.UINT32, span) for count in (math.prod(block[:axis]), block[axis]))
        row = build.binary(BinaryOp.DIVIDE, unsigned_position(kernel, Place.THREAD, 0, span), below, span)
        return row if math.prod(block[axis + 1 :]) == 1 else build.binary(BinaryOp.REMAINDER, row, size, span)

    def rule(expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Position(Place.THREAD) if block is not None:
                return converted(thread(expr), Scalar.INT32)
            case ir.Position(Place.GLOBAL, axis):
                return converted(global_id(kernel, thread(expr), axis), Scalar.INT32)
            case ir.Position(Place.BLOCK_DIM, axis) if block is not None:
                return build.int32(block[axis], expr.span)
            case ir.Position(Place.GLOBAL_SIZE, axis):
                blocks, width = (
                    unsigned_position(kernel, each, axis, expr.span) for each in (Place.GRID_DIM, Place.BLOCK_DIM)
                )
                return converted(build.binary(BinaryOp.MULTIPLY, blocks, width, expr.span), Scalar.INT32)
        return without_round_trip(expr)

    return replace(kernel, body=walk.rewrite_block(kernel.body, rule), block=block and (math.prod(block), 1, 1))
