"""The loops of a planned call. A plan takes little memory, however many rounds its loops have.

The commands in a plan are first the planner's, and then whatever a device has prepared from them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import isqrt
from typing import Any, Generic, TypeAlias, TypeVar, cast

from sarekc.diagnostics.trace import in_round
from sarekc.host.evaluation import DivisionByZero
from sarekc.interpreter.fault import Fault
from sarekc.ir import nodes as ir
from sarekc.runtime.errors import LaunchError

T = TypeVar("T")
U = TypeVar("U")

# A step takes about 400 bytes.
_MOST_KEPT_STEPS = 1 << 16
_SHORTEST_CHUNK = 8
_LONGEST_CHUNK = 1024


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
_NOTED = (Fault, LaunchError, DivisionByZero)


def note_round(problem: Fault | LaunchError | DivisionByZero, loop: ir.Loop, counters: range, counter: int) -> None:
    """Adds a round to the notes of an exception. One that has none gives its place in its message."""
    if problem.notes:
        problem.notes = in_round(problem.notes, loop.span, counters.index(counter) + 1, counter)


class LoopPlanner:
    """Plans the loops of one call. `plan` checks the round that has a given counter, and returns its steps."""

    def __init__(self) -> None:
        self._room = _MOST_KEPT_STEPS

    def same_rounds(self, source: ir.Loop, counters: range, plan: Callable[[int], Steps[T]]) -> Steps[T]:
        try:
            body = plan(counters[0]) if counters else ()
        except _NOTED as problem:
            note_round(problem, source, counters, counters[0])
            raise
        return [Repeat(source, counters, body)] if body else []

    def each_round(self, source: ir.Loop, counters: range, plan: Callable[[int], Steps[T]]) -> Steps[T]:
        kept: list[Steps[T]] = []
        has_steps = False
        for counter in counters:
            try:
                body = plan(counter)
            except _NOTED as problem:
                note_round(problem, source, counters, counter)
                if isinstance(problem, LaunchError):
                    where = f"{source.span.source.name}:{source.span.line}"
                    problem.args = (f"{problem}, in the round of {where} where {source.counter.name} = {counter}",)
                raise
            has_steps = has_steps or bool(body)
            if self._room > 0:
                self._room -= 1 + len(body)
                kept.append(body)
        return [Rounds(source, counters, kept, plan)] if has_steps else []


def map_commands(steps: Steps[Any], change: Callable[[Any], U]) -> Steps[U]:
    """Changes each command. A round that is not kept is changed when it is made."""
    return [_map_loop(step, change) if isinstance(step, LOOPS) else change(step) for step in steps]


def _map_loop(loop: Repeat[T] | Rounds[T], change: Callable[[T], U]) -> Repeat[U] | Rounds[U]:
    if isinstance(loop, Repeat):
        return Repeat(loop.source, loop.counters, map_commands(loop.body, change))
    kept, plan = [map_commands(body, change) for body in loop.kept], loop.plan
    return Rounds(loop.source, loop.counters, kept, lambda counter: map_commands(plan(counter), change))


def unrolled(steps: Steps[T]) -> Iterator[T]:
    """Yields the commands in the order in which they run."""
    for step in steps:
        if isinstance(step, LOOPS):
            for body in step.rounds():
                yield from cast("Iterator[T]", unrolled(body))
        else:
            yield step


def chunk_of(body: Steps[T], count: int) -> tuple[list[T], int] | None:
    """Divides `count` equal rounds into chunks, for a device that records one chunk and replays it.

    Returns the commands of one round, with its inner loops unrolled, and the number of rounds in a chunk. It returns
    None if the round is too long. To replay a chunk costs the host about as much as to record one command, so the sum
    is least where a chunk has the square root of all the commands.
    """
    commands = list(islice(unrolled(body), _LONGEST_CHUNK + 1))
    if len(commands) > _LONGEST_CHUNK:
        return None
    size = min(max(isqrt(count * len(commands)), _SHORTEST_CHUNK), _LONGEST_CHUNK)
    return commands, min(max(size // len(commands), 1), count)
