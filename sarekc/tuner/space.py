"""The combinations of values that a search may try."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import prod

from sarekc.frontend import Tunable

Candidate = tuple[str, ...]
"""A value for each constant of a space, as Sarek text."""


class Space:
    """Every combination of some constants' values. A constant's own value is among them, even if it is not listed."""

    def __init__(self, tunables: Sequence[Tunable]) -> None:
        self.names = tuple(each.name for each in tunables)
        self.defaults: Candidate = tuple(each.default for each in tunables)
        self._choices = [tuple(dict.fromkeys((each.default, *each.choices))) for each in tunables]
        self.size = prod(map(len, self._choices))

    def defines(self, candidate: Candidate) -> dict[str, str]:
        return dict(zip(self.names, candidate, strict=True))

    def around(self, centre: Candidate, first: int = 0) -> Iterator[Candidate]:
        """Yields the whole space, lazily: `centre`, then all that differs from it in one constant, then in two.

        The constants take their turns in a circle, from the one at the place `first`.
        """
        places = (*range(first, len(centre)), *range(first))
        varying = [place for place in places if len(self._choices[place]) > 1]
        for distance in range(len(varying) + 1):
            for changed in combinations(varying, distance):
                yield from product(
                    *(
                        [other for other in self._choices[place] if other != value] if place in changed else [value]
                        for place, value in enumerate(centre)
                    )
                )
