"""Checks a pipeline's launch of a kernel, and chooses the instance of a generic one."""

from collections.abc import Sequence

from sarekc.diagnostics.diagnostic import Note
from sarekc.syntax import ast
from sarekc.typecheck import names, typed
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.describe import counted
from sarekc.typecheck.mismatch import no_instance
from sarekc.typecheck.scope import LaunchableKernel
from sarekc.typecheck.types import Type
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
    arguments = tuple(
        context.check(value, _shared_type(context, found.instances, position)) for position, value in enumerate(written)
    )
    fitting = tuple(each for each in found.instances if _may_take(context, each, arguments))
    if not fitting:
        if not any(is_poison(argument.type) for argument in arguments):
            context.report(no_instance(found.instances, [argument.type for argument in arguments], call.span))
        return poisoned(call.span)
    for position, value in enumerate(arguments):
        context.fits(value.type, _shared_type(context, fitting, position))
    return typed.Launch(fitting, arguments, UNIT, call.span)


def _shared_type(context: Context, instances: Sequence[typed.Kernel], position: int) -> Type:
    """The type of a parameter if it is the same in all these instances, and otherwise a new variable."""
    first, *others = (each.parameters[position].type for each in instances)
    return first if all(context.fits(other, first) for other in others) else context.fresh()


def _may_take(context: Context, kernel: typed.Kernel, arguments: Sequence[typed.Expr]) -> bool:
    """Tries a copy of the arguments' types, so that nothing is decided."""
    variables = generics_of([argument.type for argument in arguments], -1)
    copies = {each: context.fresh(each.choices, is_data=each.is_data) for each in variables}
    pairs = zip(arguments, kernel.parameters, strict=True)
    return all(context.fits(substitute(argument.type, copies), parameter.type) for argument, parameter in pairs)
