"""Hides from lavapipe 22.3 how the user's GLSL made a 64-bit integer.

    f(x) < 0L                      =>      opaque(f(x)) < 0L         where `f` is a user's intrinsic
    [%native "${y} = ${x};"]       =>      [%native "${y} = ${x};"]; y = opaque(y)

That driver compares a widened int32 with a constant as if it had no sign. The compiler's own conversions avoid the cast
that does this, but the user's code may contain one. What it puts in a record or in memory is not hidden. The test is in
tests/traps/test_conversions.py.
"""

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.indices import hidden
from sarekc.passes.rewriting import FunctionCache, transform

WIDE_INTEGERS = (Scalar.INT64, Scalar.UINT64)


def hide_native_widenings(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        if any(map(_is_wide_intrinsic, owner.inventory.of(ir.Intrinsic))):
            body = walk.rewrite_block(body, lambda expr: _opaque(expr) if _is_wide_intrinsic(expr) else expr)
        return _with_assignments_hidden(body) if owner.inventory.has(ir.Native) else body

    return transform(kernel, change, cache)


def _is_wide_intrinsic(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Intrinsic) and not expr.primitive.is_builtin and expr.type in WIDE_INTEGERS


def _with_assignments_hidden(body: ir.Block) -> ir.Block:
    # Native code may also name a parameter or a loop counter, which cannot be assigned.
    assignable = {walk.declared(each) for each in walk.statements(body) if not isinstance(each, ir.For)}

    def expanded(statement: ir.Stmt) -> ir.Block:
        if not isinstance(statement, ir.Native) or statement.primitive.is_builtin:
            return (statement,)
        written = [var for var in dict.fromkeys(walk.overwritten(statement)) if var in assignable]
        written += filter(None, [statement.result])
        reads = [build.read(var, statement.span) for var in written if var.type in WIDE_INTEGERS]
        return (statement, *(ir.Assign(read.var, (), _opaque(read), read.span) for read in reads))

    return walk.expand_statements(body, expanded)


def _opaque(value: ir.Expr) -> ir.Expr:
    return hidden(value, f"opaque_{value.type}", build.scalar_type(value))
