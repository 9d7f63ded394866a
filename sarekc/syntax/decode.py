"""Turns a file's bytes, however an editor saved them, into a `Source`."""

import codecs
from pathlib import Path

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.diagnostics.span import Source, Span

# The little-endian mark of UTF-32 starts with that of UTF-16, so it comes first.
_WIDE_ENCODINGS = (
    ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
)
_SNIFFED = 64


def read_source(path: str | Path, *, name: str | None = None, is_library: bool = False) -> Source:
    """Raises `OSError` for a file that cannot be read. Diagnostics call it `name`, or else `path`."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    return decode_source(str(path) if name is None else name, data, is_library=is_library)


def decode_source(name: str, data: bytes, *, is_library: bool = False) -> Source:
    """A byte-order mark names the encoding. Without one a line is UTF-8 if it can be, and else Windows' Latin-1."""
    if len(data) > MAX_FILE_BYTES:
        first_line = data[:80].partition(b"\n")[0].decode(errors="replace")
        raise error(
            "limit",
            f"this file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB",
            Span(Source(name, first_line), 0, 0),
            "split it into modules",
        )
    source = source_from_text(name, _decode(data), is_library=is_library)
    if (zero := source.text.find("\0", 0, _SNIFFED)) >= 0:
        hint = "if it is UTF-16, it lacks a byte-order mark; save it as UTF-8"
        raise error("syntax", "this is not a text file", Span(source, zero, zero + 1), hint)
    return source


def source_from_text(name: str, text: str, *, is_library: bool = False) -> Source:
    """For text that is already decoded, but may still have a byte-order mark or other line ends."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Source(name, text, is_library=is_library)


def _decode(data: bytes) -> str:
    for encoding, marks in _WIDE_ENCODINGS:
        if data.startswith(marks):
            return data.decode(encoding, errors="replace")
    return "".join(map(_decode_line, data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)))


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")
