"""Implements `sarekc verify`. NumPy is imported lazily, so that `--help` works without it."""

from collections.abc import Sequence

import click

from sarekc.cli.console import say_lines
from sarekc.cli.failures import Status
from sarekc.cli.launching import Progress, Request, complete_device, launch_options
from sarekc.cli.reporter import Reporter
from sarekc.runtime.devices import Finding, list_devices, open_device
from sarekc.runtime.errors import ToolchainError


def _check_tolerance(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):
        raise click.BadParameter(f"a tolerance is a number from 0 up, not {value}")
    return value


@click.command()
@click.option(
    "-d",
    "--device",
    "device_names",
    multiple=True,
    metavar="NAME",
    shell_complete=complete_device,
    help="Only this device, which must be able to run it. Repeatable.",
)
@click.option("--rtol", type=float, callback=_check_tolerance, metavar="R", help="Relative tolerance (float32: 1e-4).")
@click.option("--atol", type=float, callback=_check_tolerance, metavar="A", help="Absolute tolerance (float32: 1e-6).")
@click.option("--unordered", multiple=True, metavar="NAME", help="Compare this vector in any order. Repeatable.")
@launch_options
def verify(
    device_names: Sequence[str],
    rtol: float | None,
    atol: float | None,
    unordered: Sequence[str],
    request: Request,
    reporter: Reporter,
) -> None:
    """Compare every device with the interpreter.

    VALUE is as for run. A float agrees when it is within A + R * |the interpreter's value|; all else must be equal.

    \b
    Examples:
      sarekc verify add.sarek a=random:1000 b=random:1000 c=zeros:1000
      sarekc verify compact.sarek x=x.npy kept=zeros:4096 count=zeros:1 --unordered kept
    """
    trial = request.prepare(reporter)
    from sarekc.cli.views.verdicts import reference_lines, verdict_lines
    from sarekc.verification.compare import Tolerance
    from sarekc.verification.trial import Outcome, Verdict, Verifier

    any_order = [trial.vector_named(name, "--unordered") for names in unordered for name in names.split(",")]
    named = dict.fromkeys(name for names in device_names for name in names.split(","))
    findings = [Finding(name, True, open_device(name).description) for name in named] or list_devices()
    findings = [finding for finding in findings if finding.name != "interp"]
    width = max(len(name) for name in ("interp", *(finding.name for finding in findings)))
    outcomes = set()
    progress = Progress()
    with progress.watching(request.settings) as settings:
        verifier = Verifier(trial, settings, Tolerance(rtol, atol), any_order, follows_warps=not request.warp_size)
        progress.clear()
        say_lines(reference_lines(verifier.reference, width))
        for finding in findings:
            verdict = verifier.judge(open_device(finding.name)) if finding.is_present else Verdict(Outcome.SKIPPED)
            outcomes.add(verdict.outcome)
            progress.clear()
            say_lines(verdict_lines(finding, verdict, width))
    if Outcome.DIFFERS in outcomes:
        raise click.exceptions.Exit(Status.WRONG_PROGRAM)
    if Outcome.FAILED in outcomes or (named and Outcome.SKIPPED in outcomes):
        raise ToolchainError("a device could not run it")
    if Outcome.AGREES not in outcomes:
        raise ToolchainError("no device could run it, so nothing was compared; `sarekc devices` says how to get one")
