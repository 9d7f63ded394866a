"""Turns the calls and rounds that lead to a span into notes, for compile errors and for faults alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Call, Inlined, LibraryCall, Link, Round, Span
from sarekc.frozen import frozen

_INNERMOST_SHOWN, _OUTERMOST_SHOWN = 5, 3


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
    """Adds the calls that lead to a compile error, except those that it already points at."""
    noted = {diagnostic.span, *(note.span for note in diagnostic.notes)}
    links = [link for link in links_of(diagnostic.span) if link.span not in noted]
    return replace(diagnostic, notes=(*diagnostic.notes, *notes_for(links))) if links else diagnostic


def notes_for(links: Iterable[Link], subject: str = "") -> list[Note]:
    """A note for each link, of which a recursion gets one, and a long chain loses its middle.

    Rounds are never left out. `subject` starts each message, where there are several chains to tell apart.
    """
    notes: list[TraceNote] = []
    for link, run in groupby(links):
        if isinstance(link, Round):
            notes.append(_round_note(link))
        elif link.span is not None:
            depth = len(list(run))
            message = _call_text(link) + (f", {depth:,} times in a row" if depth > 1 else "")
            notes.append(TraceNote(f"{subject} {message}".lstrip(), link.span, "call", link.callee))
    calls = [place for place, note in enumerate(notes) if note.kind == "call"]
    if len(hidden := calls[_INNERMOST_SHOWN:-_OUTERMOST_SHOWN]) < 2:
        return [*notes]
    last = notes[calls[_INNERMOST_SHOWN - 1]]
    notes[calls[_INNERMOST_SHOWN - 1]] = replace(
        last, message=f"{last.message}, inside {len(hidden):,} calls not shown"
    )
    left_out = set(hidden)
    return [note for place, note in enumerate(notes) if place not in left_out]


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
