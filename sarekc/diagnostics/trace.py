"""Turns the calls and rounds that lead to a span into notes, for compile errors and for faults alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Call, Inlined, LibraryCall, Link, Round, Span
from sarekc.frozen import frozen

_MOST_SHOWN, _INNERMOST_SHOWN, _OUTERMOST_SHOWN = 10, 5, 3


@frozen
class TraceNote(Note):
    """A note that says how a program came to a place.

    `name` is that of the function, kernel or pipeline, or of a loop's counter, if it has one. `round` counts from 1.
    """

    kind: Literal["call", "launch", "round", "kernel", "pipeline"]
    name: str | None
    round: int | None = None


def links_of(span: Span) -> Iterator[Link]:
    """The calls and rounds that a span was lowered in, from the innermost."""
    place: Span | None = span
    while isinstance(place, Inlined) and place.within is not None:
        yield place.within
        place = place.within.span


def with_calls(diagnostic: Diagnostic) -> Diagnostic:
    """Adds the calls that lead to a compile error, except those that it already points at or into."""
    shown = [diagnostic.span, *(note.span for note in diagnostic.notes)]

    def adds_something(link: Link) -> bool:
        if isinstance(link, Round):
            return link.number is not None
        return link.span is not None and not any(map(link.span.encloses, shown))

    links = list(filter(adds_something, links_of(diagnostic.span)))
    return replace(diagnostic, notes=(*diagnostic.notes, *notes_for(links))) if links else diagnostic


def notes_for(links: Iterable[Link], subject: str = "") -> list[Note]:
    """A note for each link, of which a recursion gets one, and a long chain loses its middle.

    Rounds are never left out. `subject` starts each message, where there are several chains to tell apart.
    """
    runs = [(link, len(list(run))) for link, run in groupby(links) if link.span is not None]
    calls = [place for place, (link, _) in enumerate(runs) if isinstance(link, Call)]
    hidden = set(calls[_INNERMOST_SHOWN:-_OUTERMOST_SHOWN] if len(calls) > _MOST_SHOWN else ())
    notes: list[Note] = []
    for place, (link, depth) in enumerate(runs):
        if isinstance(link, Round):
            notes.append(_round_note(link))
        elif place not in hidden and link.span is not None:
            message = f"{subject} {_call_text(link)}".lstrip() + (f", nested {depth:,} deep" if depth > 1 else "")
            if hidden and place == calls[_INNERMOST_SHOWN - 1]:
                message += f", inside {sum(runs[each][1] for each in hidden):,} calls that are not shown"
            notes.append(TraceNote(message, link.span, "call", link.callee))
    return notes


def in_round(notes: Sequence[Note], loop: Span, number: int, value: int) -> tuple[Note, ...]:
    """Fills in which round of a run-time loop it is. The library's own loops are no concern of its caller."""
    for place, note in enumerate(notes):
        if isinstance(note, TraceNote) and note.kind == "round" and note.round is None and note.span == loop:
            return (*notes[:place], _round_note(Round(loop, note.name, number, value)), *notes[place + 1 :])
    return (*notes,) if isinstance(loop, LibraryCall) else (*notes, _round_note(Round(loop, None, number, value)))


def _call_text(call: Call) -> str:
    if isinstance(call.span, LibraryCall):
        function = "the function that" if call.callee is None else f"`{call.callee}`, which"
        return f"in {function} this `{call.span.callee}` calls"
    return "in the function that this calls" if call.callee is None else f"in this call of `{call.callee}`"


def _round_note(link: Round) -> TraceNote:
    message = "in this loop" if link.number is None else f"in round {link.number:,} of this loop"
    if link.counter is not None and link.value is not None:
        message += f", where `{link.counter}` is {link.value}"
    return TraceNote(message, link.span, "round", link.counter, link.number)
