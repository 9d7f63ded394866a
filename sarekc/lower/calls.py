"""Applies functions. A call is computed now if it can be, else kept as a call if it is pure, else inlined."""

from collections import Counter
from collections.abc import Hashable, Sequence

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Call, LibraryCall, Span, inlined
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Space
from sarekc.lower import budget
from sarekc.lower.branches import fork, settle
from sarekc.lower.context import Activation, Context, NeedsSlidingViews, NotConstantError, Recursion
from sarekc.lower.emitter import Emitter, NeedsRunTime, Purpose
from sarekc.lower.endless import always_calls_itself
from sarekc.lower.functions import build_function, is_plain
from sarekc.lower.patterns import bind, name_of
from sarekc.lower.tail_calls import find_passed_on, find_tail_calls, lower_loop
from sarekc.lower.types import ground
from sarekc.lower.values import (
    Bundle,
    Cell,
    Choice,
    Closure,
    Definition,
    Frame,
    FunctionEntry,
    Operation,
    Outcome,
    Partial,
    Site,
    TailCall,
    Value,
    View,
)
from sarekc.typecheck import typed
from sarekc.typecheck.modules import library_module

_PROBE_STEPS = 20_000

# The reasons not to unfold a recursion, each with its hint.
_ENDLESS = ("the recursion never ends", "give it a case that returns without calling itself")
_UNDECIDED = (
    "constants do not decide how deep it goes",
    'make it call only itself, in tail position, or put its body inside `pragma ["sarek.inline 8"] (...)`',
)
_ON_HOST = (_UNDECIDED[0], "in a pipeline, repeat launches with a `for`")
_TOO_DEEP = (
    f"the recursion never ends, or goes more than {limits.MAX_CALL_DEPTH:,} calls deep",
    f"see that constants bring it to a case that returns; if they cannot, {_UNDECIDED[1]}",
)


def apply(cx: Context, function: Value, arguments: Sequence[Value], site: Site) -> Outcome:
    if not isinstance(function, Operation):
        cx.budget.charge(budget.CALL, site.span)
    if isinstance(function, Partial):
        cx.budget.charge(len(function.arguments) // 2, site.span)
        return apply(cx, function.function, [*function.arguments, *arguments], site)
    if isinstance(function, Choice):
        return _apply_choice(cx, function, [cx.out.pin(argument) for argument in arguments], site)
    assert isinstance(function, (Closure, Operation))
    arity = function.arity if isinstance(function, Operation) else len(function.definition.parameters)
    if len(arguments) != arity:
        pinned = [cx.out.pin(argument) for argument in arguments]
        if len(arguments) < arity:
            return Partial(function, tuple(pinned))
        return apply(cx, cx.call(function, pinned[:arity], Site(site.span)), pinned[arity:], site)
    if isinstance(function, Operation):
        return function.run(arguments, site)
    if not cx.out.is_static and (known := _probe(cx, function, arguments, site)) is not None:
        return known
    if cx.out.has_statements and (call := _call(cx, function, arguments, site)) is not None:
        return call
    return inline(cx, function, arguments, site)


def _apply_choice(cx: Context, choice: Choice, arguments: list[Value], site: Site, position: int = 0) -> Outcome:
    def this_one() -> Outcome:
        return apply(cx, choice.functions[position], arguments, site)

    if position == len(choice.functions) - 1:
        return this_one()
    cx.budget.charge(budget.CHOICE, site.span)
    chosen = build.binary(BinaryOp.EQUAL, choice.selector, build.int32(position, site.span), site.span)
    return fork(cx, chosen, this_one, lambda: _apply_choice(cx, choice, arguments, site, position + 1), site.span)


def _may_be_constant(value: Value) -> bool:
    if isinstance(value, Bundle):
        return all(map(_may_be_constant, value.members))
    if isinstance(value, View):
        return all(map(_may_be_constant, (value.memory, *value.start, *value.extents, value.pitch)))
    if isinstance(value, ir.Memory):
        return value.space is Space.TABLE
    return ir.is_constant(value) if isinstance(value, ir.Expr) else not isinstance(value, (Cell, Choice))


def _probe(cx: Context, closure: Closure, arguments: Sequence[Value], site: Site) -> Value | None:
    """The result, if a short compile-time run gives a constant. A run that fails has changed nothing outside it."""
    body = closure.definition.body
    if body in cx.too_slow_to_probe or not all(map(_may_be_constant, arguments)):
        return None
    if not cx.activations:
        cx.failed_probes.clear()
    elif cx.failed_probes and _call_key(cx, closure, arguments, site) in cx.failed_probes:
        return None
    cx.budget.charge(budget.TRIAL, site.span)
    probe = Emitter(Purpose.PROBE, cx.out.modes, _PROBE_STEPS)
    probe.within = cx.out.within
    try:
        with cx.emitting(probe):
            result = settle(cx, inline(cx, closure, arguments, site), site)
    except (NeedsRunTime, CompileError):
        if probe.steps_left < 0:
            cx.too_slow_to_probe.add(body)
        return None
    finally:
        cx.out.steps_left -= (_PROBE_STEPS - probe.steps_left) // 4
    return result if is_plain(result) and _may_be_constant(result) else None


def _call(cx: Context, closure: Closure, arguments: Sequence[Value], site: Site) -> ir.Call | None:
    definition = closure.definition
    cx.budget.charge(budget.TRIAL, site.span)
    if definition.name is None or not all(map(is_plain, arguments)):
        return None
    if definition.binding is not None and cx.activations and cx.inline_limits:
        # How far it may unfold depends on the calls around this one, so no other call could share the function.
        return None
    values = [cx.data(argument, site.span) for argument in arguments]
    types = tuple([None if value is None else value.type for value in values])
    key = (definition, frozenset(closure.types.items()), types, cx.out.modes, cx.inline_limits.get(None))
    if key not in cx.functions:
        # A recursive call finds this None and is inlined, since no target function may call itself.
        cx.functions[key] = None
        entry = FunctionEntry(inlined(definition.span, Call(definition.name, None)))
        names = [_parameter_name(pattern) for pattern in definition.parameters]
        try:
            cx.functions[key] = build_function(
                cx,
                definition.name,
                list(zip(names, types, strict=True)),
                lambda parameters: inline(cx, closure, parameters, entry),
                cx.out.modes,
                definition.span,
            )
        except (NeedsRunTime, CompileError):
            # Inlining knows more of the arguments. If the error is real, it meets it again.
            return None
    function = cx.functions[key]
    if function is None:
        return None
    return ir.Call(function, tuple([value for value in values if value is not None]), function.result, site.span)


def _parameter_name(pattern: typed.Pattern) -> str:
    """The parameter of a `function` goes by that keyword, which no program can write."""
    name = name_of(pattern)
    return "argument" if name is None or name == "function" else name


def _call_key(cx: Context, closure: Closure, arguments: Sequence[Value], site: Site) -> tuple[Definition, Hashable]:
    """The function, and what is known of its arguments at compile time."""
    return closure.definition, tuple([_signature(cx, argument, site) for argument in arguments])


def _signature(cx: Context, value: Value, site: Site) -> Hashable:
    if isinstance(value, ir.Expr):
        return value if ir.is_constant(value) else None
    if isinstance(value, Bundle):
        return tuple([_signature(cx, member, site) for member in value.members])
    if isinstance(value, View):
        scalars = (*value.start, *value.extents, value.pitch)
        return value.memory, value.axes, tuple([_signature(cx, scalar, site) for scalar in scalars])
    if isinstance(value, Partial):
        cx.budget.charge(1, site.span)
        return tuple([_signature(cx, part, site) for part in (value.function, *value.arguments)])
    return value.definition.body if isinstance(value, Closure) else value


def _library_call(definition: Definition, span: Span) -> Span:
    """What the library calls in its turn counts as a part of the outermost call."""
    if isinstance(span, LibraryCall) or definition.name is None:
        return span
    return LibraryCall.at(span, f"{library_module(definition.span.source)}.{definition.name}")


def _run_body(
    cx: Context, closure: Closure, arguments: Sequence[Value], site: Site, tail_calls: frozenset[typed.Apply]
) -> Outcome:
    definition = closure.definition
    hides_itself = definition.span.source.is_library and not site.span.source.is_library
    frame = Frame(definition.frame, closure.types, _library_call(definition, site.span) if hides_itself else None)
    frame.tail_calls = tail_calls
    for pattern, argument in zip(definition.parameters, arguments, strict=True):
        bind(cx, pattern, argument, frame, site.span, keep_names=False)
    # A top-level constant may take millions of calls, and recording them would slow it by a quarter.
    if definition.span.source.is_library or cx.out.purpose is Purpose.CONSTANT:
        return cx.outcome(definition.body, frame, site.name)
    # This is `Emitter.inside`, without the cost of a generator for each call.
    out, outer = cx.out, cx.out.within
    out.within = Call(definition.name, None if isinstance(site, FunctionEntry) else site.span)
    try:
        return cx.outcome(definition.body, frame, site.name)
    finally:
        out.within = outer


def inline(cx: Context, closure: Closure, arguments: Sequence[Value], site: Site) -> Outcome:
    definition = closure.definition
    if definition.binding is None:
        return _run_body(cx, closure, arguments, site, frozenset())
    if cx.out.is_static:
        return _compute(cx, closure, arguments, site)
    depth = cx.depths[definition]
    limit = cx.inline_limits.get(definition, cx.inline_limits.get(None))
    if limit is not None and depth > limit:
        message = f"`{definition.name}` needs more than the {limit + 1} activations that `sarek.inline {limit}` allows"
        cx.out.emit(ir.Check(build.boolean(False, site.span), "recursion", message, (), site.span))
        return cx.after_fault(ground(definition.body.type, closure.types), site.span)
    # An endless tail call is a loop like `while true`, and under `sarek.inline` the last call is a fault.
    if depth > 0 and not cx.inline_limits and _recursion_of(cx, definition).is_endless_unfolded:
        raise _cannot_unfold(definition, _ENDLESS, site)
    cx.budget.charge(budget.UNFOLDING, site.span)
    key = _call_key(cx, closure, arguments, site)
    same = cx.active.get(key)
    if same is not None and not cx.inline_limits:
        # With no branch between two calls on the same data, nothing can stop a third.
        is_endless = same.block is cx.out.statements and all(map(is_plain, arguments))
        undecided = _ON_HOST if cx.out is cx.pipeline_body else _UNDECIDED
        raise _cannot_unfold(definition, _ENDLESS if is_endless else undecided, site)
    cx.active.setdefault(key, _activate(cx, definition, site))
    cx.depths[definition] = depth + 1
    try:
        return _recursive_body(cx, closure, arguments, site, is_outermost=depth == 0)
    finally:
        cx.activations.pop()
        cx.depths[definition] = depth
        if same is None:
            del cx.active[key]


def _activate(cx: Context, definition: Definition, site: Site) -> Activation:
    if len(cx.activations) >= limits.MAX_CALL_DEPTH:
        # The call that passes the limit may be of a helper that the endless recursion uses.
        ((deepest, _),) = Counter(active.definition for active in cx.activations).most_common(1)
        raise _cannot_unfold(deepest, _TOO_DEEP, site if deepest.body is definition.body else Site(deepest.span))
    cx.activations.append(Activation(definition, cx.out.statements))
    return cx.activations[-1]


def _compute(cx: Context, closure: Closure, arguments: Sequence[Value], site: Site) -> Outcome:
    """Runs a recursive function at compile time. Its tail calls add no depth."""
    recursion, current = _recursion_of(cx, closure.definition), arguments
    if recursion.is_endless:
        raise _cannot_unfold(closure.definition, _ENDLESS, site)
    _activate(cx, closure.definition, site)
    try:
        while isinstance(outcome := _run_body(cx, closure, current, site, recursion.tail_calls), TailCall):
            current = outcome.arguments
    except (NeedsRunTime, NotConstantError):
        if cx.out.purpose is Purpose.PROBE:
            # Unfolding will come to this call too. To probe it again at every level would take quadratic time.
            cx.failed_probes.add(_call_key(cx, closure, arguments, site))
        raise
    finally:
        cx.activations.pop()
    return outcome


def _recursion_of(cx: Context, definition: Definition) -> Recursion:
    if definition.body not in cx.recursions:
        calls = find_tail_calls(definition)
        endless = always_calls_itself(definition, frozenset()), always_calls_itself(definition, calls)
        cx.recursions[definition.body] = Recursion(calls, find_passed_on(definition, calls), *endless)
    return cx.recursions[definition.body]


def _cannot_unfold(definition: Definition, why: tuple[str, str], site: Site) -> CompileError:
    reason, hint = why
    message = f"`{definition.name}` cannot be unfolded: {reason}"
    return NotConstantError([Diagnostic("recursion", message, site.span, hint)])


def _recursive_body(
    cx: Context, closure: Closure, arguments: Sequence[Value], site: Site, is_outermost: bool
) -> Outcome:
    definition = closure.definition
    recursion = _recursion_of(cx, definition)
    calls = recursion.tail_calls
    if not calls or not cx.out.has_statements or definition in cx.unfolding:
        return _run_body(cx, closure, arguments, site, frozenset())
    before, shared = cx.out.statements.summary(), len(cx.kernel.shared)

    def start_again() -> None:
        cx.out.statements.go_back_to(before)
        del cx.kernel.shared[shared:]

    try:
        return lower_loop(
            cx,
            definition,
            recursion.passed_on,
            arguments,
            lambda state: _run_body(cx, closure, state, site, calls),
            lambda: cx.zero(ground(definition.body.type, closure.types), site.span),
            site,
        )
    except NeedsSlidingViews:
        start_again()
        cx.sliding.add(definition.body)
        return _recursive_body(cx, closure, arguments, site, is_outermost)
    except NotConstantError as as_loop:
        if not is_outermost:
            raise
        # As a loop its parameters are variables. Unfolded, they may be the constants that the body asked for.
        start_again()
        cx.unfolding.add(definition)
        try:
            return _run_body(cx, closure, arguments, site, frozenset())
        except NotConstantError:
            raise as_loop from None
        finally:
            cx.unfolding.remove(definition)
