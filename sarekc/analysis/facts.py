"""What launching a kernel takes: whole warps and shared memory."""

from collections.abc import Iterable

from sarekc.analysis.shared_layout import SharedLayout
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import WARP_PLACES, Place, Scope
from sarekc.ir.types import Fragment


def is_warp_operation(statement: ir.Stmt) -> bool:
    return statement.effects().synchronises is Scope.WARP


def is_collective(statement: ir.Stmt) -> bool:
    """Whether a whole block or warp has to reach the statement together."""
    return statement.effects().synchronises is not None


def is_cooperative(kernel: ir.Kernel) -> bool:
    """Whether threads wait for each other, so that none may end early."""
    return bool(kernel.inventory.synchronising)


def has_tiles(kernel: ir.Kernel) -> bool:
    return kernel.inventory.has(*ir.TILE_STATEMENTS)


def uses_warps(kernel: ir.Kernel) -> bool:
    """Whether a block must be a whole number of warps."""
    inventory = kernel.inventory
    # Any other fragment comes from a warp operation.
    makes_fragments = any(isinstance(zero.type, Fragment) for zero in inventory.of(ir.Zero))
    reads_places = any(position.place in WARP_PLACES for position in inventory.of(ir.Position))
    return makes_fragments or reads_places or any(map(is_warp_operation, inventory.synchronising))


def reads_place(formulas: Iterable[ir.Expr], place: Place) -> bool:
    parts = (part for formula in formulas for part in walk.subexpressions(formula))
    return any(isinstance(part, ir.Position) and part.place is place for part in parts)


def routines_of(kernels: Iterable[ir.Kernel | ir.Function]) -> list[ir.Kernel | ir.Function]:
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
