"""Checks names used as values, and applications: of functions, of special forms and of kernels."""

from collections.abc import Sequence

from sarekc.diagnostics.diagnostic import Note
from sarekc.ir.types import FLOATS, Scalar
from sarekc.registry.entry import AtomicUpdate, Entry, Form
from sarekc.syntax import ast
from sarekc.typecheck import names, typed
from sarekc.typecheck.annotations import builtin
from sarekc.typecheck.context import Context, Inside, poisoned
from sarekc.typecheck.describe import TypeWriter, counted, quoted
from sarekc.typecheck.indexing import slice_of
from sarekc.typecheck.launches import check_launch
from sarekc.typecheck.memory import USAGES, infer_creation
from sarekc.typecheck.mismatch import element_syntax
from sarekc.typecheck.modules import library_module
from sarekc.typecheck.printf import infer_printf
from sarekc.typecheck.scope import Meaning, Role, SpecialForm
from sarekc.typecheck.types import Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, UNIT, arguments_of, function, is_poison, parameters_of, substitute

_ON_REFERENCES = (Form.SET, Form.DEREF, Form.INCR, Form.DECR)


def infer_name(context: Context, name: ast.Name, meaning: Meaning | None) -> typed.Expr:
    if isinstance(meaning, typed.Binding):
        types, type_ = context.session.unifier.instantiate(meaning.generics, meaning.type, context.level)
        if context.session.cast_generics:
            pairs = zip(meaning.generics, types, strict=True)
            context.casts += [(own, name) for generic, own in pairs if generic in context.session.cast_generics]
        if factors := context.session.factors:
            own_types = dict(zip(meaning.generics, types, strict=True))
            sums = [generic for generic in own_types if generic in factors]
            context.products += [(substitute(factors[generic], own_types), own_types[generic]) for generic in sums]
        use = typed.Use(meaning, types, type_, name.span)
        context.observer.on_instance(use)
        return use
    if isinstance(meaning, Entry) and meaning.meaning is Form.TENSOR_SELECT:
        hint = "give it the tensor here, as in `fun (t : 'a tensor3) -> Tensor.select t 0 i`"
        context.error("unknown-rank", f"`{name}` must know the rank of its tensor", name.span, hint)
    elif isinstance(meaning, Entry) and isinstance(meaning.meaning, AtomicUpdate):
        message = f"`{name}` takes all its arguments at once, so it is not a value"
        context.error("misplaced", message, name.span, f"it is written as in `{_atomic_usage(meaning)}`")
    elif isinstance(meaning, Entry):
        found = builtin(context, meaning, name.span)
        context.observer.on_instance(found)
        _default_to_float32(context, found)
        if meaning.meaning is Form.CAST and (arrow := arguments_of(found.type, "->")):
            context.casts.append((arrow[1], name))
        elif meaning.meaning is Form.TILE_MAD:
            factor, _, total = (tile[0] for each in parameters_of(found.type) if (tile := arguments_of(each, "tile")))
            context.products.append((factor, total))
        return found
    elif isinstance(meaning, SpecialForm):
        context.error("misplaced", f"`{name}` is not a value", name.span, f"it is written as in `{USAGES[meaning]}`")
    else:
        names.report_unknown(context, "value", name)
    return poisoned(name.span)


def check_apply(context: Context, call: ast.Apply, expected: Type) -> typed.Expr:
    if not isinstance(call.function, ast.Name):
        return _apply(context, context.infer(call.function), call, expected)
    meaning = names.find(context, "value", call.function)
    special = check_launch(context, call.function, meaning, call)
    if special is None and context.inside is Inside.PIPELINE and _runs_on_device(meaning):
        # Its functions are a kernel's code, where a name means a helper even if a kernel has it too.
        context.inside = Inside.HELPER
        checked = _apply(context, infer_name(context, call.function, meaning), call, expected)
        context.inside = Inside.PIPELINE
        return checked
    if special is None and isinstance(meaning, SpecialForm):
        special = _special(context, meaning, call)
    elif special is None and isinstance(meaning, Entry) and meaning.meaning in _ON_REFERENCES:
        special = _reference_operation(context, meaning, call)
    if special:
        return context.conform(special, expected)
    if isinstance(meaning, Entry) and meaning.name == "mod" and len(call.arguments) == 2:
        return _remainder(context, builtin(context, meaning, call.function.span), call, expected)
    if isinstance(meaning, Entry) and meaning.meaning is Form.TENSOR_SELECT:
        return _select(context, builtin(context, meaning, call.function.span), call, expected)
    if isinstance(meaning, Entry) and isinstance(meaning.meaning, AtomicUpdate):
        return _atomic_update(context, builtin(context, meaning, call.function.span), call, expected)
    callee = _open_conversion(context, call.function) or infer_name(context, call.function, meaning)
    return _apply(context, callee, call, expected)


def _runs_on_device(meaning: Meaning | None) -> bool:
    if isinstance(meaning, typed.Binding):
        return meaning.span.source.is_library and library_module(meaning.span.source) == "Device"
    return isinstance(meaning, Entry) and meaning.meaning is Form.DEVICE_LAUNCH


def _apply(
    context: Context, callee: typed.Expr, call: ast.Apply, expected: Type, first: typed.Expr | None = None
) -> typed.Expr:
    """Checks a call, whose `first` argument may have been checked already.

    Arguments that benefit from a known type are checked after those that may supply it.
    """
    written = call.arguments
    parameters, result = _parameters(context, callee.type, len(written))
    is_overloaded = isinstance(resolve(result), TypeVar)
    checked: dict[int, typed.Expr] = {0: first} if first else {}
    for rank, position in sorted((_checking_order(argument), position) for position, argument in enumerate(written)):
        if position >= len(parameters) or position in checked:
            continue
        if rank > 1 and len(parameters) == len(written):
            context.fits(result, expected)
        if conversion := _open_conversion(context, written[position]):
            checked[position] = context.conform(conversion, parameters[position])
        else:
            checked[position] = context.check(written[position], parameters[position])
    arguments = tuple(checked[position] for position in range(len(parameters)))
    for part in (callee, *arguments):
        _default_to_float32(context, part)
    if is_overloaded and any(is_poison(argument.type) for argument in arguments):
        result = POISON
    if len(parameters) == len(written):
        return context.conform(typed.Apply(callee, arguments, result, call.span), expected)
    _report_extra_arguments(context, callee, written, len(parameters), result)
    context.observer.on_unchecked(context, written[len(parameters) :])
    return context.give_up(call.span, expected)


def _open_conversion(context: Context, written: ast.Expression) -> typed.Builtin | None:
    """`int_of_float` with its float type left open, so that the call in which it stands may show it to be float64."""
    if not isinstance(written, ast.Name) or written.name != "int_of_float":
        return None
    meaning = names.find(context, "value", written)
    return builtin(context, meaning, written.span) if isinstance(meaning, Entry) else None


def _default_to_float32(context: Context, function: typed.Expr) -> None:
    """`int_of_float` takes a float32 unless it is known by now to take a float64.

    In release 0.1.0 it took nothing else, and a program may rely on that to decide a type.
    """
    entry = function.entry if isinstance(function, typed.Builtin) else None
    if entry and entry.name == "int_of_float" and entry.meaning is Form.CONVERT:
        context.fits(parameters_of(function.type)[0], Scalar.FLOAT32)


def _atomic_usage(entry: Entry) -> str:
    return f"{entry.name} v.(i).field {'x' if entry.signature.count('->') == 2 else 'expected desired'}"


def _atomic_update(context: Context, update: typed.Builtin, call: ast.Apply, expected: Type) -> typed.Expr:
    """Checks a call such as `Atomic.add_to v.(i).f x`, whose first argument is a place."""
    parameters, name = parameters_of(update.type), quoted(update.span)
    usage = f"as in `{_atomic_usage(update.entry)}`"
    root = place = context.infer(call.arguments[0])
    while isinstance(root, typed.Field):
        root = root.record
    if is_poison(place.type):
        pass
    elif not isinstance(root, typed.Index | typed.TensorIndex):
        message = f"{name} needs an element of a vector, a tensor or a shared array, or a field of one"
        context.error("wrong-arguments", message, place.span, f"write the element itself here, {usage}")
    elif len(call.arguments) < len(parameters):
        message = f"{name} takes its {len(parameters)} arguments at once, and has {len(call.arguments)} here"
        context.error("wrong-arguments", message, call.span, usage)
    else:
        return _apply(context, update, call, expected, context.conform(place, parameters[0]))
    for argument in call.arguments[1:]:
        context.check(argument, POISON)
    return context.give_up(call.span, expected)


def _select(context: Context, select: typed.Builtin, call: ast.Apply, expected: Type) -> typed.Expr:
    """Checks `Tensor.select`. No signature can say that its result has one axis fewer than its argument."""
    parameters, result = _parameters(context, select.type, 3)
    tensor = context.check(call.arguments[0], parameters[0])
    if is_poison(sliced := slice_of(context, tensor)):
        for argument in call.arguments[1:]:
            context.check(argument, POISON)
        return context.give_up(call.span, expected)
    context.fits(sliced, result)
    return _apply(context, select, call, expected, tensor)


def _remainder(context: Context, operator: typed.Builtin, call: ast.Apply, expected: Type) -> typed.Expr:
    """Checks `a mod b`. On floats the fix is another function, so the usual hint about a conversion would mislead."""
    left = context.infer(call.arguments[0])
    known = resolve(left.type)
    if known in FLOATS or (isinstance(known, TypeVar) and known.choices == FLOATS):
        context.error("type-mismatch", "`mod` is only for integers", operator.span, "for floats, write `fmod a b`")
        context.check(call.arguments[1], POISON)
        return context.give_up(call.span, expected)
    parameters, result = _parameters(context, operator.type, 2)
    arguments = (context.conform(left, parameters[0]), context.check(call.arguments[1], parameters[1]))
    if any(is_poison(argument.type) for argument in arguments):
        result = POISON
    return context.conform(typed.Apply(operator, arguments, result, call.span), expected)


def _checking_order(argument: ast.Expression) -> int:
    if isinstance(argument, ast.Function):
        return 3
    if isinstance(argument, ast.Record | ast.Construct):
        return 2
    return int(isinstance(argument, ast.Literal))


def _parameters(context: Context, type_: Type, count: int) -> tuple[list[Type], Type]:
    """Up to `count` parameters of a function, and what is left of its type."""
    parameters: list[Type] = []
    while len(parameters) < count:
        arrow = arguments_of(type_, "->")
        if arrow is None:
            arrow = (context.fresh(), context.fresh())
            if not context.fits(function(arrow[:1], arrow[1]), type_):
                break
        parameters.append(arrow[0])
        type_ = arrow[1]
    return parameters, type_


def _report_extra_arguments(
    context: Context, callee: typed.Expr, written: Sequence[ast.Expression], taken: int, result: Type
) -> None:
    extra = written[taken]
    previous = written[taken - 1].span if taken else callee.span
    hint = None
    if "\n" in previous.source.text[previous.end : extra.span.start]:
        hint = f"a `;` may be missing at the end of line {previous.source.position(previous.end)[0]}"
    elif arguments_of(result, "memory"):
        hint = f"to read an element, write {element_syntax(result)}"
    elif taken:
        hint = "an argument that is itself a call needs brackets: `f (g x)`"
    if taken:
        message = f"{quoted(callee.span, 'this function')} takes {counted(taken, 'argument')}, not {len(written)}"
        context.error("wrong-arguments", message, extra.span.to(written[-1].span), hint)
    else:
        message = f"{quoted(callee.span)} {TypeWriter().predicate(result)}, so it cannot be called"
        if hint is None and isinstance(extra, ast.Literal) and extra.kind == "unit":
            hint = "leave out the `()`"
        context.error("not-a-function", message, callee.span, hint)


def _special(context: Context, form: SpecialForm, call: ast.Apply) -> typed.Expr:
    if form is SpecialForm.PRINTF:
        return infer_printf(context, call.arguments, call.span)
    if form is not SpecialForm.MUT:
        return infer_creation(context, form, call.arguments, call.span)
    if len(call.arguments) > 1:
        context.error("wrong-arguments", "`mut` takes one argument", call.span, "put it in brackets: `mut (f x)`")
    else:
        message = "`mut` must be the whole value of a `let` that names one local variable"
        context.error("misplaced", message, call.span, f"as in `{USAGES[form]}`, or `let x = mut (a + b) in`")
    return poisoned(call.span)


def _reference_operation(context: Context, entry: Entry, call: ast.Apply) -> typed.Expr | None:
    """Checks `:=` on a `mut`, and reports `:=`, `!`, `incr` and `decr` on other things that are not references.

    Returns None if the operand may be a reference.
    """
    target, form = call.arguments[0], entry.meaning
    is_assignment = form is Form.SET and len(call.arguments) == 2
    if is_assignment and isinstance(target, ast.Index | ast.TensorIndex | ast.Field):
        noun = "a field" if isinstance(target, ast.Field) else "an element"
        context.error("immutable", f"`:=` cannot store into {noun}", call.function.span, "write `<-`")
        context.check(call.arguments[1], context.infer(target).type)
        return poisoned(call.span)
    binding = names.find(context, "value", target) if isinstance(target, ast.Name) else None
    if not isinstance(binding, typed.Binding):
        return None
    name, role, type_ = binding.name, context.session.roles[binding], resolve(binding.type)
    if role is Role.MUTABLE:
        if is_assignment:
            variable = typed.Use(binding, (), binding.type, target.span)
            return typed.Assign(variable, context.check(call.arguments[1], binding.type), UNIT, call.span)
        step = f"write `{name} := {name} {'+' if form is Form.INCR else '-'} 1`"
        hint = step if form in (Form.INCR, Form.DECR) else f"read it by its bare name: `{name}`"
        context.error("type-mismatch", f"`{name}` is a `mut`, not a reference", call.span, hint)
        return poisoned(call.span)
    is_open = type_ is POISON or (isinstance(type_, TypeVar) and not type_.choices)
    if form is Form.DEREF or is_open or arguments_of(type_, "ref"):
        return None
    hint = f"declare it with `let {name} = mut ... in`"
    if role is not Role.LOCAL:
        hint = f"make a mutable copy: `let {name} = mut {name} in`"
    context.error("immutable", f"`{name}` is not mutable", target.span, hint, Note("it is bound here", binding.span))
    for argument in call.arguments[1:]:
        context.check(argument, POISON)
    return poisoned(call.span)
