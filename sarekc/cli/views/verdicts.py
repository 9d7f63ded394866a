"""Formats the result of `sarekc verify` for each device."""

from collections.abc import Iterator, Sequence

from sarekc.cli.console import bad, bold, doubtful, faint, good, table
from sarekc.cli.views.not_finite import not_finite
from sarekc.cli.views.vectors import contents_text, element_texts, index_text
from sarekc.inspector.wording import counted
from sarekc.ir import nodes as ir
from sarekc.runtime.devices import Finding
from sarekc.verification.compare import Comparison
from sarekc.verification.trial import Outcome, Results, Verdict, overall

_DIFFERENCES_SHOWN = 5
_STYLES = {Outcome.AGREES: good, Outcome.DIFFERS: bad, Outcome.SKIPPED: doubtful, Outcome.FAILED: bad}
_OUTCOME_WIDTH = max(len(outcome.value) for outcome in Outcome)


def reference_lines(results: Results, width: int) -> list[str]:
    """Formats the line for the reference run. `width` is the length of the longest device name."""
    written = [f"{each.name} ({contents_text(results.vectors[each], each.element)})" for each in results.written]
    return [f"{'interp':{width}}  {good('ran'.ljust(_OUTCOME_WIDTH))}  wrote {', '.join(written) or 'no vector'}"]


def verdict_lines(finding: Finding, verdicts: Sequence[Verdict], width: int) -> Iterator[str]:
    """Formats a device's line. If it ran both portable and fast entries, each kind gets a line under that."""
    outcome, description = overall(verdicts), faint(finding.headline)
    if outcome is Outcome.AGREES:
        description = f"{_closeness(verdicts)}  {description}"
    yield f"{finding.name:{width}}  {_STYLES[outcome](outcome.value.ljust(_OUTCOME_WIDTH))}  {description}"
    details: list[str] = []
    for place, verdict in enumerate(verdicts):
        own = verdict.remark.splitlines()
        for vector, comparison in verdict.comparisons:
            if len(comparison.differing):
                own += _differences(finding.name, vector, comparison)
        if len(verdicts) > 1:
            entry = f"fast entry {', '.join(verdict.fast_entries)}".strip() if place else "portable entry"
            closeness = f" {_closeness([verdict])}" if verdict.outcome is Outcome.AGREES else ""
            own = [f"{entry}: {_STYLES[verdict.outcome](verdict.outcome.value)}{closeness}", *(f"  {x}" for x in own)]
        details += own
    yield from (" " * (width + _OUTCOME_WIDTH + 4) + line for line in details)


def _closeness(verdicts: Sequence[Verdict]) -> str:
    error = max((found.largest_error for verdict in verdicts for _, found in verdict.comparisons), default=0.0)
    closeness = f"to within {error:.1e}" if error else "exactly"
    # Runs that agree with the interpreter have its NaNs and infinities, so any one of them will do.
    compared = next(verdict.comparisons for verdict in verdicts if verdict.outcome is Outcome.AGREES)
    counts = str(not_finite((found.actual, vector.element) for vector, found in compared))
    return f"{closeness}, but {doubtful(f'with {counts}')}" if counts else closeness


def _differences(device: str, vector: ir.Memory, comparison: Comparison) -> list[str]:
    differing, first = comparison.differing, comparison.differing[:_DIFFERENCES_SHOWN]
    heading = f"{bold(vector.name)}: {len(differing):,} of {counted(len(comparison.expected), 'element')}"
    if comparison.largest_error:
        heading += f"; floats by up to {comparison.largest_error:.1e}"
    if counts := str(not_finite([(comparison.actual, vector.element)])):
        heading += f"; {device} has {counts}"
    sides = [element_texts(array[first], vector.element) for array in (comparison.expected, comparison.actual)]
    rows = [
        [index_text(index, comparison.shape), expected, actual]
        for index, expected, actual in zip(first, *sides, strict=True)
    ]
    more = [["..."]] * (len(differing) > len(first))
    return [heading, *table([["", faint("interp"), faint(device)], *rows, *more], indent=2, right=[0])]
