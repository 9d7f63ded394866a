"""Refuses a bare `cast` whose context does not decide its type. Any other undecided number takes a default type."""

from sarekc.syntax import ast
from sarekc.typecheck.context import Context
from sarekc.typecheck.types import TypeVar, resolve


def require_cast_contexts(context: Context, failures: int) -> None:
    """Runs when inference has ended for a top-level item. `failures` is the count before that item.

    After another error, the missing context may be only a consequence.
    """
    casts, context.casts = context.casts, []
    if context.failures > failures:
        return
    undecided: dict[TypeVar, ast.Name] = {}
    for result, name in casts:
        if isinstance(variable := resolve(result), TypeVar) and variable not in context.session.cast_generics:
            undecided.setdefault(variable, name)
    for name in undecided.values():
        subject, hint = "`cast`", "name the type, as in `Float32.cast`; a literal such as `1.0` does not decide it"
        if name.name != "cast":
            subject, hint = f"a `cast` in `{name}`", "annotate the result, as in `(e : float32)`"
        context.error("ambiguous-cast", f"nothing decides which type {subject} gives", name.span, hint)
