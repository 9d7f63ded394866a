"""Replaces variables with others, and says which of two has the better name."""

from collections.abc import Mapping
from dataclasses import replace

from sarekc.diagnostics.span import LibraryCall
from sarekc.ir import nodes as ir
from sarekc.ir import walk

_VARIABLE_FIELDS = ("var", "result", "element")


def name_rank(var: ir.Var) -> int:
    """The user's names are better than the library's, which are better than the compiler's."""
    return 0 if var.is_temporary else 1 if isinstance(var.span, LibraryCall) else 2


def renamed(body: ir.Block, replacements: Mapping[ir.Var, ir.Var]) -> ir.Block:
    """The body with other variables, wherever they are declared, assigned or read."""

    def read(expr: ir.Expr) -> ir.Expr:
        if type(expr) is ir.Read and expr.var in replacements:
            return ir.Read(replacements[expr.var], expr.type, expr.span)
        return expr

    def written(statement: ir.Stmt) -> ir.Block:
        fields = {name: getattr(statement, name) for name in _VARIABLE_FIELDS if hasattr(statement, name)}
        changed = {name: replacements[var] for name, var in fields.items() if var in replacements}
        return (replace(statement, **changed) if changed else statement,)  # type: ignore[arg-type]

    return walk.expand_statements(walk.rewrite_block(body, read), written)
