"""Reads the values of number and string literals."""

import re
import typing

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_LITERAL_LENGTH
from sarekc.diagnostics.span import Span
from sarekc.syntax import ast

if typing.TYPE_CHECKING:
    from fractions import Fraction

_INTEGER = r"(\d+|0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+)([lLuU]?)"
_FLOAT = r"(\d+(?:\.\d*)?(?:[eE][+-]?\d+)?|0[xX][\da-fA-F]+(?:\.[\da-fA-F]*)?(?:[pP][+-]?\d+)?)(G?)"
_ESCAPE = r"(?s)\\(\n[ \t]*|\d{3}|x[\da-fA-F]{2}|o[0-3][0-7]{2}|u\{[\da-fA-F]{1,6}\}|.)"
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", " ": " ", "\\": "\\", '"': '"', "'": "'"}

# Past this exponent every literal of legal length is zero or infinite in every float type.
_EXPONENT_CEILING = 10 * MAX_LITERAL_LENGTH


def number(span: Span) -> ast.Literal:
    """The unsigned number that is written at `span`."""
    if span.end - span.start > MAX_LITERAL_LENGTH:
        raise error("limit", f"this number is longer than the limit of {MAX_LITERAL_LENGTH:,} characters", span)
    text = span.text.replace("_", "")
    if text.isdecimal():
        return ast.Literal("int", int(text), span)
    if found := re.fullmatch(_INTEGER, text):
        digits, suffix = found.groups()
        return ast.Literal("int", int(digits, 10 if digits.isdecimal() else 0), span, suffix, digits.isdecimal())
    found = re.fullmatch(_FLOAT, text)
    if found and not re.fullmatch(_INTEGER, found[1]):
        return ast.Literal("float", found[1], span, found[2], "x" not in text.lower())
    raise error("syntax", f"`{span.text}` is not a number that Sarek knows", span, _number_hint(text))


def _number_hint(text: str) -> str:
    if found := re.fullmatch(r"(\d+)(\.\d*)?([eE][+-]?\d+)?[fF]", text):
        return f"a float32 needs no suffix: write `{found[1]}{found[2] or ('' if found[3] else '.0')}{found[3] or ''}`"
    if found := re.fullmatch(r"(\d+)G", text):
        return f"a float needs a point: write `{found[1]}.0G`"
    return "the suffixes are `7l` (int32), `7L` (int64), `7u` (uint32), `7U` (uint64) and `0.5G` (float64)"


def negated(literal: ast.Literal, span: Span) -> ast.Literal:
    value = literal.value
    if isinstance(value, str):
        value = value[1:] if value.startswith("-") else f"-{value}"
    else:
        assert value is not None
        value = -value
    return ast.Literal(literal.kind, value, span, literal.suffix, literal.is_decimal)


def exact_value(text: str) -> "Fraction":
    """A float literal's value before any rounding. A zero loses its sign, which is the text's first character."""
    from fractions import Fraction

    is_hexadecimal = "x" in text.lower()
    mantissa, _, exponent = text.lower().partition("p" if is_hexadecimal else "e")
    whole, _, fraction = mantissa.partition(".")
    power = max(-_EXPONENT_CEILING, min(_EXPONENT_CEILING, int(exponent or "0")))
    if is_hexadecimal:
        return int(whole + fraction, 16) * Fraction(2) ** (power - 4 * len(fraction))
    return int(whole + fraction) * Fraction(10) ** (power - len(fraction))


def string(span: Span) -> ast.Literal:
    """The string, `"..."` or `{id|...|id}`, that is written at `span`. A numeric escape is one byte of its UTF-8."""
    text = span.text
    if text.startswith("{"):
        margin = text.index("|") + 1
        return ast.Literal("string", text[margin:-margin], span)
    content = bytearray()
    position = 1
    for escape in re.finditer(_ESCAPE, text, re.ASCII):
        content += text[position : escape.start()].encode(errors="replace")
        content += _unescape(escape[1], Span(span.source, span.start + escape.start(), span.start + escape.end()))
        position = escape.end()
    content += text[position:-1].encode(errors="replace")
    return ast.Literal("string", content.decode(errors="replace"), span)


def _unescape(escape: str, span: Span) -> bytes:
    if escape.startswith("\n"):
        return b""
    if len(escape) == 1:
        return _SIMPLE_ESCAPES.get(escape, f"\\{escape}").encode(errors="replace")
    try:
        if escape.startswith("u"):
            return chr(int(escape[2:-1], 16)).encode()
        return bytes([int(escape) if escape.isdecimal() else int(f"0{escape}", 0)])
    except ValueError:
        raise error("syntax", f"the escape `\\{escape}` is out of range", span) from None
