"""Checks a pipeline's launch of a kernel, and chooses the instance of a generic one."""

from collections.abc import Sequence

from sarekc.diagnostics.diagnostic import Note
from sarekc.syntax import ast
from sarekc.typecheck import names, typed
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.describe import counted
from sarekc.typecheck.mismatch import no_instance
from sarekc.typecheck.scope import LaunchableKernel
from sarekc.typecheck.types import Applied, Type, resolve
from sarekc.typecheck.unify import POISON, UNIT, generics_of, is_poison, substitute


def check_launch(context: Context, name: ast.Name, call: ast.Apply) -> typed.Expr | None:
    """Returns None if the name is not that of a kernel."""
    found = names.find(context, "kernel", name)
    if isinstance(found, ast.Skipped):
        for argument in call.arguments:
            context.check(argument, POISON)
        return poisoned(call.span)
    if not isinstance(found, LaunchableKernel):
        return None
    for diagnostic in found.errors:
        context.report(diagnostic)
    first, written = found.instances[0], call.arguments
    if not first.parameters and len(written) == 1:
        context.check(written[0], UNIT)
        written = ()
    if len(written) != len(first.parameters):
        message = f"the kernel `{name}` takes {counted(len(first.parameters), 'argument')}, not {len(written)}"
        context.error("wrong-arguments", message, call.span, None, Note("it is defined here", first.span))
        return poisoned(call.span)
    arguments = tuple(map(context.check, written, _common_signature(context, found.instances)))
    fitting = tuple(each for each in found.instances if _may_take(context, each, arguments))
    if not fitting:
        if not any(is_poison(argument.type) for argument in arguments):
            context.report(no_instance(found.instances, [argument.type for argument in arguments], call.span))
        return poisoned(call.span)
    for value, parameter in zip(arguments, _common_signature(context, fitting), strict=True):
        context.fits(value.type, parameter)
    return typed.Launch(fitting, arguments, UNIT, call.span)


def _common_signature(context: Context, instances: Sequence[typed.Kernel]) -> list[Type]:
    """The parameters' types, with a variable wherever the instances differ.

    Places that differ in the same way share a variable, so that a vector can decide the type of a literal.
    """
    variables: dict[tuple[Type, ...], Type] = {}

    def common(*alternatives: Type) -> Type:
        first, *_ = types = tuple(map(resolve, alternatives))
        if all(each is first for each in types):
            return first
        if isinstance(first, Applied):
            alike = [each.arguments for each in types if isinstance(each, Applied) and each.head == first.head]
            if len(alike) == len(types) and len(set(map(len, alike))) == 1:
                return Applied(first.head, tuple(map(common, *alike)))
        return variables.setdefault(types, context.fresh())

    return list(map(common, *([parameter.type for parameter in each.parameters] for each in instances)))


def _may_take(context: Context, kernel: typed.Kernel, arguments: Sequence[typed.Expr]) -> bool:
    """Tries a copy of the arguments' types, so that nothing is decided."""
    variables = generics_of([argument.type for argument in arguments], -1)
    copies = {each: context.fresh(each.choices, is_data=each.is_data) for each in variables}
    pairs = zip(arguments, kernel.parameters, strict=True)
    return all(context.fits(substitute(argument.type, copies), parameter.type) for argument, parameter in pairs)
