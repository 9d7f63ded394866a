"""Removes what only the interpreter runs: its checks, prints, and the program's claims of uniformity."""

from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache, replace_expressions, replace_statements


def drop_checks(kernel: ir.Kernel, cache: FunctionCache | None = None, *, debug: bool = False) -> ir.Kernel:
    """With `debug`, assertions and prints stay."""

    def kept(statement: ir.Check | ir.Print) -> ir.Block:
        return (statement,) if debug and statement.effects().is_observable else ()

    return replace_statements(kernel, cache, (ir.Check, ir.Print), kept)


def drop_assumptions(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """No pass after this one can ask about uniformity."""
    return replace_expressions(kernel, cache, (ir.Assume,), lambda claim: claim.operand)
