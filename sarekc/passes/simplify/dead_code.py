"""Removes what no effect depends on, which compilers would otherwise warn about."""

from dataclasses import replace

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Space


def remove_dead_code(body: ir.Block) -> ir.Block:
    return _Liveness(body).sweep(body)


def _outlives_the_kernel(memory: ir.Memory) -> bool:
    return memory.space is Space.VECTOR


class _Liveness:
    """The live statements of one body.

    A live statement keeps alive the statement around it, and all that make or change a symbol that it reads.
    """

    def __init__(self, body: ir.Block) -> None:
        self._parents: dict[ir.Stmt, ir.Stmt] = {}
        self._makers: dict[ir.Symbol, list[ir.Stmt]] = {}
        self._read: set[ir.Symbol] = set()
        self._live: set[ir.Stmt] = set()
        self._pending: list[ir.Stmt] = []
        for statement in walk.statements(body):
            for block in walk.blocks(statement):
                self._parents.update(dict.fromkeys(block, statement))
            effects = statement.effects()
            if effects.is_observable or effects.may_not_continue or any(map(_outlives_the_kernel, effects.writes)):
                self._pending.append(statement)
            else:
                for product in (effects.defines, effects.assigns, *effects.writes):
                    if product is not None:
                        self._makers.setdefault(product, []).append(statement)
        while self._pending:
            if (statement := self._pending.pop()) not in self._live:
                self._keep(statement)

    def _keep(self, statement: ir.Stmt) -> None:
        self._live.add(statement)
        if statement in self._parents:
            self._pending.append(self._parents[statement])
        exprs = walk.expressions(statement)
        while exprs:
            expr = exprs.pop()
            if isinstance(expr, ir.Read):
                self._use(expr.var)
            else:
                exprs += walk.operands(expr)
                if isinstance(expr, ir.Load):
                    self._use(expr.memory)
        effects = statement.effects()
        for memory in effects.reads + effects.writes * effects.is_observable:
            self._use(memory)

    def _use(self, symbol: ir.Symbol) -> None:
        if symbol not in self._read:
            self._read.add(symbol)
            self._pending += self._makers.get(symbol, ())

    def sweep(self, block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.Atomic) and statement.result is not None and statement.result not in self._read:
                kept.append(replace(statement, result=None))
            elif statement in self._live or isinstance(statement, ir.Comment):
                kept.append(walk.map_blocks(statement, self.sweep))
        return tuple(kept)
