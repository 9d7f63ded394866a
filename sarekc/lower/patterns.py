"""Lowers literals and pattern matching. A pattern becomes a boolean test and a set of bindings."""

import math
from collections.abc import Iterator

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import arithmetic, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar, Variant
from sarekc.lower import cells
from sarekc.lower.branches import HELD_BY_MANY, fork, settle
from sarekc.lower.context import Context
from sarekc.lower.types import ground
from sarekc.lower.values import UNIT, Bundle, Frame, Outcome, Site, Value
from sarekc.typecheck import typed
from sarekc.typecheck.unify import arguments_of


def literal(cx: Context, node: typed.Constant, frame: Frame) -> ir.Const:
    type_ = ground(node.type, frame.types)
    assert isinstance(type_, Scalar)
    span = frame.caller or node.span
    if type_ is Scalar.BOOL:
        return build.boolean(bool(node.value), span)
    if type_.is_float:
        magnitude = node.magnitude_in(type_)
        if math.isinf(magnitude):
            cx.report(error("literal-range", f"this is too large for {type_}", span, "write `infinity` to mean that"))
        return ir.Const(-magnitude if node.is_negative or node.value < 0 else magnitude, type_, span)
    if not node.is_in_range_of(type_):
        hint = f"{type_} holds {type_.lowest} to {type_.highest}"
        cx.report(error("literal-range", f"this does not fit in {type_}", span, hint))
    return ir.Const(arithmetic.wrap(node.value, type_), type_, span)


def _payload(variant: Value, tag: int, span: Span) -> Value:
    assert isinstance(variant, ir.Expr)
    assert isinstance(variant.type, Variant)
    return UNIT if variant.type.cases[tag].payload is None else build.payload(variant, tag, span)


def test(cx: Context, pattern: typed.Pattern, subject: Value, frame: Frame, span: Span) -> ir.Expr:
    """Builds the test that a pinned subject matches a pattern. A payload is read only after its tag is tested."""
    cx.charge_parts(1, span)
    match pattern:
        case typed.Bind():
            return build.boolean(True, span) if pattern.inner is None else test(cx, pattern.inner, subject, frame, span)
        case typed.Constant():
            value, wanted = cx.expr(subject, span), literal(cx, pattern, frame)
            if wanted.type is Scalar.BOOL:
                return value if wanted.value else build.negation(value)
            return build.binary(BinaryOp.EQUAL, value, wanted, span)
        case typed.ProductPattern():
            parts = [test(cx, inner, cx.member(subject, at, span), frame, span) for at, inner in pattern.members]
            return build.boolean(False, span) if any(map(_is_false, parts)) else build.all_of(parts, span)
        case typed.OrPattern():
            return build.any_of((test(cx, inner, subject, frame, span) for inner in pattern.alternatives), span)
        case typed.ConstructPattern():
            has_tag = build.has_tag(cx.expr(subject, span), pattern.tag, span)
            if pattern.payload is None or _is_false(has_tag):
                return has_tag
            inner = test(cx, pattern.payload, _payload(subject, pattern.tag, span), frame, span)
            return build.binary(BinaryOp.AND, has_tag, inner, span)


def _plainly_differs(cx: Context, pattern: typed.Pattern, subject: Value, span: Span) -> bool:
    """Quickly tests whether a constant subject cannot match a pattern, as for most arms of a match that fills a table.

    This is many times cheaper than `test`, which handles and charges for every case that is not obvious.
    """
    if isinstance(pattern, typed.Constant):
        if not isinstance(subject, ir.Const) or subject.type.is_float:
            return False
        return subject.value != pattern.value and subject.type.lowest <= pattern.value <= subject.type.highest
    if isinstance(pattern, typed.ConstructPattern):
        return isinstance(subject, ir.MakeVariant) and subject.tag != pattern.tag and ir.is_constant(subject)
    if isinstance(pattern, typed.ProductPattern) and isinstance(subject, Bundle):
        for seen, (at, inner) in enumerate(pattern.members):
            is_flat = not isinstance(inner, typed.ProductPattern)
            if is_flat and _plainly_differs(cx, inner, cx.member(subject, at, span), span):
                cx.budget.charge((seen + 3) // 3, span)
                return True
    return False


def _tests(cx: Context, node: typed.Match, subject: Value, frame: Frame, span: Span) -> list[tuple[typed.Arm, ir.Expr]]:
    """Returns the arms that may match, each with its test. On the first visit it tests all, to check their literals."""
    arms = list(node.arms)
    if cx.tested_matches.get(node) == frame.types:
        arms = [arm for arm in arms if not _plainly_differs(cx, arm.pattern, subject, span)]
        cx.budget.charge((len(node.arms) - len(arms)) // 8, span)
    tests = [(arm, test(cx, arm.pattern, subject, frame, span)) for arm in arms]
    cx.tested_matches[node] = frame.types
    return [pair for pair in tests if not _is_false(pair[1])]


def _is_false(condition: ir.Expr) -> bool:
    return isinstance(condition, ir.Const) and not condition.value


def _parts(
    cx: Context, pattern: typed.Pattern, subject: Value, frame: Frame, span: Span
) -> Iterator[tuple[typed.Binding, Value]]:
    """Yields each variable of a pattern that is known to match, with its part of the subject."""
    match pattern:
        case typed.Bind():
            if pattern.binding is not None:
                yield pattern.binding, subject
            if pattern.inner is not None:
                yield from _parts(cx, pattern.inner, subject, frame, span)
        case typed.ProductPattern():
            cx.budget.charge(len(pattern.members) // 2, span)
            for position, inner in pattern.members:
                yield from _parts(cx, inner, cx.member(subject, position, span), frame, span)
        case typed.ConstructPattern() if pattern.payload is not None:
            yield from _parts(cx, pattern.payload, _payload(subject, pattern.tag, span), frame, span)
        case typed.OrPattern():
            tests = [(inner, test(cx, inner, subject, frame, span)) for inner in pattern.alternatives]
            *earlier, (last, _) = [pair for pair in tests if not _is_false(pair[1])] or tests
            found = dict(_parts(cx, last, subject, frame, span))
            for inner, matches in reversed(earlier):
                for binding, part in _parts(cx, inner, subject, frame, span):
                    found[binding] = _either(cx, matches, part, found[binding], span)
            yield from found.items()


def _either(cx: Context, condition: ir.Expr, then: Value, otherwise: Value, span: Span) -> Value:
    if then is otherwise:
        return then
    # Each variable of an or-pattern repeats the test.
    cx.charge_parts(walk.nodes_in(condition), span)
    if isinstance(then, ir.Expr) and isinstance(otherwise, ir.Expr) and not isinstance(then.type, HELD_BY_MANY):
        return build.select(condition, then, otherwise, span)
    return settle(cx, fork(cx, condition, lambda: then, lambda: otherwise, span), Site(span))


def name_of(pattern: typed.Pattern) -> str | None:
    return pattern.binding.name if isinstance(pattern, typed.Bind) and pattern.binding is not None else None


def name_for_value(pattern: typed.Pattern) -> str | None:
    """The name for the value that a `let` binds. A `mut` copies its first tile, and keeps the name for itself."""
    binding = pattern.binding if isinstance(pattern, typed.Bind) else None
    return None if binding is None or (binding.is_variable and arguments_of(binding.type, "tile")) else binding.name


def bind(cx: Context, pattern: typed.Pattern, value: Value, frame: Frame, span: Span, keep_names: bool = True) -> None:
    """Binds the variables of a pattern that is known to match.

    With `keep_names`, they keep their names in the output.
    """
    if isinstance(pattern, typed.Bind) and pattern.inner is None:
        if pattern.binding is None:
            cx.out.discard(value)
        else:
            _bind_name(cx, pattern.binding, value, frame, span, keep_names)
    elif isinstance(pattern, typed.ProductPattern) and isinstance(value, Bundle):
        for position, inner in pattern.members:
            bind(cx, inner, cx.member(value, position, span), frame, span, keep_names)
    else:
        for binding, part in _parts(cx, pattern, cx.out.pin(value), frame, span):
            if not cx.out.is_static:
                cx.charge_parts(1, span)
            _bind_name(cx, binding, part, frame, span, keep_names)


def _bind_name(cx: Context, binding: typed.Binding, value: Value, frame: Frame, span: Span, keep_name: bool) -> None:
    if binding.is_variable:
        value = cells.new_cell(cx, value, Site(span, binding.name), is_temporary=frame.caller is not None)
    # The library's names are dropped, except that of a position, which it gives to the user's function.
    elif keep_name and isinstance(value, ir.Expr if frame.caller is None else ir.Position):
        has_name = isinstance(value, ir.Read) and cx.out.is_atom(value) and not value.var.is_temporary
        if not (has_name or ir.is_constant(value)):
            value = cx.out.define(value, ir.Var(binding.name, value.type, span))
    else:
        value = cx.out.pin(value, binding.name)
    frame.values[binding] = value


def _variables(pattern: typed.Pattern | None) -> list[typed.Binding]:
    """Returns the pattern's variables whose fields are assigned."""
    match pattern:
        case typed.Bind(binding=binding):
            return ([binding] if binding is not None and binding.is_variable else []) + _variables(pattern.inner)
        case typed.ProductPattern():
            return [binding for _, inner in pattern.members for binding in _variables(inner)]
        case typed.ConstructPattern():
            return _variables(pattern.payload)
        case typed.OrPattern():
            return _variables(pattern.alternatives[0])
        case _:
            return []


def lower_match(cx: Context, node: typed.Match, frame: Frame, site: Site) -> Outcome:
    span = site.span
    subject = cx.out.pin(cx.value(node.subject, frame), "subject")
    possible = _tests(cx, node, subject, frame, span)
    # Guards do not count towards exhaustiveness, so any value that reaches the last unguarded arm matches it.
    while possible[-1][0].guard is not None:
        possible.pop()

    def from_arm(index: int) -> Outcome:
        arm, matches = possible[index]
        # A guard may assign a field of a pattern variable, and the body must then see the change.
        common = {
            binding: cells.new_cell(cx, cx.zero(ground(binding.type, frame.types), span), Site(span, binding.name))
            for binding in (() if arm.guard is None else _variables(arm.pattern))
        }

        def guard() -> Outcome:
            assert arm.guard is not None
            bind(cx, arm.pattern, subject, frame, span, keep_names=False)
            for binding, cell in common.items():
                cells.write_cell(cx, cell, (), cells.read_cell(cx, frame.values[binding], span), span)
            frame.values.update(common)
            return cx.outcome(arm.guard, frame)

        def body() -> Outcome:
            bind(cx, arm.pattern, subject, frame, cx.placed(arm.body.span, frame))
            frame.values.update(common)
            return cx.outcome(arm.body, frame, site.name)

        if index == len(possible) - 1:
            return body()
        if arm.guard is not None:
            guarded = fork(cx, matches, guard, lambda: build.boolean(False, span), span)
            matches = cx.expr(settle(cx, guarded, Site(span)), span)
        return fork(cx, matches, body, lambda: from_arm(index + 1), frame.caller or arm.body.span)

    return from_arm(0)
