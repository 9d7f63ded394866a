"""Widening: makes one thread do the work of several neighbours along x, so that their accesses become 16-byte ones.

The neighbours are the *members* of a *group*, whose size is the *width*. The steps are these modules:

    prepare      puts every position in terms of the global id, and shows the indices to the analyses
    neighbours   finds what the members share, and which integers they have at constant offsets
    interior     separates the groups in which all members take the same path from those at an edge
    stretches    finds the `accesses` that can move together, and gives each a place in one of the `windows`
    jam          writes the code of a group

This module decides whether a kernel gains by that, and at which width. `passes/fast_entries.py` launches the result.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from sarekc.analysis.facts import has_tiles, routines_of, uses_warps
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.operators import Space
from sarekc.ir.types import Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.rewriting import rounds_of
from sarekc.passes.widen.interior import with_versions
from sarekc.passes.widen.jam import Jam
from sarekc.passes.widen.neighbours import Assumptions, Neighbours
from sarekc.passes.widen.prepare import nodes_of, prepared

_WIDTHS = (2, 4, 8, 16)
# On an H200, a masked fill was a fifth faster at a width of 4, and less than half as fast at 16.
_WIDEST_WITH_A_NARROW_STORE = 4
_MOST_NODES = 3000
_MOST_BRANCHES = 64
_MOST_ACCESSES = 128
# More than this cannot stay in registers, and PoCL keeps a whole block's private arrays on one stack.
_MOST_HELD_BYTES = 512
_MOST_LIGHT_WORK = 400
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
_TOO_LARGE = "it is too large"
_DIVERGES = "it has a loop that neighbouring threads may not run in step"


class Widened(NamedTuple):
    """The code of a group, in which `global_idx_*` is the first member's global id, and there is no other position.

    `body` and `conditions`, which are for the host, read the portable kernel's grid from the variables `grid`. If it
    `is_heavy`, a thread has so much to do that a launch with few groups would leave the device idle. If it
    `has_borders`, as a stencil does, it gains only where rows are long.
    """

    body: ir.Block
    width: int
    grid: tuple[ir.Var, ...]
    conditions: tuple[ir.Expr, ...]
    is_heavy: bool
    has_borders: bool


class _Attempt(NamedTuple):
    jam: Jam
    width: int
    conditions: tuple[ir.Expr, ...]
    has_borders: bool


def widen(kernel: ir.Kernel) -> list[Widened] | str:
    """The ways to widen a simplified kernel, best first, or why there is none, as a clause that starts with "it"."""
    if refusal := _refusal(kernel):
        return refusal
    grid = tuple(ir.Var(f"blocks_{axis}", Scalar.INT32, kernel.span) for axis in "xyz")
    single = prepared(kernel, grid)
    widths = [width for width in _WIDTHS if kernel.default_block[0] % width == 0]
    if _is_too_large(single):
        return _TOO_LARGE
    if any(function.inventory.has(ir.While) for function in routines_of([single])[1:]):
        return _DIVERGES
    is_heavy = _work(single.body, {}) > _MOST_LIGHT_WORK
    ways: list[Widened] = []
    losses = []
    for may_assume in (True, False):
        jam, width, conditions, has_borders = _best_width(partial(_at_width, single, grid[0], may_assume), widths)
        if loss := _loss(jam):
            losses.append(loss)
            continue
        body = drop_assumptions(replace(single, body=jam.body)).body
        ways.append(Widened(body, width, grid, conditions, is_heavy, has_borders))
        if not conditions:
            break
    return ways or losses[0]


def _refusal(kernel: ir.Kernel) -> str | None:
    statements = [statement for routine in routines_of([kernel]) for statement in routine.inventory.statements]
    if has_tiles(kernel):
        return "it has tiles, which make their own wide accesses"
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
    return _TOO_LARGE if _is_too_large(kernel) else None


def _is_too_large(kernel: ir.Kernel) -> bool:
    inventory = kernel.inventory
    accesses = [each for each in inventory.of(ir.Load, ir.Store) if each.memory.space is Space.VECTOR]
    branches = inventory.of(ir.If, ir.For, ir.While)
    return len(accesses) > _MOST_ACCESSES or len(branches) > _MOST_BRANCHES or nodes_of(kernel.body) > _MOST_NODES


def _best_width(at_width: Callable[[int], _Attempt], widths: list[int]) -> _Attempt:
    """The width grows while that gains something, until a store has 16 bytes.

    Beyond that, each store instruction of a warp would fill only a part of the memory transactions that it makes.
    """
    best = at_width(widths[0])
    for width in widths[1:]:
        if any(window.stored and window.chunk_bytes == WIDEST_ACCESS_BYTES for window in best.jam.wide):
            break
        wider = at_width(width)
        has_narrow_store = any(isinstance(access, ir.Store) for access in wider.jam.narrow)
        if wider.jam.held_bytes > _MOST_HELD_BYTES or (has_narrow_store and width > _WIDEST_WITH_A_NARROW_STORE):
            break
        best = max(best, wider, key=lambda attempt: _score(attempt.jam))
    return best


def _at_width(kernel: ir.Kernel, blocks: ir.Var, may_assume: bool, width: int) -> _Attempt:
    assumptions = Assumptions() if may_assume else None
    versions = with_versions(kernel, Neighbours(kernel, width, assumptions), blocks)
    split = replace(kernel, body=versions.body)
    jam = Jam(split, versions, Neighbours(split, width, assumptions))
    return _Attempt(jam, width, assumptions.conditions() if assumptions else (), versions.has_borders)


def _work(block: ir.Block, functions: dict[ir.Function, float]) -> float:
    """The most operations that a thread can do in a block. It is infinite if a loop's rounds are not constant."""
    total = 0.0
    for statement in block:
        for part in (part for expr in walk.expressions(statement) for part in walk.subexpressions(expr)):
            if isinstance(part, ir.Call) and part.function not in functions:
                functions[part.function] = _work(part.function.body, functions)
            total += functions[part.function] if isinstance(part, ir.Call) else 1
        rounds = rounds_of(statement) if isinstance(statement, (ir.For, ir.While)) else 1
        if rounds is None:
            return inf
        total += rounds * sum(_work(inner, functions) for inner in walk.blocks(statement)) if rounds else 0
    return total


def _score(jam: Jam) -> tuple[int, float]:
    """Fewer narrow accesses, and then the greater mean size of a chunk."""
    return -len(jam.narrow), sum(window.chunk_bytes for window in jam.wide) / max(len(jam.wide), 1)


def _loss(jam: Jam) -> str | None:
    """A narrow access is worse than it was, since the threads of a warp now touch cells that lie further apart."""
    if jam.has_divergent_loop:
        return _DIVERGES
    if jam.held_bytes > _MOST_HELD_BYTES:
        return "it has private arrays that are too large to hold for several threads at once"
    if not jam.wide:
        return "it has no access that is known to be contiguous and aligned along x"
    if jam.has_narrow_loop or len(jam.narrow) > len(jam.wide):
        return f"it has accesses that would stay narrow, such as `{jam.narrow[0].span.text}`"
    return None
