"""The loops of a planned call. A plan takes little memory, however many rounds its loops have.

The commands in a plan are first the planner's, and then whatever a device has prepared from them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeAlias, TypeVar

from sarekc.ir import nodes as ir
from sarekc.runtime.errors import LaunchError

T = TypeVar("T")
U = TypeVar("U")

# A step takes about 400 bytes.
_MOST_KEPT_STEPS = 1 << 16


@dataclass(slots=True)
class Repeat(Generic[T]):
    """A loop whose rounds are all the same. It has at least one round, and `body` is not empty."""

    source: ir.Loop
    counters: range
    body: "Steps[T]"

    @property
    def count(self) -> int:
        """`len` overflows for a loop over all of a 64-bit type."""
        return abs(self.counters.stop - self.counters.start)

    def rounds(self) -> "Iterator[Steps[T]]":
        return (self.body for _ in self.counters)


@dataclass(slots=True)
class Rounds(Generic[T]):
    """A loop that reads its counter. The first rounds are `kept`, and `plan` makes each of the others again."""

    source: ir.Loop
    counters: range
    kept: "Sequence[Steps[T]]"
    plan: "Callable[[int], Steps[T]]"

    def rounds(self) -> "Iterator[Steps[T]]":
        return chain(self.kept, map(self.plan, self.counters[len(self.kept) :]))


Steps: TypeAlias = Sequence[T | Repeat[T] | Rounds[T]]
LOOPS = (Repeat, Rounds)


class LoopPlanner:
    """Plans the loops of one call. `plan` checks the round that has a given counter, and returns its steps."""

    def __init__(self) -> None:
        self._room = _MOST_KEPT_STEPS

    def same_rounds(self, source: ir.Loop, counters: range, plan: Callable[[int], Steps[T]]) -> Steps[T]:
        body = plan(counters[0]) if counters else ()
        return [Repeat(source, counters, body)] if body else []

    def each_round(self, source: ir.Loop, counters: range, plan: Callable[[int], Steps[T]]) -> Steps[T]:
        kept: list[Steps[T]] = []
        has_steps = False
        for counter in counters:
            try:
                body = plan(counter)
            except LaunchError as refusal:
                where = f"{source.span.source.name}:{source.span.line}"
                refusal.args = (f"{refusal}, in the round of {where} where {source.counter.name} = {counter}",)
                raise
            has_steps = has_steps or bool(body)
            if self._room > 0:
                self._room -= 1 + len(body)
                kept.append(body)
        return [Rounds(source, counters, kept, plan)] if has_steps else []


def map_commands(steps: Steps[T], change: Callable[[T], U]) -> Steps[U]:
    """Changes each command. A round that is not kept is changed when it is made."""

    def changed(loop: Repeat[T] | Rounds[T]) -> Repeat[U] | Rounds[U]:
        if isinstance(loop, Repeat):
            return Repeat(loop.source, loop.counters, map_commands(loop.body, change))
        kept, plan = [map_commands(body, change) for body in loop.kept], loop.plan
        return Rounds(loop.source, loop.counters, kept, lambda counter: map_commands(plan(counter), change))

    return [changed(step) if isinstance(step, LOOPS) else change(step) for step in steps]


def unrolled(steps: Steps[T]) -> Iterator[T]:
    """Yields the commands in the order in which they run."""
    for step in steps:
        if isinstance(step, LOOPS):
            for body in step.rounds():
                yield from unrolled(body)
        else:
            yield step


def short_round(body: Steps[T], most: int) -> list[T] | None:
    """Returns the commands of a round with its inner loops unrolled, or None if there are more than `most`."""
    commands = list(islice(unrolled(body), most + 1))
    return commands if len(commands) <= most else None
