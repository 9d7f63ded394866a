"""Puts a user's text into C, where it must stay text."""

# C99 promises no more than 4,095 characters in a string.
_LONGEST_STRING = 4000
_ESCAPES = {ord("\n"): "\\n", **{ord(character): f"\\{character}" for character in '"\\?'}}


def comment_text(text: str) -> str:
    """Safe inside `/* */`, and free of trigraphs."""
    return ascii(text)[1:-1].replace("\\'", "'").replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")


def string_literal(text: str) -> str:
    """The text in UTF-8. If it is too long for C, it is cut and ends with `...`."""
    data = text.encode(errors="surrogateescape")
    if len(data) > _LONGEST_STRING:
        data = data[:_LONGEST_STRING].decode(errors="ignore").encode() + b"..."
    pieces = (_ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in data)
    return f'"{"".join(pieces)}"'
