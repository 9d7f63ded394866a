"""Prints diagnostics, and records whether any was an error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import click

from sarekc.cli.console import has_colour, say
from sarekc.cli.failures import Status, report_failure, report_message
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.render import render, to_json

diagnostics_option = click.option(
    "--diagnostics",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Errors and warnings as text, or as one JSON object a line.",
)


class Reporter:
    """The diagnostic printer for one command. A diagnostic that several files or targets report is printed once."""

    def __init__(self, *, as_json: bool, werror: bool) -> None:
        self.as_json = as_json
        self._werror = werror
        self._said: dict[str, Diagnostic] = {}
        self._has_errors = False

    @property
    def reported(self) -> list[Diagnostic]:
        return list(self._said.values())

    def renewed(self) -> "Reporter":
        """Returns a reporter like this one, which has reported nothing yet."""
        return Reporter(as_json=self.as_json, werror=self._werror)

    def report(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            if self._werror and diagnostic.severity == "warning":
                diagnostic = replace(diagnostic, severity="error")
            self._has_errors |= diagnostic.severity == "error"
            if (text := self._text(diagnostic)) not in self._said:
                self._said[text] = diagnostic
                say(text, to_error=True)

    def report_compiler_warnings(self, text: str) -> None:
        self._has_errors |= self._werror
        report_message("error" if self._werror else "warning", "toolchain", text, as_json=self.as_json)

    @contextmanager
    def carrying_on(self) -> Iterator[None]:
        """Reports a `CompileError` that is raised in the `with` block, and continues after the block."""
        try:
            yield
        except CompileError as failure:
            self.report(failure.diagnostics)

    def stop_on_errors(self) -> None:
        if self._has_errors:
            raise click.exceptions.Exit(Status.WRONG_PROGRAM)

    def _text(self, diagnostic: Diagnostic) -> str:
        if not self.as_json:
            return render(diagnostic, has_colour(sys.stderr))
        import json

        return json.dumps(to_json(diagnostic))


@contextmanager
def reporting(diagnostics: str, *, werror: bool = False) -> Iterator[Reporter]:
    """Runs a command's body. Any failure is reported in the format of `--diagnostics`, and gives an exit status."""
    reporter = Reporter(as_json=diagnostics == "json", werror=werror)
    try:
        yield reporter
    except click.exceptions.Exit:
        raise
    except Exception as problem:
        raise click.exceptions.Exit(report_failure(problem, as_json=reporter.as_json)) from None
    reporter.stop_on_errors()
