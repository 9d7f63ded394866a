"""Makes a half-written definition parse, so that the type checker can say what the names in it mean.

A repair changes nothing before the cursor, except for a blanked line, so the offsets there stay as they are:

    let%kernel k (v : int32 vector) =              let%kernel k (v : int32 vector) =
      for i = 0 to 7 do                    ->        for i = 0 to 7 do
        let x = (v.(i| +                               let x = (v.(i ) ) in (assert false) done
"""

from collections.abc import Iterable, Iterator

from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.lalr import Parse
from sarekc.syntax.lexer import END, lex

# The first of these that the parser accepts is the next to be written. Each ends a construct or leads towards its end.
# A missing expression is filled with one that has any type, so that it decides nothing.
_ENDINGS = {
    **{kind: kind for kind in (")", "]", "|]", "}", "end", "done", "then", "do", "to", "with", "in", "->", "=")},
    "_": "_",
    "true": "(assert false)",
    "LOWER": "_x",
    ":": ":",
    "UPPER": "X",
}
_MOST_ENDINGS = 500


def skipped_at(items: Iterable[ast.Item], offset: int) -> ast.Skipped | None:
    """The text with a syntax error that a character is in."""
    for item in items:
        if isinstance(item, ast.Skipped) and item.span.start <= offset <= item.span.end:
            return item
        if isinstance(item, ast.Module) and isinstance(item.body, tuple) and (inner := skipped_at(item.body, offset)):
            return inner
    return None


def repaired(text: str, start: int, end: int, cursor: int) -> str | None:
    """Cuts off the broken definition from `start` to `end` where it goes wrong, and closes it.

    If it goes wrong before the cursor, one earlier line may be blanked: that of the error, or the one before. The
    result is None if the cursor would be cut off all the same.
    """
    for candidate in _candidates(text[start:end], cursor - start):
        head = candidate[: _readable(candidate)]
        if start + len(head) >= cursor and (ending := _ending(head)) is not None:
            return text[:start] + head + ending + text[end:]
    return None


def _candidates(text: str, cursor: int) -> Iterator[str]:
    yield text
    lines = text.split("\n")
    failed = text.count("\n", 0, _readable(text))
    for line in (failed + 1, failed, failed - 1):
        if 0 < line < text.count("\n", 0, cursor):
            yield "\n".join([*lines[:line], " " * len(lines[line]), *lines[line + 1 :]])


def _readable(text: str) -> int:
    """The end of the last token that fits the grammar."""
    parse = _read(text)
    return parse.tokens[parse.position - 1].end if parse.position else 0


def _read(text: str) -> Parse:
    """A parse that has followed the grammar to the end of the text, or to the token that does not fit."""
    tokens = lex(text).tokens
    parse = Parse.start(Source("", text), tokens, "file").copy(builds=False)
    parse.read_up_to(len(tokens) - 1)
    return parse


def _ending(head: str) -> str | None:
    parse = _read(head)
    words: list[str] = []
    for _ in range(_MOST_ENDINGS):
        kind = next((kind for kind in (END, *_ENDINGS) if parse.copy(builds=False).feed(kind, None)), None)
        if kind is None or kind == END:
            return kind and "".join(f" {word}" for word in words)
        parse.feed(kind, None)
        words.append(_ENDINGS[kind])
    return None
