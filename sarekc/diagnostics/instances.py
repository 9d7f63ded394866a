"""Reports once what is wrong at one place of a generic kernel, and says which of its instances it is wrong in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Span

_MOST_NAMED = 3


class InstanceReport(NamedTuple):
    """What checking one instance found. `span` is its item in the `[@@types]` attribute."""

    name: str
    span: Span
    diagnostics: Iterable[Diagnostic]


def merged(reports: Sequence[InstanceReport]) -> Iterator[Diagnostic]:
    """An error that several instances have in the same words, and that none lacks, has nothing to do with types."""
    places: dict[tuple[str, Span], dict[int, list[Diagnostic]]] = {}
    for number, report in enumerate(reports):
        for diagnostic in report.diagnostics:
            places.setdefault((diagnostic.code, diagnostic.span), {}).setdefault(number, []).append(diagnostic)
    for found in places.values():
        (number, diagnostics), *others = found.items()
        is_shared = len(found) == len(reports) > 1 and all(own == diagnostics for _, own in others)
        message = f"this is in the instance `{reports[number].name}`"
        if others:
            names = [f"`{reports[other].name}`" for other, _ in others]
            named = " and ".join(names) if len(names) < _MOST_NAMED else f"{len(names)} others"
            message += f"; {named} {'fails' if len(names) == 1 else 'fail'} there too"
        for diagnostic in diagnostics:
            is_plain = is_shared or diagnostic.severity != "error"
            notes = () if is_plain else (Note(message, reports[number].span),)
            yield replace(diagnostic, notes=(*diagnostic.notes, *notes))


class FamilyReports:
    """The reports of several generic kernels. The instances of each have the span of its name in common."""

    def __init__(self) -> None:
        self._reports: dict[Span, list[InstanceReport]] = {}

    def add(self, family: Span, report: InstanceReport) -> None:
        self._reports.setdefault(family, []).append(report)

    def __iter__(self) -> Iterator[Diagnostic]:
        return (diagnostic for reports in self._reports.values() for diagnostic in merged(reports))
