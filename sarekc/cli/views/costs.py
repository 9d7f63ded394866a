"""Formats the output of `--profile` and `--time`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import TYPE_CHECKING

from sarekc.cli.console import bold, doubtful, faint, table
from sarekc.diagnostics.render import harmless
from sarekc.diagnostics.span import Source
from sarekc.interpreter.tally import MEASURES, WASTE, Tally, by_kernel

if TYPE_CHECKING:
    from sarekc.interpreter.profile import Profile
    from sarekc.runtime.device import Device

_SHORT_HEADINGS = {"divergent_branches": "divergent", "bank_conflicts": "conflicts"}
_LEGEND = (
    "Loads, stores and arithmetic count threads. The rest count warps: branches that went both ways,",
    "scattered accesses to vectors, and extra passes over the banks of shared memory.",
)
_LONGEST_GAP = 3
_LONGEST_LINE = 100


def profile_lines(profiles: Sequence[tuple[str, Profile]]) -> list[str]:
    """Formats a table for each kernel, with the counts summed over its launches."""
    tables = [line for name, launches in by_kernel(profiles).items() for line in (*_kernel(name, Tally(launches)), "")]
    return [*tables, *map(faint, _LEGEND)] if tables else ["No thread ran, so there is no profile."]


def _kernel(name: str, tally: Tally) -> list[str]:
    rows = [[faint(_SHORT_HEADINGS.get(column, column)) for column in (*MEASURES, "line")]]
    for source, lines in tally.lines.items():
        if len(tally.lines) > 1:
            rows.append([*_cells(Counter()), "", bold(harmless(source.name))])
        rows += _source_rows(source, lines)
    rows.append([*(bold(f"{tally.total[column]:,}") for column in MEASURES), bold("total")])
    return [f"profile of {bold(name)}", *table(rows, indent=2, right=range(len(MEASURES) + 1))]


def _source_rows(source: Source, lines: Mapping[int, Counter[str]]) -> Iterator[list[str]]:
    """Yields a row for each source line that has counts, and for short gaps between such lines."""
    previous = min(lines) - 1
    for number in sorted(lines):
        if number - previous - 1 > _LONGEST_GAP:
            yield [*_cells(Counter()), faint("...")]
            previous = number - 1
        for shown in range(previous + 1, number + 1):
            text = harmless(source.lines[shown - 1].expandtabs(4))
            text = text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 3] + "..."
            yield [*_cells(lines.get(shown, Counter())), faint(str(shown)), f"{faint('|')} {text}"]
        previous = number


def _cells(counts: Counter[str]) -> list[str]:
    texts = {column: f"{counts[column]:,}" if counts[column] else "" for column in MEASURES}
    return [doubtful(text) if text and column in WASTE else text for column, text in texts.items()]


def timing_line(seconds: Sequence[float], device: Device) -> str:
    spread = f", the median of {len(seconds)} runs (fastest {duration(min(seconds))})" if len(seconds) > 1 else ""
    return f"time: {bold(duration(median(seconds)))}{spread}, on {device.description}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"
