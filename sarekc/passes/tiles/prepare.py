"""Brings a kernel's tile statements into the form that the other parts expect.

Each scalar operand becomes a constant or a variable that never changes, so that a load means the same wherever it is
carried out. So do the bounds of the loops around them. A second name for a tile that never changes is dropped.
"""

from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.types import Tile
from sarekc.passes.rewriting import named
from sarekc.passes.tiles.ordering import contains_tile_statement


def prepared(kernel: ir.Kernel) -> ir.Kernel:
    assigned = kernel.inventory.assigned
    aliases: dict[ir.Var, ir.Var] = {}

    def resolved(expr: ir.Expr) -> ir.Expr:
        return build.read(aliases[expr.var], expr.span) if isinstance(expr, ir.Read) and expr.var in aliases else expr

    def is_fixed(expr: ir.Expr) -> bool:
        if isinstance(expr, ir.Read):
            return isinstance(expr.type, Tile) or expr.var not in assigned
        return isinstance(expr, (ir.Const, ir.Length, ir.Measure))

    def pinned(statement: ir.Stmt, names: list[str], out: list[ir.Stmt]) -> ir.Stmt:
        remaining = iter(names)

        def pin(expr: ir.Expr) -> ir.Expr:
            name = next(remaining)
            return expr if is_fixed(expr) else named(expr, name, out)

        return walk.map_expressions(statement, pin)

    def visit(block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for statement in block:
            statement = walk.map_expressions(statement, resolved)
            match statement:
                case ir.Let(var=var, value=ir.Read(source, Tile())) if assigned.isdisjoint((var, source)):
                    aliases[var] = source
                    continue
                case ir.TileLoad() | ir.TileStore():
                    statement = pinned(statement, ["start"] * (len(statement.start) - 1) + [*statement.evaluates], out)
                case ir.For() if contains_tile_statement(statement.body):
                    statement = pinned(statement, ["first", "last"], out)
            out.append(walk.map_blocks(statement, visit))
        return tuple(out)

    return replace(kernel, body=visit(kernel.body))
