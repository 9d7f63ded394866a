"""Finds the comment that documents a definition."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from sarekc.diagnostics.span import Span

# What may stand before a name on the line that defines it. Anything else makes the name a parameter or a later part.
_HEADING = re.compile(
    r"\s*(?:(?:let(?:%\w+)?|and|rec|type|nonrec|module|mutable)\b\s*|\[@[^\]]*\]\s*|'\w+[\s,)]*|[(|{]\s*)*"
)
_CODE = re.compile(r"\[((?:[^\[\]`]|\[[^\[\]`]*\])+)\]")


def documentation_of(name: Span, comments: Sequence[Span]) -> str:
    """The comment on the lines just above a definition, or else the one that ends its first line.

    The result has a line for each paragraph, and OCaml's `[code]` becomes code in backticks, as in a diagnostic.
    """
    text = name.source.text
    line_start = text.rfind("\n", 0, name.start) + 1
    if not _HEADING.fullmatch(text, line_start, name.start):
        return ""
    after = bisect_left(comments, name.start, key=lambda comment: comment.start)
    for comment in comments[max(after - 1, 0) : after]:
        is_alone = not comment.source.lines[comment.line - 1][: comment.column - 1].strip()
        if is_alone and re.fullmatch(r"[ \t]*\n", text[comment.end : line_start]):
            return _prose(comment)
    for comment in comments[after : after + 1]:
        if comment.line == name.line and not text[comment.end : comment.end + 80].partition("\n")[0].strip():
            return _prose(comment)
    return ""


def documentation_of_file(comments: Sequence[Span]) -> str:
    """The comment that a file starts with."""
    return next((_prose(each) for each in comments[:1] if not each.source.text[: each.start].strip()), "")


def _prose(comment: Span) -> str:
    """Each item of a list is a paragraph, and so is each line of a block of code, which OCaml writes `{[ ... ]}`."""
    paragraphs: list[str] = []
    for number, part in enumerate(re.split(r"(?s)\{\[(.*?)\]\}", comment.text[1:-1].strip("*"))):
        if number % 2:
            paragraphs += (f"`{line.strip()}`" for line in part.split("\n") if line.strip())
        else:
            texts = re.split(r"\n\s*\n|\n(?=\s*[-+] )", part)
            paragraphs += (_CODE.sub(r"`\1`", " ".join(text.split())) for text in texts if text.strip())
    return "\n".join(paragraphs)
