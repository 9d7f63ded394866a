"""Moves operands into variables: those of an expression that is too deep, and those that a target cannot take in place.

An operand that is evaluated only under a condition stays under it:

    x := if c then v[f(i)] else 0      =>      if c then (let value = f(i); chosen := v[value]) else chosen := 0
                                               x := chosen
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeGuard

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import FunctionCache, named, transform

NeedsName = Callable[[ir.Expr, ir.Expr | ir.Stmt], bool]
"""Whether an operand of an expression or a statement has to be a variable."""

# One level of the IR may print as three brackets, and clang stops at 256.
_DEEPEST_EXPRESSION = 48


def limit_expression_depth(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        may_be_deep = owner.inventory.largest_expression > _DEEPEST_EXPRESSION
        return with_operands_named(body, lambda operand, parent: False) if may_be_deep else body

    return transform(kernel, change, cache)


def with_operands_named(
    body: ir.Block,
    needs_name: NeedsName,
    name: str = "value",
    *,
    needs_branch: Callable[[ir.Select], bool] = lambda select: False,
    deepest: int = _DEEPEST_EXPRESSION,
) -> ir.Block:
    """It also limits the depth of every expression, and writes each choice that `needs_branch` as an `If`."""
    return _Spiller(needs_name, name, needs_branch, deepest).block(body)


def _is_lazy(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Binary) and expr.op in SHORT_CIRCUITS


class _Spiller:
    def __init__(
        self, needs_name: NeedsName, name: str, needs_branch: Callable[[ir.Select], bool], deepest: int
    ) -> None:
        self._needs_name = needs_name
        self._name = name
        self._needs_branch = needs_branch
        self._deepest = deepest

    def _branches(self, expr: ir.Expr | None) -> TypeGuard[ir.Select]:
        return isinstance(expr, ir.Select) and self._needs_branch(expr)

    def block(self, block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for statement in block:
            self._statement(statement, out)
        return tuple(out)

    def _statement(self, statement: ir.Stmt, out: list[ir.Stmt]) -> None:
        span = statement.span
        if isinstance(statement, (ir.Let, ir.Assign, ir.Return)) and self._branches(statement.value):
            out += self.block(_as_branch(statement, statement.value))
            return
        if isinstance(statement, ir.While) and self._needs_statements(statement.condition, statement, self._deepest):
            leave = build.break_unless(statement.condition, span)
            statement = replace(statement, condition=build.boolean(True, span), body=(leave, *statement.body))

        def operand(expr: ir.Expr) -> ir.Expr:
            shallow = self._spill(expr, out)[0] if self._must_spill(expr, self._deepest) else expr
            return self._named(shallow, out) if self._needs_name(expr, statement) else shallow

        changed = walk.map_expressions(statement, operand)
        out.append(walk.map_blocks(changed, self.block))

    def _named(self, expr: ir.Expr, out: list[ir.Stmt]) -> ir.Expr:
        if isinstance(expr, ir.Read):
            return expr
        if isinstance(expr, ir.Address):
            return walk.map_operands(expr, lambda index: self._named(index, out))
        return named(expr, "holds" if expr.type is Scalar.BOOL else self._name, out)

    def _must_spill(self, expr: ir.Expr, room: int) -> bool:
        """Whether it is deeper than `room`, or has an operand that needs a name."""
        if room == 0 or self._branches(expr):
            return True
        for operand in walk.operands(expr):
            if self._must_spill(operand, room - 1) or self._needs_name(operand, expr):
                return True
        return False

    def _needs_statements(self, expr: ir.Expr, parent: ir.Expr | ir.Stmt, room: int) -> bool:
        return self._must_spill(expr, room) or self._needs_name(expr, parent)

    def _spill(self, expr: ir.Expr, out: list[ir.Stmt]) -> tuple[ir.Expr, int]:
        """A shallow expression and its depth. What must be evaluated only under a condition stays under it."""
        span, half = expr.span, self._deepest // 2
        if isinstance(expr, ir.Select) and (
            self._needs_branch(expr)
            or any(self._needs_statements(side, expr, half) for side in (expr.then, expr.otherwise))
        ):
            chosen = ir.Var("chosen", expr.type, span)
            out.extend(self.block((ir.Let(chosen, None, span), _assignment(chosen, expr))))
            return build.read(chosen, span), 1
        if isinstance(expr, ir.Binary) and _is_lazy(expr) and self._needs_statements(expr.right, expr, half):
            holds = ir.Var("holds", Scalar.BOOL, span)
            out.extend(self.block(_steps(holds, expr)))
            return build.read(holds, span), 1
        if isinstance(expr, ir.Select) or _is_lazy(expr):
            first, *rest = walk.operands(expr)
            spilled = [self._spill(first, out), *((operand, _depth(operand)) for operand in rest)]
        else:
            spilled = [self._spill(operand, out) for operand in walk.operands(expr)]
        for position, old in enumerate(walk.operands(expr)):
            if self._needs_name(old, expr):
                spilled[position] = self._named(spilled[position][0], out), 1
        operands = iter(spilled)
        expr = walk.map_operands(expr, lambda _: next(operands)[0])
        depth = 1 + max((depth for _, depth in spilled), default=0)
        return (expr, depth) if depth < self._deepest else (self._named(expr, out), 1)


def _depth(expr: ir.Expr) -> int:
    return 1 + max(map(_depth, walk.operands(expr)), default=0)


def _assignment(var: ir.Var, value: ir.Expr) -> ir.Stmt:
    """`var = value`, with the choices at the top of the value as branches."""
    if not isinstance(value, ir.Select):
        return ir.Assign(var, (), value, value.span)
    return ir.If(value.condition, (_assignment(var, value.then),), (_assignment(var, value.otherwise),), value.span)


def _as_branch(statement: ir.Let | ir.Assign | ir.Return, choice: ir.Select) -> ir.Block:
    """A statement whose value is a choice, as a choice between statements."""
    span = statement.span
    if isinstance(statement, ir.Let):
        return (ir.Let(statement.var, None, span), *_as_branch(ir.Assign(statement.var, (), choice, span), choice))
    then, otherwise = (replace(statement, value=side) for side in (choice.then, choice.otherwise))
    if isinstance(statement, ir.Return):
        return (ir.If(choice.condition, (then,), (), span), otherwise)
    return (ir.If(choice.condition, (then,), (otherwise,), span),)


def _steps(holds: ir.Var, chain: ir.Binary) -> ir.Block:
    """`a && (b && c)` as a flat run of statements that declares `holds`."""
    span = chain.span
    terms, rest = [chain.left], chain.right
    while isinstance(rest, ir.Binary) and rest.op is chain.op:
        terms.append(rest.left)
        rest = rest.right
    so_far = build.read(holds, span)
    undecided = so_far if chain.op is BinaryOp.AND else build.negation(so_far)
    later = (ir.If(undecided, (ir.Assign(holds, (), term, span),), (), span) for term in (*terms[1:], rest))
    return (ir.Let(holds, terms[0], span), *later)
