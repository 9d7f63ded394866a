"""Lowers branches: turns a pending `Fork` into IR statements, and merges the results of its arms into one value."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Fragment, Scalar, Type
from sarekc.lower import budget
from sarekc.lower.context import Context
from sarekc.lower.emitter import NeedsRunTime
from sarekc.lower.statements import Statements
from sarekc.lower.values import (
    UNIT,
    Arm,
    Bundle,
    Choice,
    Fork,
    Function,
    Outcome,
    Site,
    TailCall,
    Value,
    is_same,
)

_MOST_SELECT_ARMS = 3


def fork(
    cx: Context, condition: ir.Expr, then: Callable[[], Outcome], otherwise: Callable[[], Outcome], span: Span
) -> Outcome:
    """Lowers both sides of a branch to a `Fork`. If the condition is constant, only the side that runs is lowered."""
    if isinstance(condition, ir.Const):
        return then() if condition.value else otherwise()
    if cx.out.is_static:
        raise NeedsRunTime(span)
    cx.budget.charge(budget.BRANCH, span)
    match condition:
        case ir.Binary(BinaryOp.AND, left, ir.Const(False)) | ir.Binary(BinaryOp.OR, left, ir.Const(True)):
            cx.out.discard(left)
            return then() if condition.op is BinaryOp.OR else otherwise()
    return Fork(condition, cx.out.arm(then), cx.out.arm(otherwise), span)


def arms(root: Arm) -> list[Arm]:
    """Returns `root` and every arm nested in it, in source order."""
    found, pending = [], [root]
    while pending:
        found.append(pending.pop())
        if isinstance(outcome := found[-1].outcome, Fork):
            pending += [outcome.otherwise, outcome.then]
    return found


def close(cx: Context, outcome: Outcome, finish: Callable[[Value | TailCall], None]) -> None:
    """Emits an outcome's pending branches as `If` statements, calling `finish` at the end of each path."""
    if not isinstance(outcome, Fork):
        finish(outcome)
        return
    for arm in (outcome.then, outcome.otherwise):
        with cx.out.block(arm.statements):
            close(cx, arm.outcome, finish)
    then, otherwise = tuple(outcome.then.statements), tuple(outcome.otherwise.statements)
    cx.out.emit(ir.If(outcome.condition, then, otherwise, outcome.span))


def settle(cx: Context, outcome: Outcome, site: Site) -> Value:
    if not isinstance(outcome, Fork):
        assert not isinstance(outcome, TailCall)
        return outcome
    root = Arm(Statements(), outcome)
    if _reads_as_select(cx, arms(root)):
        return _select(cx, outcome) or UNIT
    result = join(cx, root, site)
    close(cx, outcome, lambda _: None)
    return result


def _reads_as_select(cx: Context, every: list[Arm]) -> bool:
    ends = [arm.outcome for arm in every if not isinstance(arm.outcome, Fork)]
    if not cx.out.has_statements:
        return True
    if any(arm.statements for arm in every):
        return False
    if all(isinstance(end, ir.Expr) and end.type is Scalar.BOOL for end in ends):
        return len(ends) <= 8
    return len(ends) <= _MOST_SELECT_ARMS and all(
        isinstance(end, ir.Expr) and not isinstance(end.type, Fragment) for end in ends
    )


def _select(cx: Context, outcome: Fork) -> ir.Expr | None:
    def side(inner: Outcome) -> ir.Expr | None:
        assert not isinstance(inner, TailCall)
        return _select(cx, inner) if isinstance(inner, Fork) else cx.data(inner, outcome.span)

    then, otherwise = side(outcome.then.outcome), side(outcome.otherwise.outcome)
    if then is None or otherwise is None:
        return None
    return build.select(outcome.condition, then, otherwise, outcome.span)


def join(cx: Context, root: Arm, site: Site) -> Value:
    """Merges the arms' results, like a phi node: declares variables for them, and makes each arm assign its value."""
    every = arms(root)
    ends = [(arm, end) for arm in every if not isinstance(end := arm.outcome, (Fork, TailCall))]
    result = _merge(cx, [arm for arm, _ in ends], [end for _, end in ends], site)
    if not _is_data(result):
        for arm in every:
            cx.budget.charge(budget.HOISTED * len(arm.statements), site.span)
            _hoist(cx, arm)
    return result


def _is_data(value: Value) -> bool:
    return all(map(_is_data, value.members)) if isinstance(value, Bundle) else isinstance(value, ir.Expr)


def _merge(cx: Context, ends: Sequence[Arm], values: Sequence[Value], site: Site) -> Value:
    cx.budget.charge(2 * len(values), site.span)
    widths = [len(value.members) for value in values if isinstance(value, Bundle)]
    if widths:
        pinned = []
        for arm, value in zip(ends, values, strict=True):
            with cx.out.block(arm.statements):
                pinned.append(value if isinstance(value, Bundle) else cx.out.pin(value))
        columns = ([cx.member(value, position, site.span) for value in pinned] for position in range(max(widths)))
        return Bundle(tuple([_merge(cx, ends, column, site) for column in columns]))
    if isinstance(values[0], ir.Expr):
        return _assign(cx, ends, [cx.expr(value, site.span) for value in values], site)
    if all(is_same(value, values[0]) for value in values):
        return values[0]
    if isinstance(values[0], Function):
        positions = [build.int32(position, site.span) for position in range(len(values))]
        return Choice(_assign(cx, ends, positions, site), tuple(values))
    hint = "do the work in each branch, or choose between the values that you read"
    raise error("run-time-choice", "a vector, array or reference cannot be chosen at run time", site.span, hint)


def _assign(cx: Context, ends: Sequence[Arm], values: Sequence[ir.Expr], site: Site) -> ir.Expr:
    var = cx.out.fresh(values[0].type, site, "result")
    cx.out.emit(ir.Let(var, None, site.span))
    for arm, value in zip(ends, values, strict=True):
        arm.statements.append(ir.Assign(var, (), of_type(value, var.type), value.span))
    return build.read(var, site.span)


def of_type(value: ir.Expr, type_: Type) -> ir.Expr:
    """Checks that a value has the IR type `type_`. Only tiles can fail, as one tile type has several IR types."""
    if value.type != type_:
        hint = "tiles that share a variable or an array need one element type, and all or none transposed"
        raise error("tile-mismatch", "this tile was loaded differently from the one that it replaces", value.span, hint)
    return value


def _hoist(cx: Context, arm: Arm) -> None:
    """Hoists an arm's declarations out of it, because a closure or an array that escapes the arm may need them."""
    kept: list[ir.Stmt] = []
    for statement in arm.statements:
        var = walk.declared(statement)
        if isinstance(statement, ir.Declare):
            cx.out.emit(statement)
        elif var is None:
            kept.append(statement)
        else:
            # Initialise it to zero, so that target compilers do not warn about paths on which it is never read.
            start = None if isinstance(var.type, Fragment) else build.zero(var.type, var.span)
            cx.out.emit(ir.Let(var, start, statement.span))
            for moved in _as_assignment(statement, var):
                cx.out.origins.inherit(moved, statement)
                kept.append(moved)
    arm.statements.replace_all(kept)


def _as_assignment(statement: ir.Stmt, var: ir.Var) -> list[ir.Stmt]:
    if isinstance(statement, ir.Let):
        return [] if statement.value is None else [ir.Assign(var, (), statement.value, statement.span)]
    inner = replace(var, is_temporary=True)

    def retarget(block: ir.Block) -> ir.Block:
        return tuple(replace(s, var=inner) if isinstance(s, ir.Assign) and s.var is var else s for s in block)

    moved = walk.map_blocks(replace(statement, result=inner), retarget)  # type: ignore[arg-type]
    return [moved, ir.Assign(var, (), build.read(inner, var.span), statement.span)]
