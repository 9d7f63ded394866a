"""Implements `sarekc devices`."""

from collections.abc import Iterable

import click

from sarekc.cli.console import bold, doubtful, faint, good, say_lines, table
from sarekc.runtime.devices import Finding, list_compilers, list_devices


@click.command()
def devices() -> None:
    """List the compilers and devices of this machine.

    For each that is missing it says how to install it. Generating source needs none of them.

    \b
    Example:
      sarekc devices
    """
    compilers, found = _rows(list_compilers()), _rows(list_devices())
    lines = table([*compilers, *found], indent=2)
    say_lines(
        [
            f"{bold('Compilers')} {faint('(for build --validate, and --emit spirv or ptx)')}",
            *lines[: len(compilers)],
            "",
            f"{bold('Devices')} {faint('(for run --device, and verify)')}",
            *lines[len(compilers) :],
        ]
    )


def _rows(findings: Iterable[Finding]) -> list[list[str]]:
    rows = []
    for finding in findings:
        state = good("found") if finding.is_present else doubtful("missing")
        rows.append([finding.name, state, finding.headline])
        if finding.install:
            rows.append(["", "", f"{faint('install:')} {finding.install}"])
    return rows
