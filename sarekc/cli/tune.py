"""Implements `sarekc tune`. NumPy is imported lazily, so that `--help` works without it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sarekc.cli.console import say, say_bytes, say_lines
from sarekc.cli.failures import Status, report_message
from sarekc.cli.launching import Request, comparison_options, complete_device, launch_options
from sarekc.cli.program import PATH
from sarekc.cli.reporter import Reporter
from sarekc.cli.views.ranking import progress_line, ranking_lines, reason_text
from sarekc.driver import Analysed, OptionError
from sarekc.files import check_writable, write_files
from sarekc.frontend import Tunable
from sarekc.outputs.places import STANDARD_OUTPUT, check_apart, inputs_of
from sarekc.runtime.errors import ToolchainError
from sarekc.stack import on_calling_thread
from sarekc.tuner.search import Flaw, Search, Skipped
from sarekc.tuner.space import Candidate, Space
from sarekc.tuning import tuning_text

if TYPE_CHECKING:
    from sarekc.tuner.isolation import IsolatedBench

_DEFAULT_BUDGET = 256
# A larger batch compiles no sooner, and the search learns nothing until a batch has been timed.
_MOST_BUILDS_AT_ONCE = 8
_SHORTEST_RELIABLE_SECONDS = 20e-6


def _check_timeout(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise click.BadParameter(f"a time limit is a number of seconds above 0, not {value}")
    return value


@click.command()
@click.option(
    "-d",
    "--device",
    "device_name",
    required=True,
    metavar="NAME",
    shell_complete=complete_device,
    help="cuda, opencl, vulkan, webgpu, cpu or interp.",
)
@click.option("-o", "--output", type=PATH, required=True, metavar="OUT.toml", help="- is standard output.")
@click.option(
    "--max-candidates",
    "budget",
    type=click.IntRange(min=1),
    default=_DEFAULT_BUDGET,
    metavar="N",
    help=f"Try at most this many combinations, those nearest to the fastest so far ({_DEFAULT_BUDGET}).",
)
@click.option("--timeout", type=float, callback=_check_timeout, metavar="S", help="Stop a candidate after S seconds.")
@comparison_options
@launch_options
def tune(
    device_name: str,
    output: Path,
    budget: int,
    timeout: float | None,
    rtol: float | None,
    atol: float | None,
    unordered: Sequence[str],
    request: Request,
    reporter: Reporter,
) -> None:
    """Find the fastest values of a program's constants.

    It tries the values of each constant that is written like `let tile = 64 [@@tune 32, 64, 128]`, unless -D fixes it.
    It skips what does not build, cannot run, or disagrees with the defaults' result. VALUE is as for run, and should
    have the size that matters to you. Give the output to other commands with --tuning.

    \b
    Examples:
      sarekc tune sum.sarek x=random:100000000 total=zeros:1 -d cuda -o sum.toml
      sarekc build sum.sarek --tuning sum.toml -O --target cuda
    """
    request.check_warp_size(device_name)
    analysed = request.analyse(reporter)
    from sarekc.tuner.bench import Job
    from sarekc.tuner.isolation import IsolatedBench
    from sarekc.tuner.usage import tunables_used
    from sarekc.verification.compare import Tolerance
    from sarekc.verification.selection import instance_for, selected

    if not analysed.tunables:
        example = "let tile = 64 [@@tune 32, 64, 128]"
        raise OptionError(f"{analysed.source.name} has nothing to tune; list a constant's values, as in `{example}`")
    name = instance_for(selected(analysed), request.words).name
    used = tunables_used(analysed, name)
    space = _space_of(analysed, name, used)
    if output != STANDARD_OUTPUT:
        check_apart([output], [*inputs_of(analysed), *request.array_files])
        check_writable(output)
    call = request.words, request.seed, request.grid, request.block, device_name, request.settings
    job = Job(analysed.source, analysed.options, name, space, *call, Tolerance(rtol, atol), unordered)
    bench = IsolatedBench(job, timeout)
    search = _search(space, bench, budget, reporter)
    fastest = search.ranking()[0]
    defines = analysed.options.defines
    fixed = {each.name: defines[each.name] for each in used if each.name in defines}
    comments = [f"The fastest values that `sarekc tune` found for {name} on {bench.description}."]
    text = tuning_text(space.defines(fastest.candidate) | fixed, comments).encode(errors="replace")
    if output == STANDARD_OUTPUT:
        say_bytes(text)
    else:
        write_files({output: text})
    if output != STANDARD_OUTPUT or not reporter.as_json:
        say_lines(ranking_lines(space, search), to_error=output == STANDARD_OUTPUT)
    for note in _notes(space, search, device_name):
        report_message("note", "usage", note, as_json=reporter.as_json)


def _space_of(analysed: Analysed, name: str, used: Sequence[Tunable]) -> Space:
    if not used:
        names = ", ".join(each.name for each in analysed.tunables)
        raise OptionError(f"`{name}` has nothing to tune, since it does not use {names}")
    free = [each for each in used if each.name not in analysed.options.defines]
    if not free:
        names = ", ".join(each.name for each in used)
        raise OptionError(f"nothing is left to tune, since -D or --tuning fixes {names}")
    return Space(free)


@on_calling_thread
def _search(space: Space, bench: IsolatedBench, budget: int, reporter: Reporter) -> Search:
    """Only the main thread sees Ctrl-C while it waits for the worker, which it then kills."""

    def tell(line: str) -> None:
        if not reporter.as_json:
            say(line, to_error=True)

    def show(candidate: Candidate, outcome: float | Skipped) -> None:
        tell(progress_line(space, candidate, outcome, search.tried, min(space.size, budget + search.repeats)))

    search = Search(space, bench, show)
    try:
        with bench:
            search.explore(budget, min(os.cpu_count() or 1, _MOST_BUILDS_AT_ONCE))
            tell("timing the leaders again")
            search.confirm()
    except Skipped as reason:
        if reason.flaw is not Flaw.RESULT:
            raise ToolchainError(f"with its defaults, the program {reason_text(reason)}") from None
        message = f"two runs with the defaults disagree, so no candidate can be judged: {reason.detail}"
        hint = "`sarekc run` finds races; if the order of atomics may vary, pass --rtol, --atol or --unordered"
        report_message("error", "usage", message, hint, as_json=reporter.as_json)
        raise click.exceptions.Exit(Status.WRONG_PROGRAM) from None
    except KeyboardInterrupt:
        for best in search.ranking()[:1]:
            options = shlex.join(f"-D{name}={value}" for name, value in space.defines(best.candidate).items())
            tell(f"\ninterrupted, so nothing was written; the fastest so far is {options}")
        raise
    return search


def _notes(space: Space, search: Search, device_name: str) -> list[str]:
    notes = []
    if search.tried < space.size:
        notes.append(f"{space.size - search.tried:,} combinations were not tried; --max-candidates raises the limit")
    if device_name == "interp":
        notes.append("these are the interpreter's times, which say little about those of a GPU")
    elif search.ranking()[0].seconds < _SHORTEST_RELIABLE_SECONDS:
        notes.append("runs this short mostly measure the launch; larger inputs tell the candidates apart better")
    return notes
