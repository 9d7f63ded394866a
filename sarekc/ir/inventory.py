"""Lists the nodes of a body by class, so that a pass or an analysis need not walk a body that has nothing for it."""

from collections import defaultdict
from functools import cached_property
from typing import Any, TypeVar, overload

from sarekc.ir import nodes as ir
from sarekc.ir import walk

Node = TypeVar("Node", bound=ir.Expr | ir.Stmt)


class Inventory:
    """The statements and expressions of one body, at any depth. Called functions are not entered.

    `statements` is in the order of the text. `largest_expression` is the most nodes that any one expression has.
    """

    def __init__(self, body: ir.Block) -> None:
        self.statements = list(walk.statements(body))
        self.largest_expression = 0
        by_class: defaultdict[type, list[Any]] = defaultdict(list)
        for statement in self.statements:
            by_class[type(statement)].append(statement)
            for root in walk.expressions(statement):
                # The list grows as it is read, which is the quickest walk that Python has.
                nodes = [root]
                for node in nodes:
                    by_class[kind := type(node)].append(node)
                    if kind is not ir.Read and kind is not ir.Const:
                        nodes += walk.operands(node)
                self.largest_expression = max(self.largest_expression, len(nodes))
        self._by_class = dict(by_class)

    @cached_property
    def synchronising(self) -> list[ir.Stmt]:
        """The statements that a whole warp or block has to reach together."""
        return [each for each in self.statements if type(each) is not ir.Let and each.effects().synchronises]

    @cached_property
    def assigned(self) -> frozenset[ir.Var]:
        """The variables that may change after their definition, in Sarek or in native code."""
        return frozenset(var for each in self.statements if type(each) is not ir.Let for var in walk.overwritten(each))

    @overload
    def of(self, only: type[Node], /) -> list[Node]: ...
    @overload
    def of(self, *classes: type) -> list[Any]: ...
    def of(self, *classes: type) -> list[Any]:
        """The nodes of these classes. The caller must not change the list."""
        if len(classes) == 1:
            return self._by_class.get(classes[0], [])
        return [node for each in classes for node in self._by_class.get(each, ())]

    def has(self, *classes: type) -> bool:
        return not self._by_class.keys().isdisjoint(classes)
