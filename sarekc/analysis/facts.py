"""What launching a kernel takes: whole warps, shared memory, a grid."""

from collections.abc import Iterable

from sarekc.analysis.access import vectors_of
from sarekc.analysis.shared_layout import SharedLayout
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import WARP_PLACES, BinaryOp, Place, Scope
from sarekc.ir.types import Fragment

_INDEX_PLACES = (Place.THREAD, Place.BLOCK, Place.GLOBAL)


def is_warp_operation(statement: ir.Stmt) -> bool:
    return statement.effects().synchronises is Scope.WARP


def is_collective(statement: ir.Stmt) -> bool:
    """Whether a whole block or warp has to reach the statement together."""
    return statement.effects().synchronises is not None


def is_cooperative(kernel: ir.Kernel) -> bool:
    """Whether threads wait for each other, so that none may end early."""
    return bool(kernel.inventory.synchronising)


def uses_warps(kernel: ir.Kernel) -> bool:
    """Whether a block must be a whole number of warps."""
    inventory = kernel.inventory
    # Any other tile comes from a warp operation.
    makes_tiles = any(isinstance(zero.type, Fragment) for zero in inventory.of(ir.Zero))
    reads_places = any(position.place in WARP_PLACES for position in inventory.of(ir.Position))
    return makes_tiles or reads_places or any(map(is_warp_operation, inventory.synchronising))


def routines_of(kernels: Iterable[ir.Kernel]) -> list[ir.Kernel | ir.Function]:
    """Some kernels, and each function that they reach."""
    found: list[ir.Kernel | ir.Function] = list(kernels)
    seen = set(found)
    for routine in found:
        callees = dict.fromkeys(call.function for call in routine.inventory.of(ir.Call) if call.function not in seen)
        seen.update(callees)
        found += callees
    return found


def shared_bytes(kernel: ir.Kernel) -> int:
    return SharedLayout(kernel).size


def default_grid(kernel: ir.Kernel) -> tuple[ir.Expr, ...] | None:
    """The blocks to launch when the caller does not say, or None if the caller has to."""
    if kernel.grid is not None:
        return kernel.grid
    if any(map(_is_y_or_z_position, kernel.inventory.of(ir.Position))):
        return None
    span = kernel.span
    lengths = [build.length(vector, span) for vector in vectors_of(kernel)]
    if not lengths:
        return (build.int32(1, span),)
    width = build.position(Place.BLOCK_DIM, 0, span) if kernel.block is None else build.int32(kernel.block[0], span)
    return (covering_blocks(lengths, width, span),)


def covering_blocks(lengths: list[ir.Expr], width: ir.Expr, span: Span) -> ir.Expr:
    """How many blocks of `width` threads cover the greatest of some lengths."""
    return build.ceil_div(_greatest(lengths, span), width, span)


def _is_y_or_z_position(position: ir.Position) -> bool:
    return position.axis > 0 and position.place in _INDEX_PLACES


def _greatest(values: list[ir.Expr], span: Span) -> ir.Expr:
    """Each value is compared with those after it: nesting maxima of two would double the size for each."""
    greatest = values[-1]
    for index in reversed(range(len(values) - 1)):
        wins = (build.binary(BinaryOp.GREATER_EQUAL, values[index], other, span) for other in values[index + 1 :])
        greatest = build.select(build.all_of(wins, span), values[index], greatest, span)
    return greatest
