"""Renders a diagnostic as text for a person, or as JSON for a tool."""

import unicodedata

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Span
from sarekc.diagnostics.trace import TraceNote

_TAB_WIDTH = 4
_WINDOW = 120
_CONTEXT = 40
_ELLIPSIS = "..."
_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "hint": "1;32", "gutter": "34", "heading": "1"}


def render(diagnostic: Diagnostic, colour: bool = False) -> str:
    """Renders the heading, the underlined source line, the hint and the notes, with no final newline.

    The heading is `FILE:LINE:COLUMN: error[CODE]: message`.
    """
    label = f"{diagnostic.severity}[{diagnostic.code}]"
    lines = _located(diagnostic.span, diagnostic.severity, label, diagnostic.message, colour)
    if diagnostic.hint:
        hint = "\n        ".join(harmless(line) for line in diagnostic.hint.split("\n"))
        lines.append(f"  {_paint('hint:', 'hint', colour)} {hint}")
    return "\n".join([*lines, *(render_note(note, colour) for note in diagnostic.notes)])


def render_note(note: Note, colour: bool = False) -> str:
    return "\n".join(_located(note.span, "note", "note", note.message, colour))


def to_json(diagnostic: Diagnostic) -> dict[str, object]:
    """Converts a diagnostic for `json.dumps`. Lines and columns count characters from 1, and the end is exclusive."""
    return {
        **_place(diagnostic.span),
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        "notes": [note_to_json(note) for note in diagnostic.notes],
    }


def note_to_json(note: Note) -> dict[str, object]:
    trace = {"kind": note.kind, "name": note.name, "round": note.round} if isinstance(note, TraceNote) else {}
    return {**_place(note.span), "message": note.message, **trace}


def harmless(text: str) -> str:
    """Escapes line breaks, control characters and invisible characters, so that text is safe to show on a terminal."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if unicodedata.category(character) == "Zs" else ascii(character)[1:-1]


def _place(span: Span) -> dict[str, object]:
    end_line, end_column = span.source.position(span.end)
    start = {"file": span.source.name, "line": span.line, "column": span.column}
    return {**start, "end_line": end_line, "end_column": end_column}


def _located(span: Span, style: str, label: str, message: str, colour: bool) -> list[str]:
    place = _paint(f"{harmless(span.source.name)}:{span.line}:{span.column}:", "heading", colour)
    before, marked, after = _excerpt(span)
    number = f"{span.line:>4}"
    marker = " " * _width(before) + _paint("^" * max(1, _width(marked)), style, colour)
    return [
        f"{place} {_paint(label + ':', style, colour)} {_paint(harmless(message), 'heading', colour)}",
        f"{_paint(number + ' |', 'gutter', colour)} {before}{marked}{after}".rstrip(),
        f"{_paint(' ' * len(number) + ' |', 'gutter', colour)} {marker}",
    ]


def _excerpt(span: Span) -> tuple[str, str, str]:
    """Returns the span's first line for display, in three parts: before, inside and after the span."""
    line = span.source.lines[span.line - 1]
    start = span.column - 1
    end = min(len(line), start + max(0, span.end - span.start))
    left = 0 if end <= _WINDOW else max(0, min(start - _CONTEXT, len(line) - _WINDOW))
    right = left + _WINDOW
    before = _shown((_ELLIPSIS if left else "") + line[left:start], 0)
    marked = _shown(line[start : min(end, right)], _width(before))
    after = _shown(line[end:right], _width(before + marked))
    return before, marked, after + (_ELLIPSIS if right < len(line) else "")


def _shown(text: str, column: int) -> str:
    """Escapes text and expands its tabs, so that the underline aligns whatever the terminal's tab stops are."""
    shown = ""
    for character in text:
        if character == "\t":
            shown += " " * (_TAB_WIDTH - (column + _width(shown)) % _TAB_WIDTH)
        else:
            shown += _visible(character)
    return shown


def _width(text: str) -> int:
    """Returns the number of terminal columns that printable text occupies."""
    if text.isascii():
        return len(text)
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _paint(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text
