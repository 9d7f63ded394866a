"""The exception for a program that does something that the language gives no meaning."""

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.render import render


class Fault(Exception):
    """The run has stopped, and its vectors are left as they were at that moment."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return render(self.diagnostic)
