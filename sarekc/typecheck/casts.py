"""Deals with the numbers whose type inference leaves open.

The sum of a `Tile.mad` follows its factors, a bare `cast` is refused, and any other takes a default type.
"""

from sarekc.ir.types import MAD_SUMS, NUMBERS, Scalar
from sarekc.syntax import ast
from sarekc.typecheck.context import Context
from sarekc.typecheck.types import TypeVar, resolve


def settle_open_numbers(context: Context, faults: int) -> None:
    """Runs when inference has ended for a top-level item. `faults` is the count before that item.

    After another error, or a use of something broken, the missing context may be only a consequence.
    """
    _decide_sums(context)
    casts, context.casts = context.casts, []
    if context.failures + context.broken_uses > faults:
        return
    undecided: dict[TypeVar, ast.Name] = {}
    for result, name in casts:
        if isinstance(variable := resolve(result), TypeVar) and variable not in context.session.cast_generics:
            undecided.setdefault(variable, name)
    for variable, name in undecided.items():
        type_, literal = ("float32", "1.0") if Scalar.FLOAT32 in (variable.choices or NUMBERS) else ("int32", "1")
        subject = "`cast`"
        hint = f"name the type, as in `{type_.capitalize()}.cast`; a literal such as `{literal}` does not decide it"
        if name.name != "cast":
            subject, hint = f"a `cast` in `{name}`", f"annotate the result, as in `(e : {type_})`"
        context.error("ambiguous-cast", f"nothing decides which type {subject} gives", name.span, hint)


def _decide_sums(context: Context) -> None:
    """One product's sum may be the factor of another, so this goes round until no more factors are known."""
    pending, context.products = context.products, []
    while known := [(element, total) for factor, total in pending if isinstance(element := resolve(factor), Scalar)]:
        pending = [(factor, total) for factor, total in pending if not isinstance(resolve(factor), Scalar)]
        for element, total in known:
            if element in MAD_SUMS and resolve(total) not in context.session.factors:
                context.fits(total, MAD_SUMS[element])
