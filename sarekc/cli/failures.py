"""Turns an exception into a short message and an exit status."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import TYPE_CHECKING

import click

from sarekc.cli.console import bad, bold, has_colour, say
from sarekc.files import FileError
from sarekc.stack import has_small_stack

if TYPE_CHECKING:
    from sarekc.diagnostics.diagnostic import Note


class Status(IntEnum):
    DONE = 0
    WRONG_PROGRAM = 1
    WRONG_CALL = 2
    TOOLCHAIN = 3
    BUG = 70


def report_failure(problem: Exception, *, as_json: bool = False) -> Status:
    """Reports an exception that is not a diagnostic, and returns the exit status. A closed pipe gets no message."""
    if isinstance(problem, BrokenPipeError):
        return Status.WRONG_CALL
    status, code, message, hint = explain(problem)
    with suppress(FileError, OSError):
        if isinstance(problem, click.exceptions.NoArgsIsHelpError):
            problem.show()
            return status
        if os.environ.get("SAREKC_TRACEBACK") == "1":
            import traceback

            say("".join(traceback.format_exception(problem)), to_error=True, end="")
        report_message("error", code, message, hint, as_json=as_json, notes=getattr(problem, "notes", ()))
    return status


def report_message(
    severity: str,
    code: str,
    message: str,
    hint: str | None = None,
    *,
    as_json: bool = False,
    notes: "Sequence[Note]" = (),
) -> None:
    """Prints a message that has no source location. In JSON it has the same keys as a diagnostic."""
    from sarekc.diagnostics.render import harmless, note_to_json, render_note

    if as_json:
        import json

        nowhere = dict.fromkeys(("file", "line", "column", "end_line", "end_column"))
        fields: dict[str, object] = {"severity": severity, "code": code, "message": message, "hint": hint}
        say(json.dumps(nowhere | fields | {"notes": [note_to_json(note) for note in notes]}), to_error=True)
        return
    # Only an external compiler's report has several lines. In other messages, a line break comes from a file name.
    lines = message.expandtabs().split("\n") if code == "toolchain" else [message]
    say(f"{bold('sarekc:')} {bad(severity + ':')} " + "\n".join(map(harmless, lines)), to_error=True)
    if hint:
        say(f"  {click.style('hint:', fg='green', bold=True)} {harmless(hint)}", to_error=True)
    for note in notes:
        say(render_note(note, has_colour(sys.stderr)), to_error=True)


def explain(problem: Exception) -> tuple[Status, str, str, str | None]:
    """Returns the exit status, the code, the message and the hint for an exception."""
    if isinstance(problem, click.UsageError):
        command = problem.ctx.command_path if problem.ctx else "sarekc"
        message = problem.format_message()
        return Status.WRONG_CALL, "usage", message[:1].lower() + message[1:], f"see `{command} --help`"
    if isinstance(problem, FileError):
        return Status.WRONG_CALL, "file", str(problem), None
    if isinstance(problem, OSError) and problem.strerror:
        return Status.WRONG_CALL, "file", ": ".join(map(str, filter(None, (problem.filename, problem.strerror)))), None
    if isinstance(problem, MemoryError) or (isinstance(problem, RecursionError) and has_small_stack()):
        return Status.WRONG_CALL, "memory", "there is not enough memory for this", None
    # The failure may be that the compiler's own modules cannot be imported.
    with suppress(Exception):
        from sarekc.driver import OptionError
        from sarekc.runtime.errors import LaunchError, ToolchainError

        if isinstance(problem, (OptionError, LaunchError)):
            return Status.WRONG_CALL, "usage", str(problem), None
        if isinstance(problem, ToolchainError):
            hint = problem.install and f"install it with: {problem.install}"
            return Status.TOOLCHAIN, "toolchain", problem.message, hint
    summary = ": ".join(filter(None, (type(problem).__name__, str(problem).partition("\n")[0][:200])))
    return Status.BUG, "bug", f"a bug in sarekc ({summary}); SAREKC_TRACEBACK=1 shows where, for your report", None
