"""Turns a file's bytes, however an editor saved them, into a `Source`."""

import json
from pathlib import Path

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.diagnostics.span import Source, Span

STANDARD_INPUT = "<stdin>"


def read_source(path: str | Path, *, name: str | None = None, is_library: bool = False) -> Source:
    """Reads a file, or raises `OSError`. Diagnostics call the file `name` if that is given, and otherwise `path`."""
    return decode_source(str(path) if name is None else name, read_bytes(path), is_library=is_library)


def read_bytes(path: str | Path) -> bytes:
    """Reads no more than it takes to see that a file is too large."""
    with Path(path).open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def decode_source(name: str, data: bytes, *, is_library: bool = False) -> Source:
    """Reads UTF-8, UTF-16 and UTF-32. An invalid byte becomes U+FFFD, which does no harm in a comment."""
    if len(data) > MAX_FILE_BYTES:
        first_line = data[:80].partition(b"\n")[0].decode(errors="replace")
        raise error(
            "limit",
            f"this file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB",
            Span(Source(name, first_line), 0, 0),
            "split it into modules",
        )
    return source_from_text(name, data.decode(json.detect_encoding(data), "replace"), is_library=is_library)


def source_from_text(name: str, text: str, *, is_library: bool = False) -> Source:
    """Makes a source of decoded text, removing a byte-order mark and normalising the line ends."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Source(name, text, is_library=is_library)
