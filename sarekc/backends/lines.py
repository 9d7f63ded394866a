"""Puts rendered templates together in linear time, keeping for each line the source that it came from.

A nested body reaches a template as a one-line placeholder. At the end it is put there, at that line's indentation.
"""

from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from sarekc.diagnostics.span import Span

PLACEHOLDER = "\0"


class Piece(NamedTuple):
    """One or more lines, without the last newline."""

    text: str
    origin: Span | None


class Bodies:
    def __init__(self) -> None:
        self._bodies: list[list[Piece]] = []

    def placeholder(self, pieces: list[Piece]) -> str:
        self._bodies.append(pieces)
        return f"{PLACEHOLDER}{len(self._bodies) - 1}"

    def lines(self, whole: Piece) -> list[Piece]:
        found: list[Piece] = []
        self._expand(whole, "", found)
        return found

    def _expand(self, piece: Piece, indentation: str, found: list[Piece]) -> None:
        for line in piece.text.split("\n"):
            margin, is_placeholder, number = line.partition(PLACEHOLDER)
            if is_placeholder:
                for inner in self._bodies[int(number)]:
                    self._expand(inner, indentation + margin, found)
            else:
                found.append(Piece(indentation + line if line else "", piece.origin))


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
    name = path.name if path.is_absolute() else path.as_posix()
    return "".join(letter if " " <= letter <= "~" and letter not in '"\\?' else "_" for letter in name)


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
