"""What launching a kernel takes: whole warps, shared memory, a grid."""

from sarekc.analysis.access import alignments, vectors_of
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, round_up
from sarekc.ir.memo import asked_by_each_target
from sarekc.ir.operators import WARP_PLACES, BinaryOp, Place, Scope
from sarekc.ir.types import Tile

_WARP_OPERATIONS = (ir.Shuffle, ir.Vote, ir.TileLoad, ir.TileStore, ir.TileMad, ir.TileMap)
_INDEX_PLACES = (Place.THREAD, Place.BLOCK, Place.GLOBAL)


def is_warp_operation(statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.Barrier):
        return statement.scope is Scope.WARP
    return isinstance(statement, _WARP_OPERATIONS)


def is_collective(statement: ir.Stmt) -> bool:
    """Whether a whole block or warp has to reach the statement together."""
    return isinstance(statement, (ir.Barrier, *_WARP_OPERATIONS))


def is_cooperative(kernel: ir.Kernel) -> bool:
    """Whether threads wait for each other, so that none may end early."""
    return any(map(is_collective, walk.statements(kernel.body)))


@asked_by_each_target
def uses_warps(kernel: ir.Kernel) -> bool:
    """Whether a block must be a whole number of warps."""
    return any(map(is_warp_operation, walk.statements(kernel.body))) or any(
        isinstance(expr.type, Tile) or (isinstance(expr, ir.Position) and expr.place in WARP_PLACES)
        for expr in walk.all_expressions(kernel.body)
    )


def shared_bytes(kernel: ir.Kernel) -> int:
    """The arrays lie end to end, each at its alignment, except that all overlay groups start at the same place."""
    if not kernel.shared:
        return 0
    alignment = alignments(kernel)

    def end_of(overlay: int, start: int) -> int:
        for memory in kernel.shared:
            if memory.overlay == overlay:
                start = round_up(start, alignment[memory]) + (memory.length or 0) * layout_of(memory.element).size
        return start

    common = end_of(0, 0)
    return max((end_of(memory.overlay, common) for memory in kernel.shared if memory.overlay), default=common)


def default_grid(kernel: ir.Kernel) -> tuple[ir.Expr, ...] | None:
    """The blocks to launch when the caller does not say, or None if the caller has to."""
    if kernel.grid is not None:
        return kernel.grid
    if any(map(_is_y_or_z_position, walk.all_expressions(kernel.body))):
        return None
    span = kernel.span
    lengths = [build.length(vector, span) for vector in vectors_of(kernel)]
    if not lengths:
        return (build.int32(1, span),)
    width = build.position(Place.BLOCK_DIM, 0, span) if kernel.block is None else build.int32(kernel.block[0], span)
    return (covering_blocks(lengths, width, span),)


def covering_blocks(lengths: list[ir.Expr], width: ir.Expr, span: Span) -> ir.Expr:
    """How many blocks of `width` threads cover the greatest of some lengths."""
    zero, one = build.int32(0, span), build.int32(1, span)
    longest = _greatest(lengths, span)
    # The usual (n + width - 1) / width overflows for the longest vectors.
    last_block = build.binary(BinaryOp.DIVIDE, build.binary(BinaryOp.SUBTRACT, longest, one, span), width, span)
    has_elements = build.binary(BinaryOp.GREATER, longest, zero, span)
    return build.select(has_elements, build.binary(BinaryOp.ADD, last_block, one, span), zero, span)


def _is_y_or_z_position(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Position) and expr.axis > 0 and expr.place in _INDEX_PLACES


def _greatest(values: list[ir.Expr], span: Span) -> ir.Expr:
    """Each value is compared with those after it: nesting maxima of two would double the size for each."""
    greatest = values[-1]
    for index in reversed(range(len(values) - 1)):
        wins = (build.binary(BinaryOp.GREATER_EQUAL, values[index], other, span) for other in values[index + 1 :])
        greatest = build.select(build.all_of(wins, span), values[index], greatest, span)
    return greatest
