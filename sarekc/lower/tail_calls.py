"""Turns tail recursion into a loop."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp
from sarekc.ir.types import Tile
from sarekc.lower import budget
from sarekc.lower.addressing import are_alike, as_view, scalar_names, scalars_of, with_scalars
from sarekc.lower.branches import arms, close, join, of_type
from sarekc.lower.context import Context, NeedsSlidingViews, NotConstantError
from sarekc.lower.values import (
    Arm,
    Bundle,
    Definition,
    Faulted,
    Fork,
    Outcome,
    Site,
    StaticArray,
    TailCall,
    Value,
    View,
    is_same,
)
from sarekc.registry.entry import Form
from sarekc.typecheck import typed


def short_circuit(node: typed.Apply) -> BinaryOp | None:
    """Returns the operator if `node` is `a && b` or `a || b`, and None otherwise."""
    if isinstance(node.function, typed.Builtin) and len(node.arguments) == 2:
        meaning = node.function.entry.meaning
        if isinstance(meaning, BinaryOp) and meaning in SHORT_CIRCUITS:
            return meaning
    return None


class Spine(NamedTuple):
    """A call flattened through parentheses, `|>` and `@@`. `written` has its arguments in evaluation order."""

    function: typed.Expr
    arguments: tuple[typed.Expr, ...]
    written: tuple[typed.Expr, ...]


def spine_of(node: typed.Expr) -> Spine:
    if not isinstance(node, typed.Apply):
        return Spine(node, (), ())
    function, arguments = node.function, node.arguments
    if isinstance(function, typed.Builtin) and len(arguments) == 2:
        if function.entry.meaning is Form.PIPE:
            inner = spine_of(arguments[1])
            return Spine(inner.function, (*inner.arguments, arguments[0]), (arguments[0], *inner.written))
        if function.entry.meaning is Form.APPLY:
            function, arguments = arguments[0], arguments[1:]
    inner = spine_of(function)
    return Spine(inner.function, inner.arguments + arguments, inner.written + arguments)


def find_tail_calls(definition: Definition) -> frozenset[typed.Apply]:
    found, pending = [], [definition.body]
    while pending:
        match node := pending.pop():
            case typed.Sequence():
                pending.append(node.result)
            case typed.If():
                pending += [node.then] if node.otherwise is None else [node.then, node.otherwise]
            case typed.Match():
                pending += [arm.body for arm in node.arms]
            case typed.Pragma():
                pending.append(node.body)
            case typed.Apply() if short_circuit(node):
                pending.append(node.arguments[1])
            case typed.Apply():
                function, arguments, _ = spine_of(node)
                is_itself = isinstance(function, typed.Use) and function.binding is definition.binding
                if is_itself and len(arguments) == len(definition.parameters):
                    found.append(node)
    return frozenset(found)


def find_passed_on(definition: Definition, calls: frozenset[typed.Apply]) -> frozenset[int]:
    """Returns the positions of the parameters that all of `calls` pass on unchanged."""
    passed = [spine_of(call).arguments for call in calls]
    return frozenset(
        position
        for position, pattern in enumerate(definition.parameters)
        if isinstance(pattern, typed.Bind)
        and all(isinstance(use := each[position], typed.Use) and use.binding is pattern.binding for each in passed)
    )


def _loop_state(cx: Context, pattern: typed.Pattern | None, value: Value, slides: bool, span: Span) -> Value:
    """Copies an argument's data into fresh loop variables.

    They change only at the end of an iteration, so the body can treat them as immutable. If the loop `slides`, the
    scalars of its views are variables too.
    """
    name = pattern.binding.name if isinstance(pattern, typed.Bind) and pattern.binding else "state"
    if isinstance(value, Bundle):
        inner = dict(pattern.members) if isinstance(pattern, typed.ProductPattern) else {}
        members = enumerate(value.members)
        return Bundle(tuple([_loop_state(cx, inner.get(at, pattern), member, slides, span) for at, member in members]))
    if slides and isinstance(value, (View, ir.Memory, StaticArray)):
        view = as_view(value, span)
        scalars = zip(scalars_of(cx, view, span), scalar_names(view, name), strict=False)
        return with_scalars(view, [_loop_variable(cx, *pair, span) for pair in scalars], name)
    return _loop_variable(cx, value, name, span) if isinstance(value, ir.Expr) else value


def _loop_variable(cx: Context, start: ir.Expr, name: str, span: Span) -> ir.Expr:
    var = ir.Var(name, start.type, span)
    cx.out.emit(ir.Let(var, start, span))
    return build.read(var, span)


def _updates(cx: Context, state: Value, new: Value, slides: bool, span: Span) -> Iterator[tuple[ir.Var, ir.Expr]]:
    cx.budget.charge(budget.PART, span)
    if isinstance(state, Bundle):
        whole = new if isinstance(new, Bundle) else cx.out.pin(new)
        for position, member in enumerate(state.members):
            yield from _updates(cx, member, cx.member(whole, position, span), slides, span)
    elif isinstance(state, ir.Read):
        if new != state:
            yield state.var, _of_same_shape(cx.expr(new, span), state)
    elif is_same(state, new):
        return
    elif are_alike((state, new), span):
        if not slides:
            raise NeedsSlidingViews
        for old, scalar in zip(scalars_of(cx, state, span), scalars_of(cx, new, span), strict=True):
            yield from _updates(cx, old, scalar, slides, span)
    else:
        message = "this call passes another function, vector, array or reference than the one that it was given"
        hint = "which one a name means must be known at compile time, so a loop cannot change it"
        raise NotConstantError([Diagnostic("run-time-choice", message, span, hint)])


def _of_same_shape(new: ir.Expr, state: ir.Read) -> ir.Expr:
    """A loop cannot change the shape of a tile, but a recursion that is unfolded can."""
    try:
        return of_type(new, state.type)
    except CompileError as problem:
        raise (NotConstantError(problem.diagnostics) if isinstance(state.type, Tile) else problem) from None


def _next_round(cx: Context, changing: dict[int, Value], call: TailCall, slides: bool) -> None:
    """Assigns the parameters in parallel, keeping a new value in a temporary while the old one is still needed."""
    pairs = [(state, call.arguments[at]) for at, state in changing.items()]
    updates = [update for pair in pairs for update in _updates(cx, *pair, slides, call.span)]
    last_reads = {var: position for position, (_, value) in enumerate(updates) for var in walk.reads([value])}
    delayed = []
    for position, (var, value) in enumerate(updates):
        if last_reads.get(var, position) > position:
            delayed.append((var, cx.out.define(value, ir.Var(f"next_{var.name}", var.type, call.span))))
        else:
            cx.out.emit(ir.Assign(var, (), value, call.span))
    for var, value in delayed:
        cx.out.emit(ir.Assign(var, (), value, call.span))


def _ends(arm: Arm) -> list[bool]:
    """Returns, for each path through an arm, whether it ends in a tail call."""
    return [isinstance(inner.outcome, TailCall) for inner in arms(arm) if not isinstance(inner.outcome, Fork)]


def lower_loop(
    cx: Context,
    definition: Definition,
    passed_on: frozenset[int],
    arguments: Sequence[Value],
    body: Callable[[Sequence[Value]], Outcome],
    never_returns: Callable[[], Value],
    site: Site,
) -> Outcome:
    span, slides = site.span, definition.body in cx.sliding
    state, changing = [], {}
    for position, (pattern, argument) in enumerate(zip(definition.parameters, arguments, strict=True)):
        if position in passed_on:
            state.append(cx.out.pin(argument))
        else:
            state.append(_loop_state(cx, pattern, argument, slides, span))
            changing[position] = state[-1]

    def emit_loop(condition: ir.Expr, arm: Arm) -> None:
        def finish(end: Value | TailCall | Faulted) -> None:
            if isinstance(end, TailCall):
                _next_round(cx, changing, end, slides)
            else:
                cx.out.emit(ir.Break(span))

        with cx.out.block(arm.statements):
            close(cx, arm.outcome, finish)
        cx.out.emit(ir.While(condition, tuple(arm.statements), span))

    with cx.out.afresh():
        round_ = cx.out.arm(lambda: body(state))
    # A pending branch after the loop is passed to the caller, so each enclosing loop visits it again.
    cx.budget.charge(len(arms(round_)) // 2, span)
    if isinstance(top := round_.outcome, Fork) and not round_.statements:
        sides = ((top.condition, top.then, top.otherwise), (build.negation(top.condition), top.otherwise, top.then))
        for condition, again, done in sides:
            if all(_ends(again)) and not any(_ends(done)):
                emit_loop(condition, again)
                cx.out.statements.take_over(done.statements)
                return done.outcome
    result = never_returns() if all(_ends(round_)) else join(cx, round_, site)
    emit_loop(build.boolean(True, span), round_)
    return result
