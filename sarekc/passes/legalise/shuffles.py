"""Rewrites each shuffle as one that the target has, with an operand that it can take.

A lane that would read from outside its warp keeps its own value. The targets do not agree on that.

    warp_shuffle_down x d   =>  warp_shuffle_down x (if uint32 d < 32 then d else 0)     where the target has it
                            =>  warp_shuffle x (lane_above lane_id d warp_size)          elsewhere

A guard is left out where the simplifier has marked the shuffle `plain`.
"""

from collections.abc import Set
from dataclasses import replace
from functools import cache as cached

from sarekc.analysis.convergence import control_levels
from sarekc.analysis.facts import is_warp_operation
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, ShuffleOp, Uniformity
from sarekc.ir.target import Modes
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import GENERATED, FunctionCache, repeatable, replace_statements


def lower_shuffles(
    kernel: ir.Kernel, cache: FunctionCache | None = None, *, direct: Set[ShuffleOp] = frozenset()
) -> ir.Kernel:
    """The `direct` ones look only at the low bits of their operand, and keep a lane's own value at the warp's edge.

    They need a kernel whose warp size is fixed. All others become shuffles by an index that is within the warp.
    """

    def lowered(shuffle: ir.Shuffle) -> ir.Block:
        op, operand, span = shuffle.op, shuffle.operand, shuffle.span
        is_relative = op is not ShuffleOp.INDEX
        if is_relative and isinstance(operand, ir.Const) and not 0 < operand.value < (kernel.warp or 1 << 31):
            return (ir.Let(shuffle.result, shuffle.value, span),)
        if op not in direct:
            return (replace(shuffle, op=ShuffleOp.INDEX, operand=_source_lane(shuffle, kernel), plain=True),)
        assert kernel.warp is not None
        if isinstance(operand, ir.Const):
            return (replace(shuffle, operand=build.int32(int(operand.value) % kernel.warp, span)),)
        if shuffle.plain or not is_relative:
            return (shuffle,)
        before: list[ir.Stmt] = []
        distance = repeatable(operand, "distance", before)
        is_within = _is_below(distance, build.int32(kernel.warp, span))
        return (*before, replace(shuffle, operand=build.select(is_within, distance, build.int32(0, span), span)))

    return replace_statements(kernel, cache, (ir.Shuffle,), lowered)


def _is_below(left: ir.Expr, right: ir.Expr, op: BinaryOp = BinaryOp.LESS) -> ir.Expr:
    """Compares as unsigned, so that a negative operand is too large."""
    first, second = (build.convert(side, Scalar.UINT32, side.span) for side in (left, right))
    return build.binary(op, first, second, left.span)


def _source_lane(shuffle: ir.Shuffle, kernel: ir.Kernel) -> ir.Expr:
    op, operand, span = shuffle.op, shuffle.operand, shuffle.span
    lane = build.position(Place.LANE, 0, span)
    width = build.int32(kernel.warp, span) if kernel.warp else build.position(Place.WARP_SIZE, 0, span)
    if op is ShuffleOp.INDEX:
        mask = build.binary(BinaryOp.SUBTRACT, width, build.int32(1, span), span, plain=True)
        return operand if shuffle.plain else build.binary(BinaryOp.BIT_AND, operand, mask, span)
    if op is ShuffleOp.XOR and shuffle.plain:
        return build.binary(BinaryOp.BIT_XOR, lane, operand, span)
    function = _lane_function(op, kernel.modes)
    return ir.Call(function, (lane, operand, width)[: len(function.parameters)], Scalar.INT32, span)


@cached
def _lane_function(op: ShuffleOp, modes: Modes) -> ir.Function:
    span = GENERATED
    parameters = tuple([ir.Var(name, Scalar.INT32, span) for name in ("lane", "distance", "width")])
    lane, distance, width = (build.read(var, span) for var in parameters)
    if op is ShuffleOp.DOWN:
        name, move = "lane_above", BinaryOp.ADD
        is_inside = _is_below(distance, build.binary(BinaryOp.SUBTRACT, width, lane, span, plain=True))
    elif op is ShuffleOp.UP:
        name, move, parameters = "lane_below", BinaryOp.SUBTRACT, parameters[:2]
        is_inside = _is_below(distance, lane, BinaryOp.LESS_EQUAL)
    else:
        name, move, is_inside = "lane_across", BinaryOp.BIT_XOR, _is_below(distance, width)
    source = build.select(is_inside, build.binary(move, lane, distance, span, plain=True), lane, span)
    return ir.Function(name, parameters, Scalar.INT32, (ir.Return(source, span),), modes, span)


def find_divergent_warps(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """For a target that may emulate warps with barriers, which every thread of the block must then reach."""
    operations = list(filter(is_warp_operation, kernel.inventory.synchronising))
    levels = control_levels(kernel) if operations else {}
    first = next((operation for operation in operations if levels[operation] is not Uniformity.BLOCK), None)
    return kernel if first is None else replace(kernel, divergent_warp_operation=first.span)
