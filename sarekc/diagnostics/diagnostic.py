"""Defines diagnostics, and the exception that carries them."""

from collections.abc import Iterable
from typing import Literal

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen


@frozen
class Note:
    """A secondary source location that helps to explain a diagnostic."""

    message: str
    span: Span


@frozen
class Diagnostic:
    """An error, warning or note at a source location.

    `code` is a short, stable name such as `type-mismatch`, and docs/errors.md explains each code.
    """

    code: str
    message: str
    span: Span
    hint: str | None = None
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning", "note"] = "error"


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
