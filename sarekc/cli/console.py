"""Writes to the terminal, in colour where that is supported."""

import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TextIO

import click

from sarekc.files import FileError, accessing

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def has_colour(stream: TextIO | None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or is_terminal(stream)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def say(text: str = "", *, to_error: bool = False, end: str = "\n") -> None:
    """Prints text, and removes its styles if the stream does not support colour."""
    with accessing("write to", "standard error" if to_error else "standard output"):
        click.echo(text + end, nl=False, err=to_error, color=has_colour(sys.stderr if to_error else sys.stdout))


def say_lines(lines: Iterable[str], *, to_error: bool = False) -> None:
    say("".join(f"{line}\n" for line in lines), to_error=to_error, end="")


def say_bytes(data: bytes) -> None:
    """Writes raw bytes to standard output, for output that must not depend on the locale."""
    if sys.stdout is None:
        raise FileError("cannot write to standard output: it is closed")
    with accessing("write to", "standard output"):
        rest = memoryview(data)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()


def say_diff(lines: Iterable[str]) -> None:
    """A pipe gets the files' own bytes, so that the diff applies. A terminal gets nothing that could control it."""
    from sarekc.diagnostics.render import harmless

    for line in lines:
        if is_terminal(sys.stdout):
            line = harmless(line.removesuffix("\r").expandtabs())
        if has_colour(sys.stdout) and line[:1] in _DIFF_COLOURS:
            line = click.style(line, fg=_DIFF_COLOURS[line[0]])
        say_bytes(line.encode(errors="surrogateescape") + b"\n")


def bold(text: str) -> str:
    return click.style(text, bold=True)


def faint(text: str) -> str:
    return click.style(text, dim=True)


def good(text: str) -> str:
    return click.style(text, fg="green")


def doubtful(text: str) -> str:
    return click.style(text, fg="yellow")


def bad(text: str) -> str:
    return click.style(text, fg="red", bold=True)


def table(rows: Sequence[Sequence[str]], *, indent: int = 0, right: Collection[int] = ()) -> list[str]:
    """Formats rows as aligned columns.

    `right` lists the right-aligned columns, and a row's last cell does not otherwise widen its column.
    """
    widths: dict[int, int] = {}
    for row in rows:
        for column, cell in enumerate(row):
            if column < len(row) - 1 or column in right:
                widths[column] = max(widths.get(column, 0), len(click.unstyle(cell)))

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths.get(column, 0) - len(click.unstyle(cell)))
        return padding + cell if column in right else cell + padding

    return [(" " * indent + "  ".join(padded(*each) for each in enumerate(row))).rstrip() for row in rows]
