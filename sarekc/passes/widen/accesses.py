"""Lists the loads and stores that a statement makes on vectors, and brings loads out to where they can be listed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Space
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.rewriting import projected_load


class Access(NamedTuple):
    """A load or a store of a vector. It `is_whole` unless it touches only a field of the element."""

    node: ir.Load | ir.Store
    is_whole: bool

    @property
    def is_store(self) -> bool:
        return isinstance(self.node, ir.Store)


def own_accesses(statement: ir.Stmt) -> list[Access]:
    """Those of the statement itself, in order. After `with_loads_exposed`, it makes each of them whenever it runs."""
    found = (each for expr in walk.expressions(statement) for each in _loads(expr))
    accesses = [Access(load, load is each) for each in found if (load := projected_load(each))]
    if isinstance(statement, ir.Store) and statement.memory.space is Space.VECTOR:
        accesses.append(Access(statement, not statement.path))
    return accesses


def all_accesses(statement: ir.Stmt) -> list[Access]:
    return [access for inner in walk.statements((statement,)) for access in own_accesses(inner)]


def with_loads_exposed(block: ir.Block) -> ir.Block:
    """Names each load in an index, for the affine analysis, and moves one that may be skipped into a branch.

    Accesses are told apart by identity, so it also leaves no load standing in two places.
    """
    block = walk.rewrite_block(block, lambda expr: replace(expr) if isinstance(expr, ir.Load) else expr)
    places = [each.index for each in walk.statements(block) if isinstance(each, ir.Store)]
    for expr in walk.all_expressions(block):
        if isinstance(expr, ir.Load) or walk.short_circuits(expr):
            places += walk.operands(expr)[walk.short_circuits(expr) :]
    hidden = {id(load) for place in places for load in _loads(place)}
    return with_operands_named(block, lambda operand, _: id(operand) in hidden)


def _loads(expr: ir.Expr) -> Iterator[ir.Expr]:
    """Each load from a vector in an expression, with the fields that are taken of it, in the order of evaluation."""
    load = projected_load(expr)
    for operand in walk.operands(load or expr):
        yield from _loads(operand)
    if load is not None and load.memory.space is Space.VECTOR:
        yield expr
