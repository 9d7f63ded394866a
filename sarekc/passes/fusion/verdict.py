"""Decides whether a kernel can be a member of a fused kernel at all."""

from sarekc.analysis.facts import has_tiles
from sarekc.diagnostics.span import LibraryCall
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.grids import default_grid, has_tensors
from sarekc.passes.fusion.limits import MOST_EDGE_GUARDS

# The fusable statements are listed, so that a new kind of statement is refused until someone has judged it safe.
_FUSABLE_STATEMENTS = (
    ir.Let, ir.Assign, ir.Declare, ir.Store, ir.Copy, ir.AsyncCommit, ir.AsyncWait, ir.If, ir.For, ir.While, ir.Break,
    ir.Return, ir.Atomic, ir.Barrier, ir.Fence, ir.Shuffle, ir.Vote, ir.MmaLoad, ir.MmaStore, ir.MmaMad, ir.MmaMap,
    ir.Yield, ir.Check, ir.Comment,
)  # fmt: skip


def fusion_refusal(kernel: ir.Kernel) -> str | None:
    """Why the kernel is never fused, as a clause that starts with "it"; None if it may be."""
    if has_tiles(kernel):
        return "it has tiles"
    if has_tensors(kernel):
        return "it has a tensor parameter"
    if isinstance(kernel.span, LibraryCall) and kernel.is_anonymous and kernel.cover is None:
        return f"it is a part of `{kernel.span.callee}`, which keeps its grid within every device's limit"
    for body in (kernel.body, *(function.body for function in walk.called_functions([kernel.body]))):
        if refusal := _body_refusal(body):
            return refusal
    grid = default_grid(kernel)
    if grid is None:
        return "it reads a y or z position and has no grid attribute"
    if not all(isinstance(size, ir.Const) and size.value == 1 for size in grid[1:]):
        return "its grid has more than one dimension"
    if sum(isinstance(statement, ir.Return) for statement in walk.statements(kernel.body)) > MOST_EDGE_GUARDS:
        return f"it has more than {MOST_EDGE_GUARDS} edge guards"
    return None


def _body_refusal(body: ir.Block) -> str | None:
    for statement in walk.statements(body):
        if isinstance(statement, ir.Native):
            return "it has native code" if statement.is_inline else _intrinsic_refusal(statement.primitive)
        if isinstance(statement, ir.Print):
            return "it prints, and fusion would change the order of the lines"
        if not isinstance(statement, _FUSABLE_STATEMENTS):
            return "it has a statement that fusion does not understand"
    for expr in walk.all_expressions(body):
        if isinstance(expr, ir.Intrinsic) and not expr.primitive.is_builtin:
            return _intrinsic_refusal(expr.primitive)
    return None


def _intrinsic_refusal(primitive: ir.Primitive) -> str:
    return f"it uses the user intrinsic `{primitive.name}`"
