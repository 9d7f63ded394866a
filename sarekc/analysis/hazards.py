"""Finds the code that is safe to run on any values: it has no effect, cannot fault, and takes a bounded time."""

from collections.abc import Callable

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp


class Hazards:
    """`is_hazard` decides on loads, and may add other kinds of expression. It is not asked about called functions."""

    def __init__(self, is_hazard: Callable[[ir.Expr], bool]) -> None:
        self._is_hazard = is_hazard
        self._functions: dict[ir.Function, bool] = {}

    def in_expression(self, expr: ir.Expr) -> bool:
        return any(self._is_hazard(part) or self._in_operation(part) for part in walk.subexpressions(expr))

    def in_statement(self, statement: ir.Stmt) -> bool:
        """Without the statements of its blocks."""
        return not _is_simple(statement) or any(map(self.in_expression, walk.expressions(statement)))

    def in_function(self, function: ir.Function) -> bool:
        if function not in self._functions:
            self._functions[function] = not all(map(_is_simple, walk.statements(function.body))) or any(
                isinstance(expr, ir.Load) or self._in_operation(expr) for expr in walk.all_expressions(function.body)
            )
        return self._functions[function]

    def _in_operation(self, expr: ir.Expr) -> bool:
        match expr:
            case ir.Binary(op=BinaryOp.DIVIDE | BinaryOp.REMAINDER, right=divisor):
                return expr.type.is_integer and not isinstance(divisor, ir.Const)
            case ir.Call():
                return self.in_function(expr.function)
            case ir.Intrinsic():
                return not expr.primitive.is_builtin
            case _:
                return isinstance(expr, ir.Assume)


def _is_simple(statement: ir.Stmt) -> bool:
    return isinstance(statement, (ir.Let, ir.Assign, ir.Declare, ir.If, ir.Return, ir.Comment))
