"""Checks `let`: local ones, which become steps, and top-level ones, which become definitions."""

from sarekc.diagnostics.diagnostic import Note
from sarekc.syntax import ast
from sarekc.syntax.ast import is_function, variable_of
from sarekc.typecheck import names, typed
from sarekc.typecheck.annotations import annotation
from sarekc.typecheck.attributes import is_private, own_attributes
from sarekc.typecheck.context import Context
from sarekc.typecheck.coverage import require_irrefutable
from sarekc.typecheck.declarations import reject_repeats
from sarekc.typecheck.defines import Tunable, blaming_option, constant_of
from sarekc.typecheck.patterns import PatternGroup
from sarekc.typecheck.scope import Role, SpecialForm
from sarekc.typecheck.types import ANYTHING, HELD, Type, resolve
from sarekc.typecheck.unify import POISON, UNIT, is_poison

Step = typed.Let | typed.LetRec


def check_let(context: Context, written: ast.Let, *, is_local: bool, is_exported: bool) -> list[Step]:
    """Checks a `let` and brings its names into scope. The returned steps are used only if it is local."""
    can_be_set = not is_local and context.replacements is not None
    attributes = [
        own_attributes(context, each.attributes, ("tune",) if can_be_set and constant_of(each) else ())
        for each in written.bindings
    ]
    steps: list[Step]
    if written.is_recursive:
        group = _check_recursive_group(context, written, is_local)
        steps, bound = [group], [[binding] for binding, _ in group.functions]
    else:
        checked = [_check_plain_binding(context, each, is_local) for each in written.bindings]
        steps, bound = [step for step, _ in checked], [bindings for _, bindings in checked]
        for each, own, bindings in zip(written.bindings, attributes, bound, strict=True):
            if "tune" in own:
                _add_tunable(context, bindings[0], each.value, own["tune"])
    if len(bound) > 1:
        reject_repeats(context, "name", ((binding.name, binding.span) for each in bound for binding in each))
    private = any(is_private(each.attributes) for each in written.bindings)
    for binding in (binding for each in bound for binding in each):
        context.bind(binding, Role.MUTABLE if binding.is_variable else Role.LOCAL if is_local else Role.DEFINITION)
        if is_exported:
            context.exports.add("value", binding.name, binding, private)
    return steps


def _check_plain_binding(
    context: Context, written: ast.Binding, is_local: bool
) -> tuple[typed.Let, list[typed.Binding]]:
    if is_local and not is_function(written.value):
        return _check_pattern_and_value(context, written, is_local)
    casts = len(context.casts)
    context.unfinished_functions.append(variable_of(written.pattern) if is_function(written.value) else None)
    with context.definition():
        step, bindings = _check_pattern_and_value(context, written, is_local)
    context.unfinished_functions.pop()
    for binding in bindings:
        binding.generics = context.generalise([binding.type], casts)
    if not is_local:
        for binding in bindings:
            binding.definition = step.value if variable_of(written.pattern) else _projection(step, binding)
        if all(binding.name.startswith("_") or resolve(binding.type) is UNIT for binding in bindings):
            context.session.statements.append(step.value)
    return step, bindings


def _check_pattern_and_value(
    context: Context, written: ast.Binding, is_local: bool
) -> tuple[typed.Let, list[typed.Binding]]:
    """Checks the value first, so that its type can say which record or variant the pattern means."""
    variable = variable_of(written.pattern)
    initial = _initial_value(context, written.value) if variable else None
    if initial and not is_local:
        hint = "move it into the kernel's body: each thread has its own"
        context.error("misplaced", "a `mut` must be local to a kernel or a helper", written.value.span, hint)
    type_: Type = context.fresh(excluded=HELD if initial else ANYTHING)
    inner = written.pattern
    if isinstance(inner, ast.AnnotatedPattern):
        type_, inner = annotation(context, inner.type), inner.pattern
    value = context.check(initial or written.value, type_)
    if initial:
        value = context.conform(value, context.fresh(excluded=HELD))
    if inner is written.pattern and is_poison(value.type):
        type_ = POISON
    if variable and not is_local and not is_function(written.value):
        value = _replaced_value(context, variable.name, type_) or value
    patterns, failures = PatternGroup(context), context.failures
    pattern = patterns.check(inner, type_)
    if context.failures == failures:
        require_irrefutable(context, pattern, type_, inner.span)
    for binding in patterns.bindings.values():
        binding.is_variable = initial is not None
    return typed.Let(pattern, value, written.span), list(patterns.bindings.values())


def _initial_value(context: Context, value: ast.Expression) -> ast.Expression | None:
    """The `e` of `mut e`."""
    match value:
        case ast.Apply(function=ast.Name() as name, arguments=(initial,)) if name.name == "mut":
            return initial if names.find(context, "value", name) is SpecialForm.MUT else None
        case ast.Annotated() if inner := _initial_value(context, value.expression):
            return ast.Annotated(inner, value.type, value.span)
    return None


def _replaced_value(context: Context, name: str, type_: Type) -> typed.Expr | None:
    """Checks a `-D` value against the type of the value that it replaces, so that the file keeps its types."""
    if context.replacements is None or (written := context.replacements.values.get(name)) is None:
        return None
    with blaming_option(context.replacements.prefix + name, written.span.source, context.session.diagnostics):
        return context.check(written, type_)


def _add_tunable(context: Context, constant: typed.Binding, value: ast.Expression, attribute: ast.Attribute) -> None:
    """Each choice is checked against its own instance of the constant's type, so that listing it changes nothing."""
    assert context.replacements is not None
    if not attribute.items:
        context.error("bad-attribute", "`tune` takes the values to try", attribute.span, "as in `[@@tune 32, 64, 128]`")
    for choice in attribute.items:
        with context.definition():
            _, type_ = context.session.unifier.instantiate(constant.generics, constant.type, context.level)
            context.check(choice, type_)
    name, given = context.replacements.prefix + constant.name, context.replacements.values.get(constant.name)
    choices = tuple(dict.fromkeys(choice.span.text for choice in attribute.items))
    tunable = Tunable(name, given.span.source.text if given else value.span.text, choices, constant.span)
    if (first := context.session.tunables.setdefault(name, tunable)) is not tunable:
        hint = "`-D` would set both, so rename one"
        note = Note("the first is here", first.span)
        context.error("duplicate", f"two constants called `{name}` are tuned", constant.span, hint, note)


def _projection(step: typed.Let, binding: typed.Binding) -> typed.Expr:
    """The definition of one name of a top-level `let a, b = e`: `let x, _ = e in x`."""
    part = typed.Binding(binding.name, binding.type, binding.span)

    def only(pattern: typed.Pattern) -> typed.Pattern:
        match pattern:
            case typed.Bind():
                return typed.Bind(part if pattern.binding is binding else None, pattern.inner and only(pattern.inner))
            case typed.ProductPattern():
                return typed.ProductPattern(tuple((position, only(member)) for position, member in pattern.members))
            case typed.ConstructPattern():
                return typed.ConstructPattern(pattern.tag, pattern.payload and only(pattern.payload))
            case typed.OrPattern():
                return typed.OrPattern(tuple(map(only, pattern.alternatives)))
        return pattern

    result = typed.Use(part, (), part.type, part.span)
    return typed.Sequence((typed.Let(only(step.pattern), step.value, step.span),), result, part.type, step.span)


def _check_recursive_group(context: Context, written: ast.Let, is_local: bool) -> typed.LetRec:
    """All the functions of a group have the same generics, so that one may call another without naming types."""
    mark, casts = context.scope.mark(), len(context.casts)
    members = []
    with context.definition():
        for each in written.bindings:
            patterns, type_ = PatternGroup(context), context.fresh()
            patterns.check(each.pattern, type_)
            if not (variable_of(each.pattern) and is_function(each.value)):
                context.error("misplaced", "`let rec` can only define functions", each.pattern.span, "remove `rec`")
                context.fits(POISON, type_)
            patterns.bind(Role.LOCAL)
            members += [(binding, each.value) for binding in patterns.bindings.values()]
        values = [context.check(value, binding.type) for binding, value in members]
    context.scope.leave(mark)
    generics = context.generalise([binding.type for binding, _ in members], casts)
    functions = []
    for (binding, _), value in zip(members, values, strict=True):
        binding.generics, binding.is_recursive = generics, True
        binding.definition = None if is_local else value
        # Only an error leaves something other than a function here, and the name must stay known after it.
        functions.append((binding, value if isinstance(value, typed.Lambda) else _placeholder_function(value)))
    return typed.LetRec(tuple(functions), written.span)


def _placeholder_function(value: typed.Expr) -> typed.Lambda:
    return typed.Lambda((), value, POISON, value.span)
