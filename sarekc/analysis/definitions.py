"""Finds the expression that an immutable variable, a record field or a call of a small function stands for."""

from sarekc.ir import nodes as ir
from sarekc.ir import walk

_LARGEST_EXPANSION = 200


class Definitions:
    """The definitions of the variables of one kernel body.

    `values` has the value of each variable that is never assigned, in the order of the text. `mutable` has the
    variables that are assigned.
    """

    def __init__(self, body: ir.Block) -> None:
        self.mutable = walk.assigned(body)
        self.values: dict[ir.Var, ir.Expr] = {}
        self._resolved: dict[ir.Var, ir.Expr] = {}
        self._sizes: dict[ir.Function, int] = {}
        # The key is the `id` of a call. Holding the call keeps any other node from taking its address.
        self._expansions: dict[int, tuple[ir.Call, ir.Expr]] = {}
        for statement in walk.statements(body):
            if isinstance(statement, ir.Let) and statement.value is not None and statement.var not in self.mutable:
                self.values[statement.var] = statement.value
                self._resolved[statement.var] = self.resolve(statement.value)

    def resolve(self, expr: ir.Expr) -> ir.Expr:
        """What an expression stands for, or the expression itself if it is none of the three kinds.

        A mutable variable or a load in the answer may have had another value where the definition ran.
        """
        if isinstance(expr, ir.Read):
            return self._resolved.get(expr.var, expr)
        if isinstance(expr, ir.Field) and isinstance(record := self.resolve(expr.record), ir.MakeRecord):
            return self.resolve(record.members[expr.index])
        if isinstance(expr, ir.Call) and self._size(expr.function) <= _LARGEST_EXPANSION:
            if id(expr) not in self._expansions:
                self._expansions[id(expr)] = (expr, self.resolve(_expand(expr)))
            return self._expansions[id(expr)][1]
        return expr

    def _size(self, function: ir.Function) -> int:
        """Counts the nodes of a function and its callees. One with more than `Let`s and a `Return` is too large."""
        if function not in self._sizes:
            *names, last = function.body
            size = _LARGEST_EXPANSION + 1
            if isinstance(last, ir.Return) and all(isinstance(s, ir.Let) and s.value is not None for s in names):
                size = sum(
                    1 + self._size(expr.function) if isinstance(expr, ir.Call) else 1
                    for expr in walk.all_expressions(function.body)
                )
            self._sizes[function] = size
        return self._sizes[function]


def _expand(call: ir.Call) -> ir.Expr:
    known = dict(zip(call.function.parameters, call.arguments, strict=True))

    def substitute(expr: ir.Expr) -> ir.Expr:
        return known[expr.var] if isinstance(expr, ir.Read) else walk.map_operands(expr, substitute)

    result: ir.Expr = call
    for statement in call.function.body:
        result = substitute(walk.expressions(statement)[0])
        if isinstance(statement, ir.Let):
            known[statement.var] = result
    return result
