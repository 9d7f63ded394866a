"""Inlines each call of a function that has a loop of arithmetic, so that the loop can go outside the threads' loop."""

from collections.abc import Set

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.blocks.loops import Arithmetic, is_short
from sarekc.passes.exits import without_returns
from sarekc.passes.renaming import Renaming

_MOST_STATEMENTS = 400
_MOST_RETURNS = 8


def with_loops_inlined(kernel: ir.Kernel, vector_built_ins: Set[str]) -> ir.Block:
    return _Inliner(kernel, vector_built_ins).block(kernel.body) if kernel.inventory.has(ir.Call) else kernel.body


class _Inliner:
    def __init__(self, kernel: ir.Kernel, vector_built_ins: Set[str]) -> None:
        self._modes = kernel.modes
        self._arithmetic = Arithmetic(vector_built_ins)
        self._is_wanted: dict[ir.Function, bool] = {}
        self._room = _MOST_STATEMENTS

    def block(self, block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for statement in block:
            # Any other statement may evaluate its expressions more than once, or not at all.
            if isinstance(statement, (ir.Let, ir.Assign, ir.Store, ir.If)):
                statement = walk.map_expressions(statement, lambda expr: self._expression(expr, out))
            out.append(walk.map_blocks(statement, self.block))
        return tuple(out)

    def _expression(self, expr: ir.Expr, out: list[ir.Stmt]) -> ir.Expr:
        if walk.short_circuits(expr):
            return expr
        expr = walk.map_operands(expr, lambda operand: self._expression(operand, out))
        if not (isinstance(expr, ir.Call) and self._wants(expr.function)):
            return expr
        function, span = expr.function, expr.span
        self._room -= len(function.inventory.statements)
        if self._room < 0:
            return expr
        result = ir.Var(function.name, function.result, span, is_temporary=True)
        arguments = [ir.Let(var, value, span) for var, value in zip(function.parameters, expr.arguments, strict=True)]
        handover = ir.Let(ir.Var("unused", result.type, span), build.read(result, span), span)
        *body, handed = Renaming({}, {}).block((*arguments, *_delivering(function, result), handover))
        out += self.block(tuple(body))
        return walk.expressions(handed)[0]

    def _wants(self, function: ir.Function) -> bool:
        if function not in self._is_wanted:
            inventory = function.inventory
            loops = (loop for loop in inventory.of(ir.For, ir.While) if not is_short(loop))
            is_possible = function.modes == self._modes and len(inventory.of(ir.Return)) <= _MOST_RETURNS
            self._is_wanted[function] = is_possible and (
                any(map(self._arithmetic.is_all_of, loops))
                or any(self._wants(call.function) for call in inventory.of(ir.Call))
            )
        return self._is_wanted[function]


def _delivering(function: ir.Function, result: ir.Var) -> ir.Block:
    """The function's body as statements that declare `result`, and leave its value there."""
    *body, last = function.body
    if isinstance(last, ir.Return) and len(function.inventory.of(ir.Return)) == 1:
        return (*body, ir.Let(result, last.value, last.span))

    def delivered(statement: ir.Stmt) -> ir.Block:
        if not isinstance(statement, ir.Return) or statement.value is None:
            return (statement,)
        return ir.Assign(result, (), statement.value, statement.span), ir.Return(None, statement.span)

    declaration = ir.Let(result, build.zero(result.type, last.span), last.span)
    return (declaration, *without_returns(walk.expand_statements(function.body, delivered)))
