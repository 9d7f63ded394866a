"""Converts between the protocol's positions and offsets in text.

A line ends at LF, CRLF or CR, and nowhere else. pygls uses `str.splitlines`, which also ends one at a form feed or at
U+2028, so its documents are not used. A column counts the code units of the encoding that the client chose.
"""

import json
import re
from bisect import bisect_right
from pathlib import Path

from lsprotocol import types

_LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Columns:
    """Counts columns in one of the protocol's encodings."""

    def __init__(self, encoding: str) -> None:
        self._codec, self._unit = _CODECS[encoding]

    def of(self, text: str) -> int:
        return len(text.encode(self._codec, "surrogatepass")) // self._unit

    def characters(self, line: str, column: int) -> int:
        """How many whole characters come before a column. A column past the end of the line means its end."""
        return bisect_right(range(1, len(line) + 1), column, key=lambda count: self.of(line[:count]))

    def offset(self, text: str, position: types.Position) -> int:
        """The offset of a position in text with any line ends. A line past the end of the text means its end."""
        start = 0
        for number, ending in enumerate(_LINE_END.finditer(text + "\r")):
            if number == position.line:
                return start + self.characters(text[start : ending.start()], position.character)
            start = ending.end()
        return len(text)


def line_end(text: str) -> str:
    """The line end that a text uses, going by its first."""
    first = _LINE_END.search(text)
    return first[0] if first else "\n"


def as_latin_1(path: Path, line: int, before: str) -> str:
    """What an editor will see of the start of a line, which the compiler read as `before`, once it opens the file.

    The compiler reads an invalid byte as U+FFFD. An editor that is to keep such bytes reads each byte of the file as a
    character, so its columns are different.
    """
    try:
        data = path.read_bytes()
        data.decode(json.detect_encoding(data))
    except OSError:
        pass
    except UnicodeDecodeError as invalid:
        if invalid.encoding == "utf-8":
            raw = b"".join(data.splitlines()[line : line + 1])
            sizes = range(1, len(raw) + 1)
            size = bisect_right(sizes, len(before), key=lambda size: len(raw[:size].decode(errors="replace")))
            return raw[:size].decode("latin-1")
    return before
