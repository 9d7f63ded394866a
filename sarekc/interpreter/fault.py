"""Defines the exception that the interpreter raises for undefined behaviour."""

from dataclasses import replace
from typing import TYPE_CHECKING

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.render import render

if TYPE_CHECKING:
    from sarekc.ir.nodes import Launch


class Fault(Exception):
    """A run-time error in a Sarek program. The vectors keep the contents that they had when the run stopped.

    It gains notes on its way out: the calls in the kernel, then the launch, the rounds and the pipeline. If it is
    between two accesses, its first note is the earlier one, and `parties` names the later one and the earlier one.
    """

    member: "Launch | None" = None
    """In a fused kernel, the launch as it was written. It is kept only until that launch is noted."""

    def __init__(self, diagnostic: Diagnostic, parties: tuple[str, str] | None = None) -> None:
        super().__init__(diagnostic)
        self.parties = parties

    @property
    def diagnostic(self) -> Diagnostic:
        diagnostic: Diagnostic = self.args[0]
        return diagnostic

    @diagnostic.setter
    def diagnostic(self, diagnostic: Diagnostic) -> None:
        self.args = (diagnostic,)

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.diagnostic.notes

    @notes.setter
    def notes(self, notes: tuple[Note, ...]) -> None:
        self.diagnostic = replace(self.diagnostic, notes=notes)

    def __str__(self) -> str:
        return render(self.diagnostic)
