"""Implements `sarekc check`."""

from collections.abc import Sequence

import click

from sarekc.cli.program import analyse_file, files_argument, program_options, target_options
from sarekc.cli.reporter import Reporter
from sarekc.driver import Options
from sarekc.outputs.artifacts import Compilation


@click.command()
@files_argument
@target_options
@program_options
def check(files: Sequence[str], options: Options, reporter: Reporter) -> None:
    """Report errors and warnings, and write nothing.

    With --target, also report what those targets would refuse. FILE may be - for standard input.

    \b
    Examples:
      sarekc check kernels/*.sarek
      sarekc check add.sarek --target all --werror --diagnostics json
    """
    for file in dict.fromkeys(files):
        with reporter.carrying_on():
            Compilation(analyse_file(file, options, reporter), options.targets)
