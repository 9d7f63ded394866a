"""Finds where parsing can go on after a syntax error. Indentation is the guide, since brackets may be the error."""

from bisect import bisect_right
from typing import NamedTuple, cast

from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import ast
from sarekc.syntax.lalr import Parse
from sarekc.syntax.lexer import ITEM_STARTS, Token, starts_line
from sarekc.syntax.skipped import skipped_item


class OpenItem(NamedTuple):
    """An unfinished item. `entry` is where the items before it are on the stack, and `first` is its first token."""

    entry: int
    first: int


def column(source: Source, token: Token) -> int:
    return Span(source, token.start, token.end).column


def open_items(parse: Parse) -> list[OpenItem]:
    """The unfinished item of the file and of each `struct` on the stack, outermost first."""
    structs = [entry for entry, value in enumerate(parse.values) if _is_token(value, "struct")]
    firsts = [*parse.firsts, parse.position]
    entries = [0, *(struct + 1 for struct in structs)]
    return [OpenItem(entry, firsts[entry + 1]) for entry in entries if entry < len(parse.values)]


def is_follow_on_error(stopped: Parse) -> bool:
    """Whether the parser stopped only because it went on in the middle of a body that is not indented."""
    return stopped.tokens[stopped.position].kind in ("in", "end") and stopped.unfinished_before("type") is not None


def skip_broken_item(parse: Parse, stopped: Parse, *, to_the_end: bool) -> Parse:
    """A parse that has an `ast.Skipped` in place of the broken item, and stands at the next item beside or outside it.

    `parse` has the values so far, and `stopped` has the stack as it was before the token that did not fit.
    """
    source, tokens = parse.source, parse.tokens
    outermost, *inner = open_items(stopped) or [OpenItem(0, 0)]
    still_open = (item for item in reversed(inner) if tokens[item.first].kind != "end" or item.first == parse.position)
    innermost = next((item for item in still_open if item.entry in parse.restarts), outermost)
    broken, resume = (outermost, len(tokens) - 1) if to_the_end else _next_item(stopped, outermost, innermost)
    items = cast(list[ast.Item], parse.values[broken.entry]) if parse.values else []
    first = _start_of_definition(parse, items, broken.first)
    while items and items[-1].span.start >= tokens[first].start:
        items.pop()
    if first < resume:
        items.append(skipped_item(source, tokens[first:resume]))
    resumed = parse.restarts[broken.entry].copy() if broken.entry else Parse.start(source, tokens, "file")
    resumed.position, resumed.restarts = resume, parse.restarts
    resumed.feed("RECOVERED_ITEMS", items, parse.depths[broken.entry] if parse.values else 0)
    return resumed


def _next_item(stopped: Parse, outermost: OpenItem, innermost: OpenItem) -> tuple[OpenItem, int]:
    """Which of the two items to give up, and the index of the token at which to go on."""
    source, tokens = stopped.source, stopped.tokens
    outer_column, inner_column = (column(source, tokens[item.first]) for item in (outermost, innermost))
    for index in range(max(stopped.position, innermost.first + 1), len(tokens)):
        token = tokens[index]
        if not (token.kind in ITEM_STARTS or token.kind == "end") or not starts_line(source.text, tokens, index):
            continue
        here = column(source, token)
        if token.kind == "end":
            if innermost != outermost and here < inner_column:
                return innermost, index
        elif here <= outer_column:
            return outermost, index
        elif here == inner_column:
            return innermost, index
    return outermost, len(tokens) - 1


def _start_of_definition(parse: Parse, items: list[ast.Item], first: int) -> int:
    """The first token of the definition that the writer meant the broken item to be part of.

    If the `;` before a local `let` is missing, the definition seems to end there, and the `let` seems to be the next
    item. The part before it parses, but its type would be wrong. So an item that starts further right than an earlier
    one is taken to belong to it.
    """
    source, tokens = parse.source, parse.tokens
    indentation = column(source, tokens[first])
    for item in reversed(items):
        if isinstance(item, ast.Skipped):
            break
        start = bisect_right(tokens, item.span.start, key=lambda token: token.start) - 1
        while tokens[start].kind not in ITEM_STARTS and tokens[start].kind != "FLOATING_ATTRIBUTE":
            start -= 1
        if column(source, tokens[start]) < indentation:
            return start
    return first


def _is_token(value: object, kind: str) -> bool:
    return isinstance(value, Token) and value.kind == kind
