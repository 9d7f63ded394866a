"""Implements `sarekc inspect`. NumPy is needed only for a run."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sarekc.cli.build import for_architecture
from sarekc.cli.console import say_bytes, say_lines
from sarekc.cli.launching import Request, request_options, trap_nan_option
from sarekc.cli.program import PATH, analyse_file, prefix_option, target_option, with_warp_size
from sarekc.cli.reporter import Reporter
from sarekc.cli.views.costs import profile_lines
from sarekc.cli.views.manifest import manifest_lines
from sarekc.driver import Analysed, OptionError, manifest
from sarekc.files import check_writable, write_files
from sarekc.interpreter.settings import Settings
from sarekc.outputs import places
from sarekc.outputs.artifacts import Compilation

if TYPE_CHECKING:
    from sarekc.inspector.profile import Run


@click.command()
@target_option
@click.option("--json", "as_json", is_flag=True, help="Print the manifest.")
@click.option("--html", type=PATH, metavar="OUT", help="Write the Inspector page; - is standard output.")
@click.option("--watch", is_flag=True, help="Keep the open page current as files are saved, until Ctrl-C.")
@click.option("-O", "--optimise", is_flag=True, help="Also show the fast entries, or why a kernel has none.")
@click.option("--arch", metavar="NAME", help="The GPU's architecture, as for build.")
@prefix_option
@trap_nan_option
@request_options
def inspect(
    as_json: bool,
    html: Path | None,
    watch: bool,
    arch: str | None,
    trap_nan: bool,
    request: Request,
    reporter: Reporter,
) -> None:
    """Show what the compiler knows about a program.

    For each kernel: its parameters and how they are accessed, its preconditions, its shared memory, what it needs of
    each target, and whether it can be fused. For each pipeline: its launches, and why neighbours did or did not merge.
    The Inspector page also has the source beside the code that it became. cpu, hip and wgsl are shown only if
    --target names them. Given values as for `sarekc run`, it also runs the interpreter, and shows what each line costs.

    \b
    Examples:
      sarekc inspect layer.sarek
      sarekc inspect layer.sarek -O
      sarekc inspect layer.sarek --target wgsl
      sarekc inspect layer.sarek --json
      sarekc inspect layer.sarek --html layer.html
      sarekc inspect add.sarek a=iota:4096 b=iota:4096 c=zeros:4096 --html add.html --watch
    """
    request = replace(request, settings=replace(request.settings, trap_nan=trap_nan))
    _check_call(request, as_json, html, watch)
    request = replace(request, options=for_architecture(request.options, arch))
    if html and watch:
        from sarekc.cli.watching import Watcher

        Watcher(request, reporter, html).run()
    analysed = request.analyse(reporter) if request.words else analyse_file(request.file, request.options, reporter)
    reporter.stop_on_errors()
    if html:
        _write_page(request, analysed, html, reporter)
    elif as_json:
        say_bytes(Compilation(analysed, ()).manifest_text().encode())
    else:
        say_lines(manifest_lines(manifest(analysed)))
        if (run := _run(request, analysed, reporter)) and not run.fault:
            say_lines(["", *profile_lines(run.profiles)])


def _check_call(request: Request, as_json: bool, html: Path | None, watch: bool) -> None:
    if as_json and html:
        raise OptionError("give either --json or --html, not both")
    if as_json and request.words:
        raise OptionError("--json prints the manifest, which has no profile; leave out the values, or --json")
    if watch and not html:
        raise OptionError("--watch keeps a page current, so it needs --html OUT")
    if not request.words:
        with_warp_size(request.options, request.warp_size)
        if request.grid or request.seed or request.settings != Settings(warp_size=request.settings.warp_size):
            raise OptionError("the options of a run need its values too, as in NAME=VALUE")


def _run(request: Request, analysed: Analysed, reporter: Reporter) -> Run | None:
    if not request.words:
        return None
    from sarekc.cli.profiling import profiled_run

    run = profiled_run(request, analysed)
    reporter.report([run.fault] if run.fault else [])
    return run


def _write_page(request: Request, analysed: Analysed, path: Path, reporter: Reporter) -> None:
    from sarekc.inspector.page import contents, page

    places.check_apart([path], [*places.inputs_of(analysed), *request.array_files])
    if path == places.STANDARD_OUTPUT:
        say_bytes(page(contents(analysed, _run(request, analysed, reporter))))
    else:
        check_writable(path)
        write_files({path: page(contents(analysed, _run(request, analysed, reporter)))})
