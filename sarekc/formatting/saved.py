"""Formats a file's bytes, and saves the result the way that its editor saved the original."""

import json
import re
from collections import Counter

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.diagnostics.span import Span
from sarekc.formatting import format_source
from sarekc.syntax.decode import decode_source, source_from_text
from sarekc.syntax.parser import parse_file

_BYTE_ORDER_MARK = "\ufeff"


def format_bytes(name: str, data: bytes) -> bytes:
    """Keeps the encoding, any byte-order mark, the commonest line end, and bytes that are not UTF-8.

    Raises `CompileError` as `format_source` does, and for a file that could not be saved or read back whole.
    """
    as_compiled = decode_source(name, data)
    encoding = _encoding(data)
    handler = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    try:
        text = data.decode(encoding, handler)
    except UnicodeDecodeError:
        parse_file(as_compiled)
        place = as_compiled.text.index("\ufffd")
        raise error("syntax", f"this is not {encoding.upper()}", Span(as_compiled, place, place + 1)) from None
    source = source_from_text(name, text)
    if source.text != as_compiled.text:
        parse_file(as_compiled)  # So that a diagnostic shows a damaged character as the other commands do.
    formatted = format_source(source)
    if formatted == source.text:
        return data
    line_end = Counter(re.findall(r"\r\n|\r|\n", text) or ["\n"]).most_common(1)[0][0]
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    result = (mark + formatted.replace("\n", line_end)).encode(encoding, handler)
    if len(result) > MAX_FILE_BYTES:
        message = f"formatting would make this file larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise error("limit", message, Span(as_compiled, 0, 0), "split it into modules")
    return result


def _encoding(data: bytes) -> str:
    """A codec that has a fixed byte order, and treats a byte-order mark as an ordinary character."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-le" if data.startswith(b"\xff\xfe") else f"{encoding}-be"
    return encoding
