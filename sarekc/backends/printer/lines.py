"""Puts rendered templates together in linear time, keeping for each line the source that it came from.

A nested body reaches a template as a one-line placeholder. At the end it is put there, at that line's indentation.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from sarekc.diagnostics.span import Span

_PLACEHOLDER = "\0"
_ORIGIN_MARK = "\1"
_AT_MARGIN = "\2"
_WIDTH = 120
_NARROWEST = 40
# Where a line may be broken, best first. The break falls on the first space of the match.
_BREAK_OR_BRACKET = re.compile(r"[(\[{]|[)\]}]|(?<=,) | (\?|:|\|\||&&|[|+-]|\*) ")
_BREAK_RANKS = {None: 0, "?": 1, ":": 1, "||": 2, "&&": 3, "|": 4, "+": 5, "-": 5, "*": 6}


class Piece(NamedTuple):
    """One or more lines, without the last newline."""

    text: str
    origin: Span | None


class Bodies:
    def __init__(self) -> None:
        self._bodies: list[list[Piece]] = []
        self._origins: list[Span] = []

    def placeholder(self, pieces: list[Piece]) -> str:
        self._bodies.append(pieces)
        return f"{_PLACEHOLDER}{len(self._bodies) - 1}"

    def origin_mark(self, origin: Span) -> str:
        """Put at the end of a line, this gives it another origin than the lines round it."""
        self._origins.append(origin)
        return f"{_ORIGIN_MARK}{len(self._origins) - 1}"

    def lines(self, whole: Piece) -> list[Piece]:
        found: list[Piece] = []
        self._expand(whole, "", found)
        return found

    def _expand(self, piece: Piece, indentation: str, found: list[Piece]) -> None:
        for line in piece.text.split("\n"):
            margin, is_placeholder, number = line.partition(_PLACEHOLDER)
            if is_placeholder:
                for inner in self._bodies[int(number)]:
                    self._expand(inner, indentation + margin, found)
                continue
            if line.startswith(_AT_MARGIN):
                found.append(Piece(line[1:], piece.origin))
                continue
            text, is_marked, number = line.partition(_ORIGIN_MARK)
            origin = self._origins[int(number)] if is_marked else piece.origin
            # Only statements are broken, and none that has a string, a comment or a directive in it.
            if indentation and len(indentation) + len(text) > _WIDTH and not re.search(r'["#]|//', text):
                found.extend(Piece(part, origin) for part in _wrapped(indentation + text))
            else:
                found.append(Piece(indentation + text if text else "", origin))


def _wrapped(line: str) -> Iterator[str]:
    """Each break is the latest of the best that fit: inside the fewest brackets, and at the loosest operator."""
    margin = len(line) - len(line.lstrip())
    room = max(_WIDTH - margin - 8, _NARROWEST)
    depth, breaks = 0, []
    for match in _BREAK_OR_BRACKET.finditer(line, margin):
        if match[0][0] == " ":
            breaks.append((match.start(), depth, _BREAK_RANKS[match[1]]))
        else:
            depth += 1 if match[0] in "([{" else -1
    start, indentation, first = margin, " " * margin, 0
    while len(line) - start > room and first < len(breaks):
        end = max(first + 1, bisect_right(breaks, (start + room,), first))
        fitting = [index for index in range(first, end) if breaks[index][0] - start >= room // 4] or [end - 1]
        best = min(reversed(fitting), key=lambda index: breaks[index][1:])
        yield indentation + line[start : breaks[best][0]]
        start, indentation, first = breaks[best][0] + 1, " " * (margin + 8), best + 1
    yield indentation + line[start:]


def at_margin(line: str) -> str:
    """A line that is not indented with the body around it."""
    return _AT_MARGIN + line


def without_marks(text: str) -> str:
    """The user's own target code, made safe to go through `Bodies`."""
    return text.replace(_PLACEHOLDER, "").replace(_ORIGIN_MARK, "").replace(_AT_MARGIN, "")


def with_line_directives(lines: Iterable[Piece]) -> Iterator[Piece]:
    """Adds a `#line` wherever the compiler's own count would be wrong."""
    counted: tuple[str, int] | None = None
    for line in lines:
        if line.origin and line.text and not line.text.lstrip().startswith("#"):
            name, number = file_name(line.origin), line.origin.line
            if counted != (name, number):
                yield Piece(f'#line {number} "{name}"', None)
            counted = (name, number)
        counted = counted and (counted[0], counted[1] + 1)
        yield line


def file_name(span: Span) -> str:
    """The name of a span's file, fit for a string literal. An absolute path would tie the output to one machine."""
    path = PurePath(span.source.name)
    name = path.name if path.anchor else path.as_posix()
    return "".join(letter if letter.isprintable() and letter not in '"\\?' else "_" for letter in name)


def comment_text(text: str) -> str:
    """One line of ASCII that cannot end a `//` comment, or carry it on to the next line."""
    shown = "".join(letter if " " <= letter <= "~" else "?" if letter > "~" else " " for letter in text)
    return shown.replace("\\", "/").replace("??/", "?/").rstrip("?/ ")


def string_literal(text: str) -> str:
    """A question mark is escaped because two of them may start a trigraph."""
    escapes = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "?": "\\?"}
    data = text.replace("\0", "").encode(errors="surrogateescape")
    body = "".join(escapes.get(chr(byte)) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in data)
    return f'"{body}"'
