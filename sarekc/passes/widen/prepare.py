"""Rewrites a kernel so that the only thing that tells one thread from another is its global id.

    let i = block_idx_x * 256 + thread_idx_x        let i = global_idx_x
    for k = 0 to 1 do                               sum := sum + a[2 * i]
      sum := sum + a[2 * i + k]              =>     sum := sum + a[2 * i + 1]
    out[i] <- gains[block_idx_x] * sum              out[i] <- gains[global_idx_x / 256] * sum

The rest of the rewriting shows each index to the affine analysis: short loops are unrolled, and small integer functions
are inlined.
"""

from collections.abc import Sequence
from dataclasses import replace

from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.definitions import Definitions
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid
from sarekc.ir.operators import BinaryOp, Place, Space
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.renaming import Renaming
from sarekc.passes.rewriting import advanced, rounds_of, size_within
from sarekc.passes.simplify import simplify

_MOST_ROUNDS = 32
_MOST_UNROLLED_NODES = 1500
_LARGEST_INLINED_CALL = 40


def prepared(kernel: ir.Kernel, grid: Sequence[ir.Var]) -> ir.Kernel:
    """The kernel at its default block, as one whose blocks have one thread. `grid` are further parameters."""
    body = _with_global_ids(drop_assumptions(kernel), grid)
    body = walk.expand_statements(_with_indices_inlined(body), _unrolled)
    single = replace(kernel, parameters=(*kernel.parameters, *grid), body=body, block=(1, 1, 1))
    return replace(single, body=simplify(replace(single, block=None)).body)


def nodes_of(block: ir.Block) -> int:
    return sum(1 for _ in walk.all_expressions(block))


def _with_global_ids(kernel: ir.Kernel, grid: Sequence[ir.Var]) -> ir.Block:
    block = kernel.default_block
    affine = AffineAnalysis(kernel, block)
    axes = {affine.position(Place.GLOBAL, axis): axis for axis in range(3)}

    def rewritten(expr: ir.Expr) -> ir.Expr:
        span = expr.span
        if isinstance(expr, ir.Binary) and (polynomial := affine.positional(expr)) in axes:
            return build.convert(build.position(Place.GLOBAL, axes[polynomial], span), expr.type, span)
        if not isinstance(expr, ir.Position):
            return walk.map_operands(expr, rewritten)
        side, blocks = build.int32(block[expr.axis], span), build.read(grid[expr.axis], span)
        is_unused = expr.axis >= len(default_grid(kernel) or ()) and block[expr.axis] == 1
        own = build.int32(0, span) if is_unused else build.position(Place.GLOBAL, expr.axis, span)
        return {
            Place.GLOBAL: own,
            Place.THREAD: build.binary(BinaryOp.REMAINDER, own, side, span, plain=True),
            Place.BLOCK: build.binary(BinaryOp.DIVIDE, own, side, span, plain=True),
            Place.BLOCK_DIM: side,
            Place.GRID_DIM: blocks,
            Place.GLOBAL_SIZE: build.binary(BinaryOp.MULTIPLY, blocks, side, span, plain=True),
        }[expr.place]

    return walk.map_roots(kernel.body, rewritten)


def _with_indices_inlined(body: ir.Block) -> ir.Block:
    definitions = Definitions(())

    def inlined(expr: ir.Expr) -> ir.Expr:
        is_index_like = isinstance(expr, ir.Call) and all(
            each.type in (*INTEGERS, Scalar.BOOL) for each in (expr, *expr.arguments)
        )
        if not is_index_like or (value := definitions.resolve(expr)) is expr:
            return expr
        return walk.rewrite(value, inlined) if size_within(value, _LARGEST_INLINED_CALL) else expr

    return walk.rewrite_block(body, inlined)


def _unrolled(loop: ir.Stmt) -> ir.Block:
    """Only a loop that touches a vector has anything to gain."""
    if not isinstance(loop, ir.For) or (rounds := rounds_of(loop)) is None:
        return (loop,)
    if rounds > _MOST_ROUNDS or rounds * nodes_of(loop.body) > _MOST_UNROLLED_NODES or not _touches_a_vector(loop.body):
        return (loop,)
    counters = (advanced(loop.first, -number if loop.descending else number) for number in range(rounds))
    return tuple([each for counter in counters for each in Renaming({}, {loop.var: counter}).block(loop.body)])


def _touches_a_vector(block: ir.Block) -> bool:
    accesses = (*walk.statements(block), *walk.all_expressions(block))
    return any(isinstance(each, (ir.Load, ir.Store)) and each.memory.space is Space.VECTOR for each in accesses)
