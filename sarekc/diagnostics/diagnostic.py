"""What the compiler has to say about a program, and the exception that carries it."""

from collections.abc import Iterable
from typing import Literal

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen


@frozen
class Note:
    """A second place that explains a diagnostic."""

    message: str
    span: Span


@frozen
class Diagnostic:
    """`code` is a short, stable name such as `type-mismatch`; docs/errors.md explains each."""

    code: str
    message: str
    span: Span
    hint: str | None = None
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning", "note"] = "error"


class CompileError(Exception):
    """The program is wrong. `diagnostics` holds every error found, and any warnings."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        from sarekc.diagnostics.render import render

        return "\n".join(render(diagnostic) for diagnostic in self.diagnostics)


def error(code: str, message: str, span: Span, hint: str | None = None, notes: Iterable[Note] = ()) -> CompileError:
    """One error, ready to raise."""
    return CompileError([Diagnostic(code, message, span, hint, tuple(notes))])
