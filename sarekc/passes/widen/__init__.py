"""Widening: makes one thread do the work of several neighbours along x, so that their accesses become 16-byte ones.

The neighbours are the *members* of a *group*, whose size is the *width*. The steps are these modules:

    prepare      puts every position in terms of the global id, and shows the indices to the analyses
    neighbours   finds what the members share, and which integers they have at constant offsets
    interior     separates the groups in which all members take the same path from those at an edge
    stretches    finds the `accesses` that can move together, and gives each a place in one of the `windows`
    jam          writes the code of a group

This module decides whether a kernel gains by that, and at which width. `passes/fast_entries.py` launches the result.
"""

from dataclasses import replace
from typing import NamedTuple

from sarekc.analysis.facts import routines_of, uses_warps
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.types import Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.widen.interior import with_versions
from sarekc.passes.widen.jam import Jam
from sarekc.passes.widen.neighbours import Neighbours
from sarekc.passes.widen.prepare import nodes_of, prepared

_WIDTHS = (2, 4, 8, 16)
# A warp's stores of more than this from each thread fill too little of the memory transactions that they make.
_MOST_STORED_BYTES = 32
_MOST_NODES = 3000
_MOST_BRANCHES = 64
_MOST_LIGHT_NODES = 400
# The statements that widening understands are listed, so that a new kind is refused until someone has judged it.
_UNDERSTOOD = (ir.Let, ir.Assign, ir.Declare, ir.Store, ir.If, ir.For, ir.While, ir.Break, ir.Return, ir.Comment)
_OBSTACLES: dict[type, str] = {
    ir.Barrier: "it has a barrier",
    ir.Atomic: "it has an atomic",
    ir.Fence: "it has a fence",
    ir.Native: "it has native code or an impure intrinsic",
    ir.Print: "it prints",
    ir.Check: "it has an assertion",
    ir.Copy: "it makes its own aligned copies",
}
_DIVERGES = "it has a loop that neighbouring threads may not run in step"


class Widened(NamedTuple):
    """The code of a group, in which `global_idx_*` is the first member's global id, and there is no other position.

    `body` and `conditions`, which are for the host, read the portable kernel's grid from the variables `grid`. If it
    `is_heavy`, a thread has so much to do that a launch with few groups would leave the device idle.
    """

    body: ir.Block
    width: int
    grid: tuple[ir.Var, ...]
    conditions: tuple[ir.Expr, ...]
    is_heavy: bool


def widen(kernel: ir.Kernel) -> list[Widened] | str:
    """The ways to widen a simplified kernel, best first, or why there is none, as a clause that starts with "it"."""
    if refusal := _refusal(kernel):
        return refusal
    grid = tuple(ir.Var(f"blocks_{axis}", Scalar.INT32, kernel.span) for axis in "xyz")
    single = prepared(kernel, grid)
    widths = [width for width in _WIDTHS if kernel.default_block[0] % width == 0]
    routines = routines_of([single])
    is_heavy = sum(nodes_of(routine.body) for routine in routines) > _MOST_LIGHT_NODES
    is_heavy |= any(routine.inventory.has(ir.For, ir.While) for routine in routines)
    if any(function.inventory.has(ir.While) for function in routines[1:]):
        return _DIVERGES
    ways: list[Widened] = []
    losses = []
    for may_assume in (True, False):
        jam, neighbours = _best_width(single, widths, may_assume)
        if loss := _loss(jam):
            losses.append(loss)
            continue
        body = drop_assumptions(replace(single, body=jam.body)).body
        ways.append(Widened(body, neighbours.width, grid, tuple(neighbours.conditions), is_heavy))
        if not neighbours.conditions:
            break
    return ways or losses[0]


def _refusal(kernel: ir.Kernel) -> str | None:
    inventory = kernel.inventory
    statements = [statement for routine in routines_of([kernel]) for statement in routine.inventory.statements]
    if uses_warps(kernel) or kernel.warp is not None:
        return "it uses warps"
    for statement in statements:
        if type(statement) in _OBSTACLES:
            return _OBSTACLES[type(statement)]
    if kernel.shared:
        return "it has a shared array"
    if not all(isinstance(statement, _UNDERSTOOD) for statement in statements):
        return "it has a statement that widening does not understand"
    if kernel.default_block[0] % 2:
        return "its block has an odd number of threads along x"
    is_large = nodes_of(kernel.body) > _MOST_NODES or len(inventory.of(ir.If, ir.For, ir.While)) > _MOST_BRANCHES
    return "it is too large" if is_large else None


def _best_width(kernel: ir.Kernel, widths: list[int], may_assume: bool) -> tuple[Jam, Neighbours]:
    """The least width at which every chunk has 16 bytes, unless a greater width would lose more than it gains."""
    best = _at_width(kernel, widths[0], may_assume)
    for width in widths[1:]:
        if best[0].wide and not best[0].narrow and _score(best[0])[1] == WIDEST_ACCESS_BYTES:
            break
        wider = _at_width(kernel, width, may_assume)
        if any(window.stored_bytes > _MOST_STORED_BYTES for window in wider[0].wide) and best[0].wide:
            break
        best = max(best, wider, key=lambda attempt: _score(attempt[0]))
    return best


def _at_width(kernel: ir.Kernel, width: int, may_assume: bool) -> tuple[Jam, Neighbours]:
    before = Neighbours(kernel, width, may_assume)
    versions = with_versions(kernel, before)
    split = replace(kernel, body=versions.body)
    after = Neighbours(split, width, may_assume)
    after.conditions = before.conditions | after.conditions
    return Jam(split, versions, after), after


def _score(jam: Jam) -> tuple[int, float]:
    """Fewer narrow accesses, and then the greater mean size of a chunk."""
    return -len(jam.narrow), sum(window.chunk_bytes for window in jam.wide) / max(len(jam.wide), 1)


def _loss(jam: Jam) -> str | None:
    """A narrow access is worse than it was, since the threads of a warp now touch cells that lie further apart."""
    if jam.has_divergent_loop:
        return _DIVERGES
    if not jam.wide:
        return "it has no access that is known to be contiguous and aligned along x"
    if jam.has_narrow_loop or len(jam.narrow) > len(jam.wide):
        return f"it has accesses that would stay narrow, such as `{jam.narrow[0].span.text}`"
    return None
