"""Inlines each call of a function that has a loop of arithmetic, so that the loop can go outside the threads' loop.

In a loop that will run under a mask, it also inlines the functions of records. Clang passes two floats as one vector,
even to a function that it then inlines, and cannot vectorise a loop that carries such a value.
"""

from collections.abc import Set
from functools import partial

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.types import Record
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

    def block(self, block: ir.Block, is_masked: bool = False) -> ir.Block:
        out: list[ir.Stmt] = []
        for statement in block:
            # Any other statement may evaluate its expressions more than once, or not at all.
            if isinstance(statement, (ir.Let, ir.Assign, ir.Store, ir.If)):
                statement = walk.map_expressions(statement, lambda expr: self._expression(expr, out, is_masked))
            masks = is_masked or (isinstance(statement, ir.While) and self._arithmetic.is_all_of(statement))
            out.append(walk.map_blocks(statement, partial(self.block, is_masked=masks)))
        return tuple(out)

    def _expression(self, expr: ir.Expr, out: list[ir.Stmt], is_masked: bool) -> ir.Expr:
        if walk.short_circuits(expr):
            return expr
        expr = walk.map_operands(expr, lambda operand: self._expression(operand, out, is_masked))
        if not isinstance(expr, ir.Call):
            return expr
        function, span = expr.function, expr.span
        passes_records = any(isinstance(each.type, Record) for each in (expr, *expr.arguments))
        if not (self._wants(function) or (is_masked and passes_records and self._is_possible(function))):
            return expr
        self._room -= len(function.inventory.statements)
        if self._room < 0:
            return expr
        result = ir.Var(function.name, function.result, span, is_temporary=True)
        arguments = [ir.Let(var, value, span) for var, value in zip(function.parameters, expr.arguments, strict=True)]
        handover = ir.Let(ir.Var("unused", result.type, span), build.read(result, span), span)
        *body, handed = Renaming({}, {}).block((*arguments, *_delivering(function, result), handover))
        out += self.block(tuple(body), is_masked)
        return walk.expressions(handed)[0]

    def _is_possible(self, function: ir.Function) -> bool:
        return function.modes == self._modes and len(function.inventory.of(ir.Return)) <= _MOST_RETURNS

    def _wants(self, function: ir.Function) -> bool:
        if function not in self._is_wanted:
            inventory = function.inventory
            loops = (loop for loop in inventory.of(ir.For, ir.While) if not is_short(loop))
            self._is_wanted[function] = self._is_possible(function) and (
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
