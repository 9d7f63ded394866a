"""Removes what only the interpreter runs: its checks of faults, prints, and the program's claims of uniformity."""

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache, replace_expressions, transform


def drop_checks(kernel: ir.Kernel, cache: FunctionCache | None = None, *, debug: bool = False) -> ir.Kernel:
    """With `debug`, assertions and prints stay."""

    def kept(statement: ir.Stmt) -> ir.Block:
        is_check = isinstance(statement, (ir.Check, ir.Print))
        return (statement,) if not is_check or (debug and statement.effects().is_observable) else ()

    def bare(expr: ir.Expr) -> ir.Expr:
        return build.convert(expr.index, expr.type, expr.span) if isinstance(expr, ir.Within) else expr

    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        body = walk.expand_statements(body, kept) if owner.inventory.has(ir.Check, ir.Print) else body
        return walk.rewrite_block(body, bare) if owner.inventory.has(ir.Within) else body

    return transform(kernel, change, cache)


def drop_assumptions(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """No pass after this one can ask about uniformity."""
    return replace_expressions(kernel, cache, (ir.Assume,), lambda claim: claim.operand)
