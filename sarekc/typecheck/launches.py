"""Checks a launch of a kernel or a call of a pipeline, and chooses the instance of a generic one."""

from collections.abc import Sequence

from sarekc.diagnostics.diagnostic import Note
from sarekc.ir.types import Scalar
from sarekc.syntax import ast
from sarekc.typecheck import names, typed
from sarekc.typecheck.context import Context, Inside, poisoned
from sarekc.typecheck.describe import counted
from sarekc.typecheck.mismatch import no_instance
from sarekc.typecheck.modules import is_yielding_value
from sarekc.typecheck.scope import LaunchableKernel, Meaning
from sarekc.typecheck.types import Applied, Listed, Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, UNIT, arguments_of, generics_of, is_poison, substitute

_Entry = typed.Kernel | typed.Pipeline


def _callee(context: Context, name: ast.Name, value: Meaning | None) -> Meaning | None:
    """The kernel or pipeline that a call means, if any. `value` is what else has that name.

    In a pipeline, a kernel comes before any value but a local. Otherwise only the built-ins that give way do so.
    """
    if context.inside is Inside.KERNEL or (isinstance(value, typed.Binding) and value.definition is None):
        return None
    is_free = value is None or is_yielding_value(value)
    if not (is_free or context.inside is Inside.PIPELINE):
        return None
    pipeline = None
    for found in names.meanings(context, "kernel", name):
        if isinstance(found, ast.Skipped) or (
            isinstance(found, LaunchableKernel) and isinstance(found.instances[0], typed.Kernel)
        ):
            return found
        pipeline = pipeline or found
    return pipeline if is_free else None


def check_launch(context: Context, name: ast.Name, value: Meaning | None, call: ast.Apply) -> typed.Expr | None:
    """Returns None if the name is not that of a kernel or a pipeline."""
    found = _callee(context, name, value)
    if isinstance(found, ast.Skipped):
        for argument in call.arguments:
            context.check(argument, POISON)
        return poisoned(call.span)
    if not isinstance(found, LaunchableKernel):
        return None
    if value is not None and len(call.arguments) != max(len(found.instances[0].parameters), 1):
        return None
    context.observer.on_use("kernel", name, found)
    for diagnostic in found.errors:
        context.report(diagnostic)
    first, written = found.instances[0], call.arguments
    if not first.parameters and len(written) == 1:
        context.check(written[0], UNIT)
        written = ()
    if len(written) != len(first.parameters):
        noun = "kernel" if isinstance(first, typed.Kernel) else "pipeline"
        message = f"the {noun} `{name}` takes {counted(len(first.parameters), 'argument')}, not {len(written)}"
        context.error("wrong-arguments", message, call.span, None, Note("it is defined here", first.span))
        context.observer.on_unchecked(context, written)
        return poisoned(call.span)
    arguments = tuple(map(context.check, written, _common_signature(context, found.instances)))
    fitting = tuple(each for each in found.instances if _may_take(context, each, arguments))
    if not fitting:
        if not any(is_poison(argument.type) for argument in arguments):
            context.report(no_instance(found.instances, [argument.type for argument in arguments], call.span))
        return poisoned(call.span)
    # If no instance holds a literal, lowering reports its range.
    fitting = tuple(each for each in fitting if _holds_literals(each, arguments)) or fitting
    for given, parameter in zip(arguments, _common_signature(context, fitting, prefers_first=True), strict=True):
        context.fits(given.type, parameter)
    return typed.Launch(fitting, arguments, UNIT, call.span)


def _common_signature(context: Context, instances: Sequence[_Entry], *, prefers_first: bool = False) -> list[Type]:
    """The parameters' types, with a variable wherever the instances differ.

    Places that differ in the same way share a variable, so that a vector can decide the type of a literal. With
    `prefers_first`, a number that no vector decides has the first instance's type as its default.
    """
    variables: dict[tuple[Type, ...], TypeVar] = {}

    def common(*alternatives: Type) -> Type:
        first, *_ = types = tuple(map(resolve, alternatives))
        if all(each is first for each in types):
            return first
        if isinstance(first, Applied):
            alike = [each.arguments for each in types if isinstance(each, Applied) and each.head == first.head]
            if len(alike) == len(types) and len(set(map(len, alike))) == 1:
                return Applied(first.head, tuple(map(common, *alike)))
        return variables.setdefault(types, context.fresh())

    signature = list(map(common, *([parameter.type for parameter in each.parameters] for each in instances)))
    if prefers_first:
        in_vectors = generics_of([each for each in signature if arguments_of(each, "memory")], -1)
        for types, variable in variables.items():
            scalars = [each for each in types if isinstance(each, Scalar)]
            if len(scalars) == len(types) and variable not in in_vectors:
                variable.choices = Listed(dict.fromkeys(scalars))
    return signature


def _holds_literals(kernel: _Entry, arguments: Sequence[typed.Expr]) -> bool:
    return all(
        argument.is_in_range_of(type_)
        for argument, parameter in zip(arguments, kernel.parameters, strict=True)
        if isinstance(argument, typed.Constant) and isinstance(type_ := resolve(parameter.type), Scalar)
        if type_ is not Scalar.BOOL
    )


def _may_take(context: Context, kernel: _Entry, arguments: Sequence[typed.Expr]) -> bool:
    """Tries a copy of the arguments' types, so that nothing is decided."""
    variables = generics_of([argument.type for argument in arguments], -1)
    copies = {each: context.fresh(each.choices, excluded=each.excluded) for each in variables}
    pairs = zip(arguments, kernel.parameters, strict=True)
    return all(context.fits(substitute(argument.type, copies), parameter.type) for argument, parameter in pairs)
