"""Implements `sarekc check`."""

from collections.abc import Sequence

import click

from sarekc.cli.inputs import files_argument, read_file
from sarekc.cli.program import analyse_file, program_options, reported, target_options
from sarekc.cli.reporter import Reporter
from sarekc.driver import Analysed, Options, analyse_checked
from sarekc.frontend import check_source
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
            analysed = _analyse_with_lint(file, options, reporter) if lints else analyse_file(file, options, reporter)
            Compilation(analysed, options.targets)


def _analyse_with_lint(file: str, options: Options, reporter: Reporter) -> Analysed:
    from sarekc.lint import lint
    from sarekc.typecheck.mentions import Mentions

    source, mentions = read_file(file), Mentions()
    checked = check_source(source, options, mentions)
    # These come first, since misleading indentation is often the cause of a type error.
    reporter.report(lint(source, checked, mentions))
    return reported(analyse_checked(source, checked, options), reporter)
