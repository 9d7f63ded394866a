"""Implements `sarekc run`. NumPy is imported lazily, so that `--help` works without it."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from sarekc.cli.console import say_bytes, say_lines
from sarekc.cli.failures import report_message
from sarekc.cli.launching import Progress, Request, complete_device, killed_by_ctrl_c, launch_options, trap_nan_option
from sarekc.cli.parameters import Assignment
from sarekc.cli.reporter import Reporter
from sarekc.cli.views.costs import profile_lines, timing_line
from sarekc.driver import OptionError
from sarekc.runtime.devices import open_device

if TYPE_CHECKING:
    from sarekc.verification.trial import Results

_REPEATS = 20


@click.command()
@click.option(
    "-d",
    "--device",
    "device_name",
    default="interp",
    metavar="NAME",
    shell_complete=complete_device,
    help="interp (the default), cpu, cuda, opencl, vulkan or webgpu.",
)
@click.option("--json", "as_json", is_flag=True, help="Print every vector whole, as one JSON object.")
@click.option(
    "--save",
    "saves",
    type=Assignment("NAME=FILE"),
    multiple=True,
    help="Store a vector or a temporary as .npy, or draw it as .png. NAME:3x5 gives it a size. Repeatable.",
)
@click.option("--time", "timed", is_flag=True, help="Measure the run on the device.")
@click.option("--profile", is_flag=True, help="Have the interpreter count what each source line costs.")
@trap_nan_option
@launch_options
def run(
    device_name: str,
    as_json: bool,
    saves: Sequence[tuple[str, str]],
    timed: bool,
    profile: bool,
    trap_nan: bool,
    request: Request,
    reporter: Reporter,
) -> None:
    """Run a kernel or pipeline, and show the vectors that it wrote.

    VALUE is a number, a JSON list or object, zeros:N, iota:N, random:N or a .npy file. For a tensor, lists nest, and N
    is a size such as 3x5. The interpreter needs no GPU, and reports races and other faults at their source line. Of a
    generic kernel, it runs the instance that the values fit, or that --kernel names.

    \b
    Examples:
      sarekc run add.sarek a=iota:8 b=iota:8 c=zeros:8
      sarekc run add.sarek a=a.npy b=random:4096 c=zeros:4096 --save c=c.npy --device cuda --time
    """
    if device_name != "interp" and (profile or trap_nan):
        raise OptionError(f"{'--profile' if profile else '--trap-nan'} is for the interpreter, not for {device_name}")
    request.check_warp_size(device_name)
    analysed = request.analyse(reporter)
    from sarekc.cli.saving import Saves
    from sarekc.cli.views.not_finite import report_not_finite
    from sarekc.cli.views.vectors import vector_lines
    from sarekc.runtime.interp import InterpreterDevice
    from sarekc.verification.selection import instance_for, selected

    trial = request.trial(analysed, instance_for(selected(analysed), request.words))
    wanted = replace(request.settings, profile=profile, trap_nan=trap_nan)
    with Progress(prints_to_error=as_json).watching(wanted) as settings:
        interpreter = InterpreterDevice(settings)
        device = interpreter if device_name == "interp" else open_device(device_name)
        saved = Saves(trial, device, saves)
        start = time.perf_counter()
        with nullcontext() if device is interpreter else killed_by_ctrl_c():
            results = saved.trial.run(device, temporaries=saved.temporaries)
        seconds = [time.perf_counter() - start]
    for suspicion in trial.suspected_faults(device):
        report_message("note", "toolchain", suspicion, as_json=reporter.as_json)
    legends = saved.write(results)

    sections = [profile_lines(interpreter.profiles)] if profile else []
    if timed:
        sections.append([timing_line(seconds if device is interpreter else trial.time(device, _REPEATS), device)])
    if as_json:
        _print_json(results)
    else:
        sections.insert(0, vector_lines(results))
    sections += [legends] if legends else []
    say_lines([line for section in sections for line in ("", *section)][1:], to_error=as_json)
    report_not_finite(results, reporter, is_trapped=trap_nan, were_counted=not as_json)


def _print_json(results: Results) -> None:
    from sarekc.runtime.elements import to_nested_json

    whole = {vector.name: to_nested_json(array, vector.element) for vector, array in results.vectors.items()}
    say_bytes(json.dumps(whole, allow_nan=False).encode() + b"\n")
