"""Decides which common subexpressions are computed only once, and gives a variable to those that have none.

    a[0] <- f(x).left                 let f_result = f(x)
    a[1] <- f(x).right        =>      a[0] <- f_result.left
                                      a[1] <- f_result.right

Cheap arithmetic reuses a variable that the program already has, but gets no new one: `4 * c` reads better than a
made-up name, and every target's compiler merges it.
"""

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, BinaryOp
from sarekc.ir.types import Fragment

_OPERATIONS = frozenset({ir.Binary, ir.Unary, ir.Convert, ir.Bitcast, ir.Select, ir.Call, ir.Intrinsic, ir.HasTag})


def is_reusable(expr: ir.Expr) -> bool:
    """A float product stays where it is, so that it can still be fused with a sum."""
    if isinstance(expr, ir.Binary):
        return not (expr.op is BinaryOp.MULTIPLY and expr.type.is_float)
    return type(expr) in _OPERATIONS and not isinstance(expr.type, Fragment)


def name_for(expr: ir.Expr) -> str | None:
    """A name for an operation that is worth a variable of its own when it is repeated."""
    match expr:
        case ir.Binary() if expr.op in DIVISIONS and not isinstance(expr.right, ir.Const):
            return "quotient" if expr.op is BinaryOp.DIVIDE else "remainder"
        case ir.Call():
            return f"{expr.function.name}_result"
        case ir.Intrinsic() if expr.primitive.default is not None and expr.primitive.name not in ("min", "max", "abs"):
            return f"{expr.primitive.name}_result"
    return None


class Occurrence:
    """The first place where a value is computed. Its statement always evaluates it, and has not yet named it."""

    def __init__(self, expr: ir.Expr, name: str) -> None:
        self.expr = expr
        self.var: ir.Var | None = None
        self._name = name

    def named(self) -> ir.Var:
        self.var = self.var or ir.Var(self._name, self.expr.type, self.expr.span, is_temporary=True)
        return self.var


def with_occurrences_named(statement: ir.Stmt, occurrences: list[Occurrence]) -> ir.Block:
    """The statement, after a definition for each of its occurrences that was asked for again. Inner ones are first."""
    names = {id(each.expr): each.var for each in occurrences if each.var is not None}
    if not names:
        return (statement,)

    def substitute(expr: ir.Expr) -> ir.Expr:
        return build.read(names[id(expr)], expr.span) if id(expr) in names else walk.map_operands(expr, substitute)

    definitions = [
        ir.Let(each.var, walk.map_operands(each.expr, substitute), statement.span) for each in occurrences if each.var
    ]
    return (*definitions, walk.map_expressions(statement, substitute))
