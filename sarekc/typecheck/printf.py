"""Checks a call of `Printf.printf` against its format."""

import re

from sarekc.diagnostics.span import Span
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.describe import counted
from sarekc.typecheck.unify import UNIT

_CONVERSION = r"(?s)%([-+ #0]*)([0-9]{0,3})(\.[0-9]{0,3})?([lL]?)(.?)"
_INTEGERS = {"": INTEGERS, "l": (Scalar.INT32, Scalar.UINT32), "L": (Scalar.INT64, Scalar.UINT64)}
_KNOWN = "the conversions are %d %i %u %x %X %o (also after `l` or `L`), %f %e %g, %b, %s and %%"


def infer_printf(context: Context, arguments: tuple[ast.Expression, ...], span: Span) -> typed.Expr:
    format_, *rest = arguments
    text = _string(context, format_, "the format must be a string literal")
    if text is None:
        return poisoned(span)
    conversions = list(re.finditer(_CONVERSION, text))
    for conversion in conversions:
        if not _is_known(conversion):
            context.error("bad-format", f"unknown conversion `{conversion[0]}`", format_.span, _KNOWN)
            return poisoned(span)
    needed = sum(conversion[5] not in "%!" for conversion in conversions)
    if needed != len(rest):
        message = f"this format takes {counted(needed, 'argument')}, but is given {len(rest) or 'none'}"
        context.error("wrong-arguments", message, format_.span)
        context.observer.on_unchecked(context, rest)
        return poisoned(span)
    texts, formats, values = [""], [], []
    position, pending = 0, iter(rest)
    for conversion in conversions:
        flags, width, precision, length, letter = conversion.groups("")
        texts[-1] += text[position : conversion.start()]
        position = conversion.end()
        if letter in "%!":
            texts[-1] += letter.strip("!")
        elif letter == "s":
            literal = _string(context, next(pending), "`%s` takes a string literal") or ""
            texts[-1] += (literal.ljust if "-" in flags else literal.rjust)(int(width or 0))
        else:
            choices = FLOATS if letter in "feEgG" else _INTEGERS[length]
            values.append(context.check(next(pending), Scalar.BOOL if letter in "bB" else context.fresh(choices)))
            formats.append(f"%{flags}{width}{precision}{'d' if letter in 'ibB' else letter}")
            texts.append("")
    texts[-1] += text[position:]
    return typed.Printf(tuple(texts), tuple(formats), tuple(values), UNIT, span)


def _is_known(conversion: re.Match[str]) -> bool:
    letter = conversion[5]
    if letter in "%!":
        return conversion[0] in ("%%", "%!")
    return letter in ("diuxXo" if conversion[4] else "diuxXofeEgGbBs")


def _string(context: Context, written: ast.Expression, message: str) -> str | None:
    if isinstance(written, ast.Literal) and written.kind == "string":
        return str(written.value)
    context.error("bad-format", message, written.span)
    return None
