"""Defines diagnostics, and the exception that carries them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen


@frozen
class Note:
    """A secondary source location that helps to explain a diagnostic."""

    message: str
    span: Span


@frozen
class Fix:
    """An edit that an editor may offer: the text of `span` becomes `replacement`."""

    span: Span
    replacement: str


@frozen
class Suggestion:
    """A hint, with the edit that follows it."""

    text: str
    fix: Fix


Hint = str | Suggestion | None


@frozen
class Diagnostic:
    """An error, warning or note at a source location.

    `code` is a short, stable name such as `type-mismatch`, and docs/errors.md explains each code. `fix` is the edit
    that the hint asks for, if it asks for exactly one.
    """

    code: str
    message: str
    span: Span
    hint: str | None = None
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning", "note"] = "error"
    fix: Fix | None = None

    def hinting(self, hint: Hint) -> "Diagnostic":
        """Returns a copy with this hint, and with its fix if it has one."""
        if isinstance(hint, Suggestion):
            return replace(self, hint=hint.text, fix=hint.fix)
        return replace(self, hint=hint, fix=None)


class CompileError(Exception):
    """The program is invalid. `diagnostics` holds every error that was found, and any warnings."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        from sarekc.diagnostics.render import render

        return "\n".join(render(diagnostic) for diagnostic in self.diagnostics)


def error(code: str, message: str, span: Span, hint: str | None = None, notes: Iterable[Note] = ()) -> CompileError:
    """Creates a `CompileError` with a single diagnostic, for the caller to raise."""
    return CompileError([Diagnostic(code, message, span, hint, tuple(notes))])
