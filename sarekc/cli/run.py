"""Implements `sarekc run`. NumPy is imported lazily, so that `--help` works without it."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sarekc.cli.console import say_bytes, say_lines
from sarekc.cli.failures import report_message
from sarekc.cli.launching import Progress, Request, complete_device, killed_by_ctrl_c, launch_options
from sarekc.cli.parameters import Assignment
from sarekc.cli.reporter import Reporter
from sarekc.cli.views.costs import profile_lines, timing_line
from sarekc.driver import OptionError
from sarekc.files import write_files
from sarekc.ir import nodes as ir
from sarekc.outputs.places import check_apart, inputs_of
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
@click.option("--save", "saves", type=Assignment("NAME=FILE.npy"), multiple=True, help="Store a vector. Repeatable.")
@click.option("--time", "timed", is_flag=True, help="Measure the run on the device.")
@click.option("--profile", is_flag=True, help="Have the interpreter count what each source line costs.")
@launch_options
def run(
    device_name: str,
    as_json: bool,
    saves: Sequence[tuple[str, str]],
    timed: bool,
    profile: bool,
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
    if device_name != "interp" and profile:
        raise OptionError(f"--profile is for the interpreter, not for {device_name}")
    request.check_warp_size(device_name)
    analysed = request.analyse(reporter)
    from sarekc.cli.views.vectors import vector_lines
    from sarekc.runtime.interp import InterpreterDevice
    from sarekc.verification.selection import instance_for, selected, vector_named

    trial = request.trial(analysed, instance_for(selected(analysed), request.words))
    saved = {Path(path): vector_named(trial.item, name, "--save") for name, path in saves}
    check_apart((Path(path) for _, path in saves), inputs_of(analysed))
    with Progress(prints_to_error=as_json).watching(replace(request.settings, profile=profile)) as settings:
        interpreter = InterpreterDevice(settings)
        device = interpreter if device_name == "interp" else open_device(device_name)
        start = time.perf_counter()
        with nullcontext() if device is interpreter else killed_by_ctrl_c():
            results = trial.run(device)
        seconds = [time.perf_counter() - start]
    for suspicion in trial.suspected_faults(device):
        report_message("note", "toolchain", suspicion, as_json=reporter.as_json)
    _save(saved, results)

    sections = [profile_lines(interpreter.profiles)] if profile else []
    if timed:
        sections.append([timing_line(seconds if device is interpreter else trial.time(device, _REPEATS), device)])
    if as_json:
        _print_json(results)
    else:
        sections.insert(0, vector_lines(results))
    say_lines([line for section in sections for line in ("", *section)][1:], to_error=as_json)


def _save(saved: Mapping[Path, ir.Memory], results: Results) -> None:
    import numpy as np

    contents = {}
    for path, vector in saved.items():
        np.save(buffer := io.BytesIO(), results.vectors[vector], allow_pickle=False)
        contents[path] = buffer.getvalue()
    write_files(contents)


def _print_json(results: Results) -> None:
    from sarekc.runtime.elements import to_nested_json

    whole = {vector.name: to_nested_json(array, vector.element) for vector, array in results.vectors.items()}
    say_bytes(json.dumps(whole, allow_nan=False).encode() + b"\n")
