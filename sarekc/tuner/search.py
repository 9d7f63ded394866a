"""Finds the fastest candidate of a space.

The search always goes on with the untried candidates that are nearest to the fastest so far. So it covers a small
space completely, and in one that is larger than its budget it climbs from the defaults. At the end the leaders are
timed again, in turns, because the fastest of many single measurements is partly the luckiest.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from itertools import islice
from statistics import median
from typing import Protocol

from sarekc.frozen import frozen
from sarekc.tuner.space import Candidate, Space

FINALISTS = 5
ROUNDS = 7
# A repeat is never compiled or run, so it has a larger budget of its own.
REPEATS_PER_TRY = 8


class Flaw(StrEnum):
    """Why a candidate is skipped."""

    BUILD = "does not build"
    LAUNCH = "cannot launch"
    RESULT = "disagrees with the defaults"
    FAILURE = "fails"
    TIMEOUT = "takes too long"
    REPEAT = "gives the same code"


class Skipped(Exception):
    """A candidate cannot be the winner. `detail` is one line."""

    def __init__(self, flaw: Flaw, detail: str) -> None:
        super().__init__(flaw, detail)
        self.flaw, self.detail = flaw, detail


class Judge(Protocol):
    """What a search needs of a device."""

    def build(self, candidates: Sequence[Candidate]) -> list[bytes | Skipped]:
        """Compiles the candidates that are needed next. Each gives a fingerprint of its code, or why it has none."""

    def check(self, candidate: Candidate) -> None:
        """Runs a candidate on fresh inputs. Raises `Skipped` unless it agrees with the defaults."""

    def time(self, candidate: Candidate) -> float:
        """The seconds that a run of a checked candidate takes. This too may raise `Skipped`."""


@frozen
class Standing:
    """A candidate's time. For a finalist that is the median of the rounds, and `spread` is half their range."""

    candidate: Candidate
    seconds: float
    spread: float | None = None


class Search:
    """One search, which calls `on_outcome` with each candidate's seconds, or the reason why it is skipped.

    Every candidate that has been tried is either in the ranking or in `skipped`, also after an interruption. If the
    defaults themselves must be skipped, no comparison means anything, and the search raises that `Skipped`.
    """

    def __init__(self, space: Space, judge: Judge, on_outcome: Callable[[Candidate, float | Skipped], None]) -> None:
        self._space, self._judge, self._on_outcome = space, judge, on_outcome
        self._standings: dict[Candidate, Standing] = {}
        self._first_with_code: dict[bytes, Candidate] = {}
        self._last_varied = self.repeats = 0
        self.skipped: dict[Candidate, Skipped] = {}

    @property
    def tried(self) -> int:
        return len(self._standings) + len(self.skipped)

    def ranking(self) -> list[Standing]:
        """The fastest first. Finalists precede the rest, whose single measurements are less certain."""
        return sorted(self._standings.values(), key=lambda each: (each.spread is None, each.seconds))

    def explore(self, budget: int, at_once: int) -> None:
        """Tries up to `budget` candidates that are not repeats, the defaults first, and builds `at_once` together."""
        while self.repeats < REPEATS_PER_TRY * budget and (
            batch := self._nearest_untried(min(at_once, budget + self.repeats - self.tried))
        ):
            for candidate, code in zip(batch, self._judge.build(batch), strict=True):
                try:
                    seconds = self._measure(candidate, code)
                except Skipped as reason:
                    self._skip(candidate, reason)
                else:
                    self._standings[candidate] = Standing(candidate, seconds)
                    self._on_outcome(candidate, seconds)

    def confirm(self) -> None:
        """Checks the leaders and the defaults again, and times them in turns, so that load affects all alike."""
        finalists = dict.fromkeys([*(each.candidate for each in self.ranking()[:FINALISTS]), self._space.defaults])
        self._judge.build(list(finalists))
        rounds: dict[Candidate, list[float]] = {each: [] for each in finalists}
        for number in range(ROUNDS):
            # Alternate rounds run backwards, so that a steady drift favours no place in the order.
            for candidate in list(rounds)[:: -1 if number % 2 else 1]:
                try:
                    if number == 0:
                        self._judge.check(candidate)
                    rounds[candidate].append(self._judge.time(candidate))
                except Skipped as reason:
                    del rounds[candidate]
                    self._skip(candidate, reason)
        for candidate, times in rounds.items():
            self._standings[candidate] = Standing(candidate, median(times), (max(times) - min(times)) / 2)

    def _nearest_untried(self, count: int) -> list[Candidate]:
        centre = self.ranking()[0].candidate if self._standings else self._space.defaults
        nearby = self._space.around(centre, self._last_varied)
        batch = list(islice((each for each in nearby if not (each in self._standings or each in self.skipped)), count))
        # Starting from the first constant again after each gain would spend the budget before the last had a turn.
        if batch:
            self._last_varied = next((place for place, value in enumerate(batch[-1]) if value != centre[place]), 0)
        return batch

    def _measure(self, candidate: Candidate, code: bytes | Skipped) -> float:
        if isinstance(code, Skipped):
            raise code
        # Otherwise noise would choose the value of a constant that another one has switched off.
        if (first := self._first_with_code.get(code)) is not None:
            changed = zip(self._space.names, first, candidate, strict=True)
            values = " ".join(f"{name}={value}" for name, value, own in changed if value != own)
            self.repeats += 1
            raise Skipped(Flaw.REPEAT, f"it is as with {values}")
        self._judge.check(candidate)
        seconds = self._judge.time(candidate)
        self._first_with_code[code] = candidate
        return seconds

    def _skip(self, candidate: Candidate, reason: Skipped) -> None:
        if candidate == self._space.defaults:
            raise reason
        self._standings.pop(candidate, None)
        self.skipped[candidate] = reason
        self._on_outcome(candidate, reason)
