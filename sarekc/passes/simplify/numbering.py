"""Value numbering: two expressions that get one number have one value.

It follows a body in the order of execution. A variable takes a new number at each assignment, and each load has a
number of its own, since another thread may have written the memory.
"""

from collections.abc import Iterable
from itertools import count

from sarekc.ir import nodes as ir
from sarekc.ir import walk


class ValueNumbers:
    def __init__(self) -> None:
        self._unused = count()
        self._variables: dict[ir.Var, int] = {}
        self._operations: dict[object, int] = {}
        # By `id`, with the expression itself so that no other can take its address. One object may stand in several
        # statements, with a different value in each.
        self._in_statement: dict[int, tuple[ir.Expr, int]] = {}

    def begin_statement(self) -> None:
        self._in_statement.clear()

    def define(self, var: ir.Var, number: int) -> None:
        """For a variable that never changes."""
        self._variables[var] = number

    def forget(self, variables: Iterable[ir.Var]) -> None:
        for var in variables:
            self._variables.pop(var, None)

    def of(self, expr: ir.Expr) -> int:
        if type(expr) is ir.Read:
            if (number := self._variables.get(expr.var)) is None:
                number = self._variables[expr.var] = next(self._unused)
            return number
        if (found := self._in_statement.get(id(expr))) is not None:
            return found[1]
        number = next(self._unused)
        if (key := self._key(expr)) is not None:
            number = self._operations.setdefault(key, number)
        self._in_statement[id(expr)] = (expr, number)
        return number

    def _key(self, expr: ir.Expr) -> object:
        match expr:
            case ir.Binary():
                return expr.op, self.of(expr.left), self.of(expr.right), expr.plain
            case ir.Const():
                # `repr` tells 0.0 from -0.0.
                return expr.type, repr(expr.value)
            case ir.Position() | ir.Length() | ir.Measure():
                return expr
            case ir.Unary():
                return expr.op, self.of(expr.operand), expr.plain
            case ir.Field():
                return ir.Field, expr.index, self.of(expr.record)
            case ir.HasTag() | ir.Payload():
                return type(expr), expr.tag, self.of(expr.variant)
            case ir.Call():
                return expr.function, *map(self.of, expr.arguments)
            case ir.Intrinsic() if expr.primitive.is_builtin:
                return expr.primitive, *map(self.of, expr.arguments)
            case ir.Convert() | ir.Bitcast() | ir.Select() | ir.Lane():
                return type(expr), expr.type, *map(self.of, walk.operands(expr))
            case _:
                return None
