"""Defines the exception that the interpreter raises for undefined behaviour."""

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.render import render


class Fault(Exception):
    """A run-time error in a Sarek program. The vectors keep the contents that they had when the run stopped."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return render(self.diagnostic)
