"""Cuts a kernel down to some of its loads, and the code that decides whether they run and what they ask for."""

from collections.abc import Set
from dataclasses import replace

from sarekc.analysis.facts import routines_of
from sarekc.backends.targets.cuda.hopper import DeclinedError
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.host_language import loosely_rounded
from sarekc.ir.operators import Place, Space
from sarekc.ir.target import FloatMode

_REPEATABLE = (ir.Let, ir.Assign, ir.Declare, ir.Store, ir.If, ir.For, ir.While, ir.Break)


def sliced(kernel: ir.Kernel, loads: Set[ir.TileLoad], written: Set[ir.Memory]) -> ir.Block:
    """Any thread may run the slice, at any time. It declines if that takes a tile, or memory that the kernel writes."""
    needed: set[ir.Symbol] = set()
    kept: set[ir.Stmt] = set()

    def keep(statement: ir.Stmt) -> None:
        if statement not in loads and not isinstance(statement, _REPEATABLE):
            raise DeclinedError(f"it has a factor whose load depends on `{statement.span.text}`")
        kept.add(statement)
        for part in (part for root in walk.expressions(statement) for part in walk.subexpressions(root)):
            if isinstance(part, ir.Read):
                needed.add(part.var)
            elif isinstance(part, ir.Load) and part.memory.space is Space.PRIVATE:
                needed.add(part.memory)
            elif isinstance(part, ir.Load) and part.memory in written:
                raise DeclinedError("it has a factor whose load depends on memory that the kernel writes")

    def visit(block: ir.Block, is_in_kept_loop: bool) -> bool:
        for statement in reversed(block):
            is_wanted = statement in loads or (isinstance(statement, ir.Break) and is_in_kept_loop)
            for inner in () if isinstance(statement, ir.TILE_STATEMENTS) else walk.blocks(statement):
                is_wanted |= visit(inner, statement in kept if isinstance(statement, ir.While) else is_in_kept_loop)
            effects = statement.effects()
            if statement not in kept and (is_wanted or needed & {effects.defines, effects.assigns, *effects.writes}):
                keep(statement)
        return not kept.isdisjoint(block)

    def cut(block: ir.Block) -> ir.Block:
        return tuple([walk.map_blocks(statement, cut) for statement in block if statement in kept])

    count = -1
    while count < (count := len(kept)):
        visit(kernel.body, False)
    _check_floats(body := cut(kernel.body), kernel)
    return body


def _check_floats(body: ir.Block, kernel: ir.Kernel) -> None:
    """If the two copies of a slice rounded differently, they could disagree on which loads run, and wait for ever.

    The approximate functions are also what ptxas may leave out of line, and it crashes if both roles call such a one.
    """
    routines = routines_of([replace(kernel, body=body)])
    parts = (part for routine in routines for part in walk.all_expressions(routine.body))
    is_strict = all(routine.modes.fp is FloatMode.STRICT for routine in routines)
    if part := loosely_rounded(parts, FloatMode.STRICT if is_strict else FloatMode.CONTRACT):
        raise DeclinedError(f"it has a factor whose load depends on how `{part.span.text}` is rounded")


def block_axes(block: ir.Block) -> set[int]:
    """The axes along which some code reads the position of its block."""
    positions = (part for part in walk.all_expressions(block) if isinstance(part, ir.Position))
    return {position.axis for position in positions if position.place is Place.BLOCK}
