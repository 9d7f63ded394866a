"""Implements `sarekc inspect`."""

from pathlib import Path

import click

from sarekc.cli.build import for_architecture
from sarekc.cli.console import say_bytes, say_lines
from sarekc.cli.inputs import FILE
from sarekc.cli.program import PATH, analyse_file, prefix_option, program_options, target_options
from sarekc.cli.reporter import Reporter
from sarekc.cli.views.manifest import manifest_lines
from sarekc.driver import Analysed, OptionError, Options, manifest
from sarekc.files import write_files
from sarekc.outputs import places
from sarekc.outputs.artifacts import Compilation


@click.command()
@click.argument("file", type=FILE)
@target_options
@click.option("--json", "as_json", is_flag=True, help="Print the manifest.")
@click.option("--html", type=PATH, metavar="OUT", help="Write the Inspector page; - is standard output.")
@click.option("-O", "--optimise", is_flag=True, help="Also show the fast entries, or why a kernel has none.")
@click.option("--arch", metavar="NAME", help="The GPU's architecture, as for build.")
@prefix_option
@program_options
def inspect(
    file: str, as_json: bool, html: Path | None, arch: str | None, options: Options, reporter: Reporter
) -> None:
    """Show what the compiler knows about a program.

    For each kernel: its parameters and how they are accessed, its preconditions, its shared memory, what it needs of
    each target, and whether it can be fused. For each pipeline: its launches, and why neighbours did or did not merge.
    The Inspector page also has the source beside the code that it became. cpu, hip and wgsl are shown only if
    --target names them.

    \b
    Examples:
      sarekc inspect layer.sarek
      sarekc inspect layer.sarek -O
      sarekc inspect layer.sarek --target wgsl
      sarekc inspect layer.sarek --json
      sarekc inspect layer.sarek --html layer.html
    """
    if as_json and html:
        raise OptionError("give either --json or --html, not both")
    analysed = analyse_file(file, for_architecture(options, arch), reporter)
    reporter.stop_on_errors()
    if html:
        _write_page(analysed, html)
    elif as_json:
        say_bytes(Compilation(analysed, ()).manifest_text().encode())
    else:
        say_lines(manifest_lines(manifest(analysed)))


def _write_page(analysed: Analysed, path: Path) -> None:
    from sarekc.inspector.page import page

    places.check_apart([path], places.inputs_of(analysed))
    content = page(analysed).encode()
    if path == places.STANDARD_OUTPUT:
        say_bytes(content)
    else:
        write_files({path: content})
