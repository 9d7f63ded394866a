"""Works out, once for a launch, what the interpreter needs to know about a kernel's tile statements."""

from collections.abc import Set
from typing import NamedTuple

from sarekc.analysis.access import declared_by, symbols_in
from sarekc.interpreter.flow import Flow, flatten
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Space
from sarekc.ir.types import Tile


class Body(NamedTuple):
    """The function of a map or a reduction. It leaves what it yields in `result`, and reads the outer `captured`."""

    flow: Flow
    result: ir.Var | None
    captured: list[ir.Var]


def body_of(statement: ir.TileMap | ir.TileReduce) -> Body:
    inner = list(walk.statements(statement.body))
    own = {*statement.effects().binds, *(symbol for each in inner for symbol in declared_by(each))}
    captured = dict.fromkeys(var for each in inner for var in walk.mentions(each) if var not in own)
    last = statement.body[-1] if statement.body else None
    result = ir.Var("result", last.value.type, last.span) if isinstance(last, ir.Yield) else None
    return Body(flatten(statement.body, result), result, list(captured))


def ordering_statements(kernel: ir.Kernel, written: Set[ir.Memory]) -> set[ir.Stmt]:
    """The tile statements that have a barrier on each side.

    Those are the ones whose accesses could race. Any other may need no barrier on a device, and so orders nothing.
    """
    watched = {memory for memory in written if memory.space is not Space.PRIVATE}
    return {
        statement
        for statement in kernel.inventory.of(ir.TileLoad, ir.TileStore, ir.TileMap, ir.TileReduce)
        for each in walk.statements((statement,))
        if isinstance(each, ir.Fence) or not watched.isdisjoint(symbols_in(each))
    }


def most_elements(kernel: ir.Kernel) -> int:
    """The number of elements of the largest tile, or 1 if there is none."""
    loaded = [load.result.type for load in kernel.inventory.of(ir.TileLoad)]
    made = [*loaded, *(mad.sum.type for mad in kernel.inventory.of(ir.TileMad))]
    shapes: list[Tile | ir.TileMap] = [*kernel.inventory.of(ir.TileMap), *(t for t in made if isinstance(t, Tile))]
    return max((shape.rows * shape.cols for shape in shapes), default=1)
