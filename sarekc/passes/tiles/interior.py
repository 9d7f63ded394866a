"""Gives a loop of products a second copy, with no tests of edges, for the blocks whose factors never reach one.

    for k = 0 to last do                    if the loads of the first and last rounds are inside, and aligned, then
      ... Tile.load a top (32 * k) ...  =>    the loop, with loads that are known to be interior
    done                                    else the loop as it was

A corner that moves by equal steps is inside in every round if it is in those two, and aligned if it is in the first
two.
"""

from collections.abc import Set
from dataclasses import replace

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Space
from sarekc.passes.renaming import Renaming
from sarekc.passes.tiles import transfers
from sarekc.passes.tiles.code import Code
from sarekc.passes.tiles.lookahead import Lookahead
from sarekc.passes.tiles.plan import Uses, tile_of, type_of


def with_interior_loops(kernel: ir.Kernel) -> ir.Kernel:
    """Of a prepared kernel. Only a loop with no other loop of products inside it is copied."""
    uses = Uses(kernel)

    def versioned(loop: ir.Stmt) -> ir.Block:
        mads = [each for each in walk.statements((loop,)) if isinstance(each, ir.TileMad)]
        if not isinstance(loop, ir.For) or not mads or any(mad not in loop.body for mad in mads):
            return (loop,)
        ahead = Lookahead(loop, uses.written)
        sources = (uses.loaded.get(tile_of(factor)) for mad in mads for factor in (mad.a, mad.b))
        loads = dict.fromkeys(source.load for source in sources if source and source.load in loop.body)
        steady = [load for load in loads if load.memory.space is Space.VECTOR and ahead.moves_steadily(load)]
        return _two_loops(ahead, steady) if steady else (loop,)

    body = walk.expand_statements(kernel.body, versioned)
    return kernel if body == kernel.body else replace(kernel, body=body)


def _two_loops(ahead: Lookahead, loads: list[ir.TileLoad]) -> ir.Block:
    loop, code = ahead.loop, Code(ahead.loop.span)
    is_interior = code.variable("is_interior", code.op(loop.first, ">" if loop.descending else "<", loop.last))
    with code.when(code.read(is_interior)):
        first, second, last = (
            ahead.loads(code, loads, *each) for each in ((loop.first, 0), (loop.first, 1), (loop.last, 0))
        )
        tests = [transfers.is_aligned(code, each, transfers.widest_run(each.memory.element)) for each in first + second]
        tests += (
            transfers.is_inside(code, each, type_of(each.result).rows, type_of(each.result).cols)
            for each in first + last
        )
        code.assign(is_interior, code.all_of(*tests))
    code.emit(ir.If(code.read(is_interior), _Interior(set(loads)).block((loop,)), (loop,), loop.span))
    return tuple(code.statements)


class _Interior(Renaming):
    def __init__(self, loads: Set[ir.Stmt]) -> None:
        super().__init__({}, {})
        self._loads = loads

    def statement(self, statement: ir.Stmt) -> ir.Stmt:
        copy = super().statement(statement)
        return replace(copy, is_interior=True) if isinstance(copy, ir.TileLoad) and statement in self._loads else copy
