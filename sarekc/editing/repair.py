"""Makes a half-written definition parse, so that the type checker can say what the names in it mean.

A repair changes nothing before the cursor, except for a blanked line, so the offsets there stay as they are:

    let%kernel k (v : int32 vector) =              let%kernel k (v : int32 vector) =
      for i = 0 to 7 do                    ->        for i = 0 to 7 do
        let x = (v.(i| +                               let x = (v.(i ) ) in true done
"""

from collections.abc import Iterable, Iterator

from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.lalr import Parse
from sarekc.syntax.lexer import END, lex

# The first of these that the parser accepts is the next to be written. Each ends a construct or leads towards its end.
_ENDINGS = {
    **{kind: kind for kind in (")", "]", "|]", "}", "end", "done", "then", "do", "to", "with", "in", "->", "=")},
    "true": "true",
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


def repaired(source: Source, skipped: ast.Skipped, cut: int) -> str | None:
    """The text with a broken definition cut off at an offset and closed, or None if it is broken before that.

    If it is, one earlier line may be blanked: the one with the error, or the one before that.
    """
    text, start = source.text, skipped.span.start
    for head in _heads(text[start:cut]):
        if (ending := _ending(head)) is not None:
            return text[:start] + head + ending + text[max(skipped.span.end, cut) :]
    return None


def _heads(text: str) -> Iterator[str]:
    yield text
    parse = _read(text)
    lines = text.split("\n")
    failed = text.count("\n", 0, parse.tokens[parse.position].start)
    for line in (failed - 1, failed):
        if 0 < line < len(lines) - 1:
            yield "\n".join([*lines[:line], " " * len(lines[line]), *lines[line + 1 :]])


def _read(text: str) -> Parse:
    """A parse that has followed the grammar to the end of the text, or to the token that does not fit."""
    tokens = lex(text).tokens
    parse = Parse.start(Source("", text), tokens, "file").copy(builds=False)
    parse.read_up_to(len(tokens) - 1)
    return parse


def _ending(head: str) -> str | None:
    parse = _read(head)
    words: list[str] = []
    if parse.tokens[parse.position].kind != END:
        return None
    for _ in range(_MOST_ENDINGS):
        kind = next((kind for kind in (END, *_ENDINGS) if parse.copy(builds=False).feed(kind, None)), None)
        if kind is None or kind == END:
            return kind and "".join(f" {word}" for word in words)
        parse.feed(kind, None)
        words.append(_ENDINGS[kind])
    return None
