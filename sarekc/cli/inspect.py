"""`sarekc inspect`."""

import json

import click

from sarekc.cli.console import say_bytes, say_lines
from sarekc.cli.program import FILE, analyse_file, prefix_option, program_options
from sarekc.cli.reporter import Reporter
from sarekc.cli.views.manifest import manifest_lines
from sarekc.driver import Options
from sarekc.outputs.artifacts import Compilation
from sarekc.stack import on_deep_stack


@click.command()
@click.argument("file", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the manifest.")
@prefix_option
@program_options
def inspect(file: str, as_json: bool, options: Options, reporter: Reporter) -> None:
    """Show what the compiler knows about a program.

    For each kernel: its parameters and how they are accessed, its shared memory, what it needs of each target, and
    whether it can be fused. For each pipeline: its launches, and why neighbours did or did not merge.

    \b
    Examples:
      sarekc inspect layer.sarek
      sarekc inspect layer.sarek --json
    """
    compilation = Compilation(analyse_file(file, options, reporter), ())
    reporter.stop_on_errors()
    manifest = compilation.manifest_text()
    if as_json:
        say_bytes(manifest.encode())
    else:
        say_lines(on_deep_stack(lambda: manifest_lines(json.loads(manifest)))())
