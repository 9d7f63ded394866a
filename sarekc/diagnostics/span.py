"""Defines source files and locations in them."""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple


class Source:
    """A decoded source file, with LF line ends. `name` is the path as the user would write it."""

    def __init__(self, name: str, text: str, *, is_library: bool = False) -> None:
        self.name = name
        self.text = text
        self.is_library = is_library

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def position(self, offset: int) -> tuple[int, int]:
        """Returns the line and column of a character offset, both counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


class Span(NamedTuple):
    """A range of characters in a source file, from `start` up to but not including `end`."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.position(self.start)[1]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def encloses(self, inner: "Span") -> bool:
        return self.source is inner.source and self.start <= inner.start and inner.end <= self.end

    def __repr__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Call(NamedTuple):
    """A call of a function or a pipeline. It has no span if it stands for every call of a function that is kept."""

    callee: str | None
    span: Span | None


class Round(NamedTuple):
    """A round of a pipeline's loop. Unless the loop is unrolled, only a run can tell its number and counter's value."""

    span: Span
    counter: str | None
    number: int | None = None
    value: int | None = None


Link = Call | Round


class Inlined(Span):
    """A span as it was lowered `within` a call or a round, whose span leads further out. It equals the plain span."""

    within: Link | None = None
    is_early = False
    """Whether this is a guard's copy of the code, which runs before it is known that the thread would get there."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """The chain may be too deep to pickle, and a diagnostic has it in its notes."""
        return Span, tuple(self)


def inlined(span: Span, within: Link) -> Inlined:
    # Lowering makes one for each expression of a helper, and this is twice as fast as the constructor.
    placed = tuple.__new__(Inlined, span)
    placed.within = within
    return placed


def early(span: Span) -> Inlined:
    marked = tuple.__new__(type(span) if isinstance(span, Inlined) else Inlined, span)
    vars(marked).update(getattr(span, "__dict__", {}), is_early=True)
    return marked


class LibraryCall(Inlined):
    """The span of a call of the standard library, which the inlined code carries. Each inlining has its own object."""

    callee: str

    @classmethod
    def at(cls, span: Span, callee: str) -> "LibraryCall":
        call = cls(*span)
        call.callee, call.within = callee, span.within if isinstance(span, Inlined) else None
        return call
