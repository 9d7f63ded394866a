"""Finds the code that is safe to speculate: on any values, it has no effect, cannot fault, and takes a bounded time."""

from collections.abc import Callable

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp


class SpeculationCheck:
    """Decides which expressions, statements and functions are unsafe to run where the program would not run them.

    `is_unsafe` decides which loads are unsafe, and may add other kinds of expression. It is not applied inside called
    functions, where every load counts as unsafe. With `traps_nan`, so does float arithmetic, anywhere.
    """

    def __init__(self, is_unsafe: Callable[[ir.Expr], bool], traps_nan: bool = False) -> None:
        self._traps_nan = traps_nan
        self._is_unsafe = is_unsafe
        self._functions: dict[ir.Function, bool] = {}

    def is_unsafe_expression(self, expr: ir.Expr) -> bool:
        return any(self._is_unsafe(part) or self._is_unsafe_operation(part) for part in walk.subexpressions(expr))

    def is_unsafe_statement(self, statement: ir.Stmt) -> bool:
        """Examines the statement itself, and not the statements of its blocks."""
        return not _is_simple(statement) or any(map(self.is_unsafe_expression, walk.expressions(statement)))

    def is_unsafe_function(self, function: ir.Function) -> bool:
        if function not in self._functions:
            self._functions[function] = not all(map(_is_simple, walk.statements(function.body))) or any(
                isinstance(expr, ir.Load) or self._is_unsafe_operation(expr)
                for expr in walk.all_expressions(function.body)
            )
        return self._functions[function]

    def _is_unsafe_operation(self, expr: ir.Expr) -> bool:
        if self._traps_nan and build.may_make_nan(expr):
            return True
        match expr:
            case ir.Binary(op=BinaryOp.DIVIDE | BinaryOp.REMAINDER, right=divisor):
                return expr.type.is_integer and not isinstance(divisor, ir.Const)
            case ir.Call():
                return self.is_unsafe_function(expr.function)
            case ir.Intrinsic():
                return not expr.primitive.is_builtin
            case _:
                return isinstance(expr, ir.Assume)


def _is_simple(statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.Return):
        return not statement.is_explicit
    return isinstance(statement, (ir.Let, ir.Assign, ir.Declare, ir.If, ir.Comment))
