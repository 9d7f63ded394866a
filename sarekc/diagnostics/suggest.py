"""Suggests a correction for a misspelt name."""

import re
from collections.abc import Iterable

from sarekc.diagnostics.diagnostic import Fix, Hint, Suggestion
from sarekc.diagnostics.span import Span

_LONGEST_COMPARED = 64


def suggest(meant: str, place: Span | None, *, shown_prefix: str = "") -> Hint:
    """The hint "did you mean", with the fix that writes `meant` at `place`. Without a place there is only the hint."""
    text = f"did you mean `{shown_prefix}{meant}`?"
    return text if place is None else Suggestion(text, Fix(place, meant))


def place_of(word: str, span: Span, occurrence: int = -1) -> Span | None:
    """Where a word stands in a span, as one part of `M.N.x` does. It is None for a name that the parser made up."""
    found = list(re.finditer(rf"(?<![\w']){re.escape(word)}(?![\w'])", span.text))
    if not -len(found) <= occurrence < len(found):
        return None
    return Span(span.source, span.start + found[occurrence].start(), span.start + found[occurrence].end())


def did_you_mean(name: str, candidates: Iterable[str]) -> str | None:
    """Returns the nearest candidate within a small edit distance, or None. Ties go to the first in alphabetical order.

    Differences of case are free. A name of one or two letters allows no other edits, because it is near everything.
    """
    if len(name) > _LONGEST_COMPARED:
        return None
    allowed = 0 if len(name) <= 2 else 1 if len(name) <= 5 else 2 if len(name) <= 11 else 3
    folded = name.lower()
    letters = set(folded)
    ranked = (
        (_distance(folded, candidate.lower()), candidate)
        for candidate in candidates
        if candidate != name
        and abs(len(candidate) - len(name)) <= allowed
        and len(letters.difference(candidate.lower())) <= allowed
    )
    distance, nearest = min(ranked, default=(0, None))
    return nearest if distance <= allowed else None


def _distance(first: str, second: str) -> int:
    """Returns the edit distance, counting insertions, deletions, substitutions and adjacent transpositions."""
    before_previous: list[int] = []
    previous = list(range(len(second) + 1))
    for i, a in enumerate(first):
        row = [i + 1]
        for j, b in enumerate(second):
            cost = min(row[j] + 1, previous[j + 1] + 1, previous[j] + (a != b))
            if i and j and a == second[j - 1] and b == first[i - 1]:
                cost = min(cost, before_previous[j - 1] + 1)
            row.append(cost)
        before_previous, previous = previous, row
    return previous[-1]
