"""Keeps nested unrolling from multiplying. Each loop has its limit, but a vendor's compiler copies the product.

    for[@unroll] i = 1 to 1000 do                 for i = 1 to 1000 do
      for[@unroll] j = 1 to 1000 do ...    =>       for[@unroll] j = 1 to 1000 do ...

Unrolling changes no result, so an outer loop that would pass the limit is left to the vendor's own judgement.
"""

from dataclasses import replace

from sarekc.diagnostics.limits import MAX_NESTED_UNROLL
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.rewriting import rounds_of


def limit_unrolling(block: ir.Block) -> ir.Block:
    return _limited(block)[0]


def _limited(block: ir.Block) -> tuple[ir.Block, int]:
    """The block, and the most copies that unrolling makes of any statement in it."""
    results = [_limited_statement(statement) if walk.blocks(statement) else (statement, 1) for statement in block]
    return tuple([statement for statement, _ in results]), max((copies for _, copies in results), default=1)


def _limited_statement(statement: ir.Stmt) -> tuple[ir.Stmt, int]:
    inner = [_limited(block) for block in walk.blocks(statement)]
    blocks, copies = (block for block, _ in inner), max(copies for _, copies in inner)
    statement = walk.map_blocks(statement, lambda _: next(blocks))
    if not isinstance(statement, (ir.For, ir.While)):
        return statement, copies
    if copies > 1 and copies * _factor(statement) > MAX_NESTED_UNROLL:
        return replace(statement, unroll=None), copies
    return statement, copies * _factor(statement)


def _factor(loop: ir.For | ir.While) -> int:
    if loop.unroll is None:
        return 1
    if rounds := rounds_of(loop):
        return min(loop.unroll or rounds, rounds)
    return loop.unroll or 1
