"""Checks the expressions that order and choose: blocks, `if`, `match`, loops, functions and pragmas."""

import re
from dataclasses import replace

from sarekc.diagnostics.span import Span
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.syntax import ast
from sarekc.typecheck import coverage, typed
from sarekc.typecheck.annotations import builtin
from sarekc.typecheck.attributes import own_attributes
from sarekc.typecheck.bindings import Step, check_let
from sarekc.typecheck.constants import unit
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.describe import TypeWriter, quoted
from sarekc.typecheck.items import check_module, check_open
from sarekc.typecheck.memory import check_shared
from sarekc.typecheck.mismatch import missing_arguments
from sarekc.typecheck.patterns import ANYTHING, PatternGroup
from sarekc.typecheck.scope import Role
from sarekc.typecheck.types import Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, UNIT, arguments_of, function, is_poison

_PRAGMAS = 'the pragmas are "unroll", "unroll N", "nounroll", "sarek.inline N" and "sarek.max_threads N"'


def check_block(context: Context, block: ast.Block, expected: Type) -> typed.Expr:
    mark = context.scope.mark()
    steps: list[Step] = []
    for step in block.steps:
        match step:
            case ast.Let():
                steps += check_let(context, step, is_local=True, is_exported=False)
            case ast.Shared():
                steps.append(check_shared(context, step))
            case ast.Superstep():
                own_attributes(context, step.attributes)
                steps += (_statement(context, step.body), _barrier(context, step.span))
            case ast.Open():
                check_open(context, step)
            case ast.Module():
                steps += check_module(context, step, is_local=True, is_exported=False)
            case _:
                steps.append(_statement(context, step))
    result = context.check(block.result, expected)
    context.scope.leave(mark)
    return typed.Sequence(tuple(steps), result, result.type, block.span) if steps else result


def _statement(context: Context, written: ast.Expression) -> typed.Let:
    value = context.infer(written)
    type_ = resolve(value.type)
    if isinstance(type_, TypeVar) and not type_.choices:
        if isinstance(value, typed.Native):
            context.fits(type_, UNIT)
    elif type_ is not UNIT and type_ is not POISON:
        last = value
        while isinstance(last, typed.Sequence):
            last = last.result
        hint = "if that is meant, write `ignore (...)`"
        if arguments_of(type_, "->"):
            hint = missing_arguments(type_)
        elif isinstance(last, typed.Apply) and isinstance(last.function, typed.Builtin):
            hint = "`=` compares; to assign, write `:=` or `<-`" if last.function.entry.name == "=" else hint
        message = f"{quoted(last.span)} {TypeWriter().predicate(type_)}, and its value is thrown away"
        context.warn("unused-value", message, last.span, hint)
    return typed.Let(ANYTHING, value, written.span)


def _barrier(context: Context, span: Span) -> typed.Let:
    entry = context.session.finder.registry.find("barrier")
    assert entry
    return typed.Let(ANYTHING, typed.Apply(builtin(context, entry, span), (unit(span),), UNIT, span), span)


def check_if(context: Context, written: ast.If, expected: Type) -> typed.Expr:
    condition = context.check(written.condition, Scalar.BOOL)
    if written.otherwise:
        then, otherwise = context.check(written.then, expected), context.check(written.otherwise, expected)
        type_ = POISON if is_poison(then.type) or is_poison(otherwise.type) else expected
        return typed.If(condition, then, otherwise, type_, written.span)
    if resolve(expected) is UNIT:
        return typed.If(condition, context.check(written.then, UNIT), None, UNIT, written.span)
    then = context.infer(written.then)
    if not context.fits(then.type, UNIT):
        message = f"this `if` has no `else`, but its branch {TypeWriter().predicate(then.type)}"
        context.error("missing-else", message, then.span, "add an `else`, or throw the value away with `ignore (...)`")
    elif not is_poison(then.type):
        return context.conform(typed.If(condition, then, None, UNIT, written.span), expected)
    return context.give_up(written.span, expected)


def check_match(context: Context, written: ast.Match, expected: Type) -> typed.Expr:
    """Checks all the patterns before any arm, because together they say more about the subject's type than one does."""
    subject = context.infer(written.subject)
    failures = context.failures
    bound = [PatternGroup(context) for _ in written.cases]
    patterns = [each.check(case.pattern, subject.type) for each, case in zip(bound, written.cases, strict=True)]
    are_patterns_right = context.failures == failures
    arms = []
    for each, pattern, case in zip(bound, patterns, written.cases, strict=True):
        mark = context.scope.mark()
        each.bind(Role.LOCAL)
        guard = context.check(case.guard, Scalar.BOOL) if case.guard else None
        arms.append(typed.Arm(pattern, guard, context.check(case.body, expected)))
        context.scope.leave(mark)
    type_ = POISON if any(is_poison(arm.body.type) for arm in arms) else expected
    match = typed.Match(subject, tuple(arms), type_, written.span)
    if are_patterns_right:
        coverage.check_match(context, match, [case.pattern.span for case in written.cases])
    return match


def check_function(context: Context, written: ast.Function, expected: Type) -> typed.Expr:
    types, result = [context.fresh() for _ in written.parameters], context.fresh()
    type_ = function(types, result)
    fits = context.fits(type_, expected)
    mark = context.scope.mark()
    patterns = PatternGroup(context)
    parameters = []
    for parameter, matched in zip(written.parameters, types, strict=True):
        failures = context.failures
        parameters.append(patterns.check(parameter, matched))
        if context.failures == failures:
            coverage.require_irrefutable(context, parameters[-1], matched, parameter.span)
    patterns.bind(Role.PARAMETER)
    context.enclosing_functions += 1
    body = context.check(written.body, result)
    context.enclosing_functions -= 1
    context.scope.leave(mark)
    value = typed.Lambda(tuple(parameters), body, type_, written.span)
    return value if fits else context.conform(value, expected)


def infer_for(context: Context, loop: ast.For) -> typed.Expr:
    type_ = context.fresh(INTEGERS)
    first, last = context.check(loop.first, type_), context.check(loop.last, type_)
    unroll = _unroll(context, loop.attributes)
    counter = typed.Binding(loop.variable.name, type_, loop.variable.span)
    mark = context.scope.mark()
    context.bind(counter, Role.PARAMETER)
    body = _loop_body(context, loop.body)
    context.scope.leave(mark)
    return typed.For(counter, first, last, loop.is_downward, body, unroll, UNIT, loop.span)


def infer_while(context: Context, loop: ast.While, attributes: tuple[ast.Attribute, ...] = ()) -> typed.Expr:
    condition = context.check(loop.condition, Scalar.BOOL)
    return typed.While(condition, _loop_body(context, loop.body), _unroll(context, attributes), UNIT, loop.span)


def _loop_body(context: Context, written: ast.Expression) -> typed.Expr:
    step = _statement(context, written)
    return step.value if resolve(step.value.type) is UNIT else typed.Sequence((step,), unit(step.span), UNIT, step.span)


def _unroll(context: Context, attributes: tuple[ast.Attribute, ...]) -> typed.Expr | None:
    attribute = own_attributes(context, attributes, ("unroll",)).get("unroll")
    if attribute is None:
        return None
    if len(attribute.arguments) > 1:
        context.error("bad-attribute", "`unroll` takes at most one number", attribute.span, "as in `for[@unroll 4]`")
        return poisoned(attribute.span)
    if attribute.arguments:
        return context.check(attribute.arguments[0], Scalar.INT32)
    return typed.Constant(0, Scalar.INT32, attribute.span)


def check_pragma(context: Context, written: ast.Pragma, expected: Type) -> typed.Expr:
    body = context.check(written.body, expected)
    for option in written.options:
        name, _, amount = " ".join(str(option.value).split()).partition(" ")
        if name not in ("unroll", "nounroll", "sarek.inline", "sarek.max_threads"):
            context.warn("unknown-attribute", f"unknown pragma `{name}`", option.span, _PRAGMAS)
        elif name == "nounroll" or (name == "unroll" and not amount):
            body = _unrolled(context, body, int(name == "nounroll"), option.span)
        elif not re.fullmatch("[0-9]{1,9}", amount) or (int(amount) == 0 and name != "sarek.inline"):
            context.error("bad-attribute", f"the pragma `{name}` needs a count", option.span, f'as in "{name} 4"')
        elif name == "unroll":
            body = _unrolled(context, body, int(amount), option.span)
        elif name == "sarek.inline":
            body = typed.Pragma("inline", int(amount), body, body.type, written.span)
        else:
            body = typed.Pragma("max_threads", int(amount), body, body.type, written.span)
    return body


def _unrolled(context: Context, body: typed.Expr, factor: int, span: Span) -> typed.Expr:
    if isinstance(body, typed.For | typed.While):
        return replace(body, unroll=typed.Constant(factor, Scalar.INT32, span))
    if isinstance(body, typed.Pragma):
        return replace(body, body=_unrolled(context, body.body, factor, span))
    if not is_poison(body.type):
        context.warn("unknown-attribute", "this pragma has no effect here", span, "put it directly around a loop")
    return body
