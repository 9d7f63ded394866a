"""The grid that a kernel is launched on when its caller gives none."""

from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place

_INDEX_PLACES = (Place.THREAD, Place.BLOCK, Place.GLOBAL)


def default_grid(kernel: ir.Kernel) -> tuple[ir.Expr, ...] | None:
    """The blocks to launch when the caller does not say, or None if the caller has to."""
    if kernel.grid is not None:
        return kernel.grid
    if why_no_default_grid(kernel):
        return None
    span = kernel.span
    lengths = [build.length(vector, span) for vector in kernel.parameters if isinstance(vector, ir.Memory)]
    if not lengths:
        return (build.int32(1, span),)
    width = build.position(Place.BLOCK_DIM, 0, span) if kernel.block is None else build.int32(kernel.block[0], span)
    return (covering_blocks(lengths, width, span),)


def why_no_default_grid(kernel: ir.Kernel) -> str | None:
    """What keeps its vectors' lengths from giving a kernel its grid, as a clause that lacks its subject."""
    if has_tensors(kernel):
        return "has a tensor parameter"
    if kernel.is_one_thread:
        return "has tiles and no `[@@block]`"
    return "reads a y or z position" if any(map(_is_y_or_z_position, kernel.inventory.of(ir.Position))) else None


def has_tensors(routine: ir.Kernel | ir.Pipeline) -> bool:
    return any(isinstance(parameter, ir.Memory) and parameter.rank > 1 for parameter in routine.parameters)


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
