"""How a diagnostic looks."""

import re

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.render import render, to_json
from sarekc.diagnostics.span import Source, Span


def span_of(word, text, name="k.sarek"):
    return Span(Source(name, text), text.index(word), text.index(word) + len(word))


def excerpt(word, text):
    return render(Diagnostic("syntax", "no", span_of(word, text))).split("\n")[1:]


TEXT = "let size = 1\nlet a = sise + 1\n"
FULL = Diagnostic(
    "unknown-name",
    "`sise` is not defined",
    span_of("sise", TEXT),
    "did you mean `size`?",
    (Note("it is here", span_of("size", TEXT)),),
)


def test_the_whole_form():
    assert render(FULL).split("\n") == [
        "k.sarek:2:9: error[unknown-name]: `sise` is not defined",
        "   2 | let a = sise + 1",
        "     |         ^^^^",
        "  hint: did you mean `size`?",
        "k.sarek:1:5: note: it is here",
        "   1 | let size = 1",
        "     |     ^^^^",
    ]


def test_colour_adds_nothing_but_colour():
    coloured = render(FULL, colour=True)
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == render(FULL) != coloured


def test_json():
    place = {"file": "k.sarek", "line": 2, "column": 9, "end_line": 2, "end_column": 13}
    note = {"file": "k.sarek", "line": 1, "column": 5, "end_line": 1, "end_column": 9, "message": "it is here"}
    said = {"severity": "error", "code": "unknown-name", "message": FULL.message, "hint": FULL.hint}
    assert to_json(FULL) == {**place, **said, "notes": [note]}


def test_the_marker_follows_tabs_and_wide_and_combining_characters():
    assert excerpt("x", "\t核e\u0301\tx") == ["   1 |     核e\u0301 x", "     |         ^"]


def test_a_span_of_several_lines_is_marked_on_its_first():
    assert excerpt("b c\nd", "a b c\nd") == ["   1 | a b c", "     |   ^^^"]


def test_an_empty_file():
    assert excerpt("", "") == ["   1 |", "     | ^"]


def test_a_long_line_is_windowed():
    line, marker = excerpt("here", "a" * 5000 + "here" + "b" * 5000)
    assert len(line) < 140
    assert line.startswith("   1 | ...a") and line.endswith("b...")
    assert marker.index("^^^^") == line.index("here")


def test_control_characters_cannot_reach_the_terminal():
    shown = render(Diagnostic("syntax", "a\x1b[2J", span_of("x", "\x1b\u202e x", "a\nb"), severity="warning"))
    assert shown.split("\n") == [
        r"a\nb:1:4: warning[syntax]: a\x1b[2J",
        r"   1 | \x1b\u202e x",
        r"     |            ^",
    ]
