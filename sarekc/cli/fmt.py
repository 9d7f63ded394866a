"""Implements `sarekc fmt`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from sarekc.cli.console import say_bytes, say_diff
from sarekc.cli.failures import Status, report_message
from sarekc.cli.inputs import files_argument, read_input
from sarekc.cli.reporter import Reporter, diagnostics_option, reporting
from sarekc.files import FileError, write_files
from sarekc.formatting.saved import format_bytes
from sarekc.outputs.stale import unified_diff


class _Result(NamedTuple):
    file: str
    name: str
    before: bytes
    after: bytes


@click.command()
@files_argument
@click.option("--check", "only_check", is_flag=True, help="Write nothing; print a diff and fail if there is one.")
@diagnostics_option
def fmt(files: Sequence[str], only_check: bool, diagnostics: str) -> None:
    """Format Sarek files in place.

    A file with syntax errors is left as it is. FILE may be - to format standard input to standard output.

    \b
    Examples:
      sarekc fmt kernels/*.sarek
      sarekc fmt --check kernels/*.sarek
    """
    with reporting(diagnostics) as reporter:
        results = list(_format_all(files, reporter))
        if only_check:
            _check(results, reporter)
        else:
            _write(results)


def _format_all(files: Sequence[str], reporter: Reporter) -> Iterator[_Result]:
    for file in dict.fromkeys(files):
        name, data = read_input(file)
        with reporter.carrying_on():
            yield _Result(file, name, data, format_bytes(name, data))


def _check(results: Sequence[_Result], reporter: Reporter) -> None:
    changed = [result for result in results if result.after != result.before]
    for result in changed:
        say_diff(unified_diff(result.name, result.before, result.after))
    for result in changed:
        message = f"{result.name} is not formatted; run again without --check"
        report_message("error", "unformatted", message, as_json=reporter.as_json)
    if changed:
        raise click.exceptions.Exit(Status.WRONG_PROGRAM)


def _write(results: Sequence[_Result]) -> None:
    changed = {Path(each.file): each.after for each in results if each.file != "-" and each.after != each.before}
    for path in changed:
        if not path.is_file():
            raise FileError(f"cannot format {path} in place: it is not a regular file; give - to filter standard input")
    write_files(changed)
    for result in results:
        if result.file == "-":
            say_bytes(result.after)
