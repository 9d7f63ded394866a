"""Copies a block with fresh symbols, so that one kernel can hold it twice, or hold another kernel's body."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir


class Renaming:
    """Makes one copy of a body, with a new symbol for each variable and private array that it declares.

    `memories` and `values` replace the symbols that they have keys for. The `Let` of a variable in `values` is dropped.
    A subclass overrides `expression` and `statement` to change more than names.
    """

    def __init__(self, memories: Mapping[ir.Memory, ir.Memory], values: Mapping[ir.Var, ir.Expr]) -> None:
        self._memories = dict(memories)
        self._values = values
        self._fresh: dict[ir.Var, ir.Var] = {}

    def block(self, block: ir.Block) -> ir.Block:
        kept = (item for item in block if not (isinstance(item, ir.Let) and item.var in self._values))
        return tuple([self.statement(statement) for statement in kept])

    def statement(self, statement: ir.Stmt) -> ir.Stmt:
        effects = statement.effects()
        for symbol in filter(None, (effects.defines, *effects.binds)):
            if isinstance(symbol, ir.Memory):
                self._memories[symbol] = replace(symbol)
            else:
                self._fresh[symbol] = replace(symbol)
        copy = walk.map_blocks(walk.map_expressions(statement, self.expression), self.block)
        parts = {field.name: getattr(copy, field.name) for field in fields(copy)}
        changes = {name: self._with_new_symbols(part) for name, part in parts.items() if name not in copy.nests}
        # Analyses key their facts by statement, so even one with no symbols must be a new object.
        return replace(copy, **changes)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Read() if expr.var in self._values:
                return replace(self._values[expr.var], span=expr.span)
            case ir.Read():
                return build.read(self._var(expr.var), expr.span)
            case ir.Load():
                return build.load(self._memory(expr.memory), self.expression(expr.index), expr.span)
            case ir.Length():
                return build.length(self._memory(expr.memory), expr.span)
            case ir.Measure() | ir.Address():
                return walk.map_operands(replace(expr, memory=self._memory(expr.memory)), self.expression)
            case _:
                return walk.map_operands(expr, self.expression)

    def _with_new_symbols(self, part: Any) -> Any:
        """One field of a statement."""
        if type(part) is tuple:
            return tuple(map(self._with_new_symbols, part))
        if isinstance(part, ir.Memory):
            return self._memory(part)
        return self._var(part) if isinstance(part, ir.Var) else part

    def _memory(self, memory: ir.Memory) -> ir.Memory:
        return self._memories.get(memory, memory)

    def _var(self, var: ir.Var) -> ir.Var:
        return self._fresh.get(var, var)
