"""Sums the profiles of launches, for the terminal and for the Inspector. It does not need NumPy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sarekc.diagnostics.span import Source

if TYPE_CHECKING:
    from sarekc.interpreter.profile import Profile

WORK = ("loads", "stores", "arithmetic")
WASTE = {"divergent_branches": "branches", "uncoalesced": "vector_accesses", "bank_conflicts": "shared_accesses"}
"""Each count of waste in a `LineProfile`, with the count of the occasions for it."""
IN_LIBRARY = {measure: f"{measure}_in_library" for measure in WASTE}
MEASURES = (*WORK, *WASTE)


class Tally:
    """The counts of some launches, for each source line and in all. They are named as in `LineProfile`."""

    def __init__(self, profiles: Iterable[Profile]) -> None:
        self.launches = 0
        self.lines: dict[Source, dict[int, Counter[str]]] = {}
        self.total: Counter[str] = Counter()
        for profile in profiles:
            self.launches += 1
            for line in profile.lines:
                counts = {name: getattr(line, name) for name in (*MEASURES, *WASTE.values(), *IN_LIBRARY.values())}
                self.lines.setdefault(line.span.source, {}).setdefault(line.span.line, Counter()).update(counts)
                self.total.update(counts)


def by_kernel(profiles: Iterable[tuple[str, Profile]]) -> dict[str, list[Profile]]:
    """Groups the launches of a run by kernel, in the order in which the kernels first ran."""
    kernels: dict[str, list[Profile]] = {}
    for name, profile in profiles:
        kernels.setdefault(name, []).append(profile)
    return kernels
