"""Finds the vectors that a kernel touches only at each thread's own global id."""

from collections.abc import Set

from sarekc.analysis.access import direct_accesses
from sarekc.analysis.affine import AffineAnalysis
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir


def global_id_variables(affine: AffineAnalysis) -> list[ir.Var]:
    """The immutable variables that hold the global id, in any integer type, in the order of the text."""
    return [var for var in affine.definitions.values if affine.equals_global_id(build.read(var, var.span))]


def accessed_elsewhere(body: ir.Block, affine: AffineAnalysis) -> Set[ir.Memory]:
    """The memories that are accessed in any other way than by a load or a store at the global id."""
    loads = (expr for expr in walk.all_expressions(body) if isinstance(expr, ir.Load))
    found = {load.memory for load in loads if not affine.equals_global_id(load.index)}
    for statement in walk.statements(body):
        if not (isinstance(statement, ir.Store) and affine.equals_global_id(statement.index)):
            found.update(memory for memory, _ in direct_accesses(statement))
    return found
