"""Implements `sarekc check`."""

from collections.abc import Sequence

import click

from sarekc.cli.inputs import files_argument, read_file
from sarekc.cli.program import analyse_source, program_options, target_options
from sarekc.cli.reporter import Reporter
from sarekc.driver import Options
from sarekc.outputs.artifacts import Compilation


@click.command()
@files_argument
@click.option("--lint", "lints", is_flag=True, help="Also warn of what is valid, but probably not what was meant.")
@target_options
@program_options
def check(files: Sequence[str], lints: bool, options: Options, reporter: Reporter) -> None:
    """Report errors and warnings, and write nothing.

    With --target, also report what those targets would refuse. FILE may be - for standard input.

    \b
    Examples:
      sarekc check kernels/*.sarek --lint
      sarekc check add.sarek --target all --werror --diagnostics json
    """
    for file in dict.fromkeys(files):
        with reporter.carrying_on():
            source = read_file(file)
            if lints:
                from sarekc.lint import lint

                # These come first, since misleading indentation is often the cause of a type error.
                reporter.report(lint(source))
            Compilation(analyse_source(source, options, reporter), options.targets)
