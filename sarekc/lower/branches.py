"""Lowers branches: turns a pending `Fork` into IR statements, and merges the results of its arms into one value."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sarekc.diagnostics.diagnostic import CompileError, error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.paths import Gate
from sarekc.ir.types import Fragment, Scalar, Tile, Type
from sarekc.lower import budget
from sarekc.lower.addressing import are_alike, as_view, scalar_names, scalars_of, with_scalars
from sarekc.lower.context import Context
from sarekc.lower.emitter import NeedsRunTime
from sarekc.lower.statements import Statements
from sarekc.lower.values import (
    UNIT,
    Arm,
    Bundle,
    Choice,
    Faulted,
    Fork,
    Function,
    Outcome,
    Site,
    TailCall,
    Value,
    View,
    is_same,
)

_MOST_SELECT_ARMS = 3
HELD_BY_MANY = (Fragment, Tile)
"""The types whose values several threads hold between them. No conditional expression or function can take one."""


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
    if not cx.out.is_on_host:
        return Fork(condition, cx.out.arm(then), cx.out.arm(otherwise), span)
    with cx.out.behind(Gate(condition)) as then_steps:
        then_arm = cx.out.arm(then)
    with cx.out.behind(Gate(build.negation(condition))) as other_steps:
        other_arm = cx.out.arm(otherwise)
    if then_steps or other_steps:
        cx.host_branch(condition, then_steps, other_steps, span)
    return Fork(condition, then_arm, other_arm, span)


def arms(root: Arm) -> list[Arm]:
    """Returns `root` and every arm nested in it, in source order."""
    found, pending = [], [root]
    while pending:
        found.append(pending.pop())
        if isinstance(outcome := found[-1].outcome, Fork):
            pending += [outcome.otherwise, outcome.then]
    return found


def close(cx: Context, outcome: Outcome, finish: Callable[[Value | TailCall | Faulted], None]) -> None:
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
    if isinstance(outcome, Faulted):
        raise _always_faults(outcome)
    if not isinstance(outcome, Fork):
        assert not isinstance(outcome, TailCall)
        return outcome
    root = Arm(Statements(), outcome)
    every = arms(root)
    if cx.out.is_on_host and _ends_in_views(every, site.span):
        return _select_view(cx, outcome, site)
    if cx.out is cx.pipeline_body and any(_holds_memory(arm.outcome) for arm in every):
        hint = "launch in each branch, as in `if even then step a b else step b a`"
        raise error("run-time-choice", "a pipeline cannot choose between vectors at run time", site.span, hint)
    if _reads_as_select(cx, every):
        return _select(cx, outcome) or UNIT
    result = join(cx, root, site)
    close(cx, outcome, lambda _: None)
    return result


def _holds_memory(outcome: Outcome) -> bool:
    if isinstance(outcome, Bundle):
        return any(map(_holds_memory, outcome.members))
    return isinstance(outcome, (ir.Memory, View))


def _ends_in_views(every: list[Arm], span: Span) -> bool:
    ends = [end for arm in every if not isinstance(end := arm.outcome, (Fork, TailCall, Faulted))]
    return any(isinstance(end, View) for end in ends) and are_alike(ends, span)


def _select_view(cx: Context, outcome: Outcome, site: Site) -> View:
    span = site.span
    if not isinstance(outcome, Fork):
        assert not isinstance(outcome, (TailCall, Faulted))
        return as_view(outcome, span)
    then, otherwise = (_select_view(cx, arm.outcome, site) for arm in (outcome.then, outcome.otherwise))
    pairs = zip(scalars_of(cx, then, span), scalars_of(cx, otherwise, span), strict=True)
    scalars = [left if left is right else build.select(outcome.condition, left, right, span) for left, right in pairs]
    cx.budget.charge(sum(cx.formulas.parts(scalar, span) for scalar in scalars) // 16, span)
    return with_scalars(then, scalars, site.name)


def _reads_as_select(cx: Context, every: list[Arm]) -> bool:
    ends = [arm.outcome for arm in every if not isinstance(arm.outcome, Fork)]
    if not cx.out.has_statements:
        return True
    if any(arm.statements for arm in every):
        return False
    if all(isinstance(end, ir.Expr) and end.type is Scalar.BOOL for end in ends):
        return len(ends) <= 8
    return len(ends) <= _MOST_SELECT_ARMS and all(
        isinstance(end, ir.Expr) and not isinstance(end.type, HELD_BY_MANY) for end in ends
    )


def _select(cx: Context, outcome: Fork) -> ir.Expr | None:
    def side(inner: Outcome) -> ir.Expr | None:
        assert not isinstance(inner, (TailCall, Faulted))
        return _select(cx, inner) if isinstance(inner, Fork) else cx.data(inner, outcome.span)

    then, otherwise = side(outcome.then.outcome), side(outcome.otherwise.outcome)
    if then is None or otherwise is None:
        return None
    return build.select(outcome.condition, then, otherwise, outcome.span)


def join(cx: Context, root: Arm, site: Site) -> Value:
    """Merges the arms' results, like a phi node: declares variables for them, and makes each arm assign its value."""
    every = arms(root)
    ends = [(arm, end) for arm in every if not isinstance(end := arm.outcome, (Fork, TailCall))]
    model = next((end for _, end in ends if not isinstance(end, Faulted)), ends[0][1])
    if isinstance(model, Faulted):
        raise _always_faults(model)
    values = [_stand_in(cx, model, arm, end.span) if isinstance(end, Faulted) else end for arm, end in ends]
    result = _merge(cx, [arm for arm, _ in ends], values, site)
    if _may_need_declarations(result):
        for arm in every:
            cx.budget.charge(budget.HOISTED * len(arm.statements), site.span)
            _hoist(cx, arm)
    return result


def _always_faults(end: Faulted) -> CompileError:
    message = "this always faults, so it is not known which tile, vector or array it stands for"
    return error("not-data", message, end.span)


def _stand_in(cx: Context, model: Value, arm: Arm, span: Span) -> Value:
    """What an arm that has faulted gives, in the form that another arm gives it: zeros, and an empty view."""
    cx.charge_parts(1, span)
    if isinstance(model, Bundle):
        return Bundle(tuple([_stand_in(cx, member, arm, span) for member in model.members]))
    if isinstance(model, View):
        return with_scalars(model, [build.int32(0, span) for _ in scalars_of(cx, model, span)], None)
    if not isinstance(model, ir.Expr):
        return model
    if isinstance(model.type, Fragment):
        raise error("not-data", "a fragment cannot be used as data here", span)
    if not isinstance(model.type, Tile):
        return cx.charge_copy(build.zero(model.type, span), span)
    with cx.out.block(arm.statements):
        return cx.out.filled(model.type, build.zero(model.type.element, span), Site(span))


def _may_need_declarations(value: Value) -> bool:
    """Tests whether a merged value may refer to something that one of the arms declares."""
    if isinstance(value, Bundle):
        return any(map(_may_need_declarations, value.members))
    if isinstance(value, View):
        return isinstance(value.memory, ir.Memory) and value.memory.space is Space.PRIVATE
    return not isinstance(value, ir.Expr)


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
    if any(isinstance(value, View) for value in values) and are_alike(values, site.span):
        return _merge_views(cx, ends, values, site)
    if all(is_same(value, values[0]) for value in values):
        return values[0]
    if isinstance(values[0], Function):
        positions = [build.int32(position, site.span) for position in range(len(values))]
        return Choice(_assign(cx, ends, positions, site), tuple(values))
    hint = "do the work in each branch, or choose between the values that you read"
    if any(isinstance(value, View) for value in values):
        message = "only views of one vector, array or tensor, along the same axes, can be chosen at run time"
        raise error("run-time-choice", message, site.span, hint)
    raise error("run-time-choice", "a vector, array or reference cannot be chosen at run time", site.span, hint)


def _merge_views(cx: Context, ends: Sequence[Arm], values: Sequence[Value], site: Site) -> View:
    span, view = site.span, as_view(values[0], site.span)
    cx.budget.charge(budget.VIEW * len(values), span)
    columns = zip(*(scalars_of(cx, value, span) for value in values), strict=True)
    scalars = []
    for column, name in zip(columns, scalar_names(view, site.name or "view"), strict=False):
        # A variable that all the arms agree on may still be declared inside the branch.
        is_common = len(set(column)) == 1 and isinstance(column[0], (ir.Const, ir.Length, ir.Measure))
        scalars.append(column[0] if is_common else _assign(cx, ends, column, Site(span, name)))
    return with_scalars(view, scalars, site.name)


def _assign(cx: Context, ends: Sequence[Arm], values: Sequence[ir.Expr], site: Site) -> ir.Expr:
    var = cx.out.fresh(values[0].type, site, "result")
    cx.out.emit(ir.Let(var, None, site.span))
    for arm, value in zip(ends, values, strict=True):
        arm.statements.append(ir.Assign(var, (), of_type(value, var.type), value.span))
    return build.read(var, site.span)


def of_type(value: ir.Expr, type_: Type) -> ir.Expr:
    """Checks that a value has the IR type `type_`. Only a tile or a fragment can fail: its source type says less."""
    if value.type == type_:
        return value
    if isinstance(value.type, Tile) and isinstance(type_, Tile):
        message = (
            f"this tile is {value.type.rows} by {value.type.cols}, in place of one of {type_.rows} by {type_.cols}"
        )
        raise error("tile-shape", message, value.span, "a variable, and all the sides of a branch, have one shape")
    hint = "fragments that share a variable or an array need one element type, and all or none transposed"
    raise error("tile-mismatch", "this fragment was loaded differently from the one that it replaces", value.span, hint)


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
            start = None if isinstance(var.type, HELD_BY_MANY) else build.zero(var.type, var.span)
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
