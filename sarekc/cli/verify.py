"""Implements `sarekc verify`. NumPy is imported lazily, so that `--help` works without it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from sarekc.cli.console import bold, doubtful, say, say_lines
from sarekc.cli.failures import Status
from sarekc.cli.launching import (
    Progress,
    Request,
    comparison_options,
    complete_device,
    launch_options,
    split_names,
    trap_nan_option,
)
from sarekc.cli.reporter import Reporter
from sarekc.runtime.devices import Finding, list_devices, open_device
from sarekc.runtime.errors import ToolchainError

if TYPE_CHECKING:
    from sarekc.verification.compare import Tolerance
    from sarekc.verification.trial import Outcome, Trial


@click.command()
@click.option(
    "-d",
    "--device",
    "device_names",
    multiple=True,
    callback=split_names,
    metavar="NAME",
    shell_complete=complete_device,
    help="Only this device, which must be able to run it. Repeatable.",
)
@click.option("--generate", is_flag=True, help="Choose the values that are not given, to meet the kernel's requires.")
@trap_nan_option
@comparison_options
@launch_options
def verify(
    device_names: Sequence[str],
    generate: bool,
    trap_nan: bool,
    rtol: float | None,
    atol: float | None,
    unordered: Sequence[str],
    request: Request,
    reporter: Reporter,
) -> None:
    """Compare every device with the interpreter.

    VALUE is as for run. A float agrees when it is within A + R * |the interpreter's value|; all else must be equal.
    Both the portable and the fast entries are checked, for each instance of a generic kernel that takes the values.

    \b
    Examples:
      sarekc verify add.sarek a=random:1000 b=random:1000 c=zeros:1000
      sarekc verify add.sarek --generate
      sarekc verify compact.sarek x=x.npy kept=zeros:4096 count=zeros:1 --unordered kept
    """
    request = replace(request, settings=replace(request.settings, trap_nan=trap_nan))
    analysed = request.analyse(reporter)
    from sarekc.verification.compare import Tolerance
    from sarekc.verification.generation import missing_words
    from sarekc.verification.selection import refusals, selected
    from sarekc.verification.trial import Outcome

    instances = selected(analysed)
    refused = refusals(instances, request.words, may_omit=generate)
    outcomes: set[Outcome] = set()
    for item in instances:
        if item.family is not None:
            say(bold(item.name) + (f": {doubtful('skipped')}, as {refused[item]}" if item in refused else ""))
        if item in refused:
            continue
        chosen = missing_words(item, request.words, request.seed, request.settings.warp_size) if generate else []
        if chosen:
            say(f"with {shlex.join(f'{name}={text}' for name, text in chosen)}")
        trial = request.trial(analysed, item, chosen)
        outcomes.update(_judge_devices(trial, request, reporter, device_names, Tolerance(rtol, atol), unordered))
    if Outcome.DIFFERS in outcomes:
        raise click.exceptions.Exit(Status.WRONG_PROGRAM)
    if Outcome.FAILED in outcomes or (device_names and Outcome.SKIPPED in outcomes):
        raise ToolchainError("a device could not run it")
    if Outcome.AGREES not in outcomes:
        raise ToolchainError("no device could run it, so nothing was compared; `sarekc devices` says how to get one")


def _judge_devices(
    trial: Trial,
    request: Request,
    reporter: Reporter,
    device_names: Sequence[str],
    tolerance: Tolerance,
    unordered: Sequence[str],
) -> Iterator[Outcome]:
    """Prints the report on one call, and yields the outcome for each device."""
    from sarekc.cli.views.not_finite import report_not_finite
    from sarekc.cli.views.verdicts import reference_lines, verdict_lines
    from sarekc.verification.selection import vector_named
    from sarekc.verification.trial import Outcome, Verdict, Verifier, overall

    any_order = [vector_named(trial.item, name, "--unordered") for name in unordered]
    findings = [Finding(name, True, open_device(name).description) for name in device_names] or list_devices()
    findings = [finding for finding in findings if finding.name != "interp"]
    width = max(len(name) for name in ("interp", *(finding.name for finding in findings)))
    progress = Progress()
    with progress.watching(request.settings) as settings:
        verifier = Verifier(trial, settings, tolerance, any_order, follows_warps=not request.warp_size)
        progress.clear()
        say_lines(reference_lines(verifier.reference, width))
        for finding in findings:
            verdicts = verifier.judge(open_device(finding.name)) if finding.is_present else [Verdict(Outcome.SKIPPED)]
            progress.clear()
            say_lines(verdict_lines(finding, verdicts, width))
            yield overall(verdicts)
    report_not_finite(verifier.reference, reporter, is_trapped=settings.trap_nan, were_counted=True)
