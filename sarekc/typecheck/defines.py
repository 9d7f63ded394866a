"""Reads the `-D name=value` options. An error in one is a usage error, and not an error in the program."""

from collections.abc import Collection

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.syntax import ast
from sarekc.syntax.decode import source_from_text
from sarekc.syntax.parser import parse_expression


class BadDefine(ValueError):
    """A `-D` option that names no constant of the file, or has an unsuitable value. The message is one line."""


def parse_define(name: str, text: str, constants: Collection[str], file_name: str) -> ast.Expression:
    if name not in constants:
        nearest = did_you_mean(name, constants)
        hint = f"; did you mean `{nearest}`?" if nearest else ""
        raise BadDefine(f"-D {name}: {file_name} has no top-level constant `{name}`{hint}")
    try:
        return parse_expression(source_from_text(f"<-D {name}>", text))
    except CompileError as failure:
        raise bad_value(name, text, failure.diagnostics[0]) from None


def bad_value(name: str, text: str, cause: Diagnostic) -> BadDefine:
    # A hint that comes with notes is about a place in the file, and not about this value.
    advice = f"; {cause.hint}" if cause.hint and not cause.notes else ""
    return BadDefine(f"-D {name}={text}: {cause.message}{advice}")
