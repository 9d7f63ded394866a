"""Guesses which names a definition that does not parse was meant to define, so that their uses are not blamed too.

A name too many only puts off some errors until the syntax is fixed, whereas a name too few gives a false error.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from sarekc.diagnostics.span import Source, Span
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.syntax import ast
from sarekc.syntax.lexer import ITEM_STARTS, LETS, Token, starts_line

_WORD = re.compile(r"[A-Za-z_][\w']*", re.ASCII)
_LONGEST_HEADING = 100
_NEVER_NAMES = frozenset(("(", ")", ",", ":", "->", "_", "UPPER", "NUMBER", "STRING", "TYPE_VARIABLE"))


def skipped_text(source: Source, start: int, end: int) -> ast.Skipped:
    """Skips text whose structure is unknown, so that any word in it may be a name."""
    return ast.Skipped((), frozenset(_WORD.findall(source.text, start, end)), False, Span(source, start, end))


def skipped_item(source: Source, tokens: Sequence[Token]) -> ast.Skipped:
    """Skips tokens that start with a broken item, and may go on through others that it swallowed."""
    span = Span(source, tokens[0].start, max(token.end for token in tokens))
    names: list[tuple[ast.Namespace, str]] = []
    possible: set[str] = set()
    opens_module = False
    indentation = _indentation(span)

    def starts_outer_line(index: int) -> bool:
        return starts_line(source.text, tokens, index) and source.position(tokens[index].start)[1] <= indentation

    for start, end in pairwise([*_item_starts(tokens), len(tokens)]):
        item = tokens[start:end]
        if len(item) > 1 and item[0].kind == "let" and item[1].kind in ("open", "module"):
            item = item[1:]
        if start == 0 or starts_outer_line(start):
            names += _defined(item)
        else:
            possible.update(name for _, name in _defined(item))
        opens_module |= item[0].kind in ("open", "include") or _is_misspelt_open(item[0])
        # A stray `let` in a type's definition cuts off the fields or constructors that follow it.
        is_rest_of_type = tokens[0].kind == "type" and not starts_outer_line(start)
        if item[0].kind not in LETS or item[0].kind == "let%sarek_include" or is_rest_of_type:
            possible.update(_words(source, item))
    for index, token in enumerate(tokens):
        # An unclosed comment or string hides definitions, and so does a misspelt or missing `let`.
        if token.kind in ("OPEN_COMMENT", "OPEN_STRING") or (token.kind == "STRING" and "\n" in token.text):
            possible.update(_WORD.findall(source.text, token.start, token.end))
        elif (token.kind not in ITEM_STARTS and starts_outer_line(index)) or _is_stray_rec(tokens, index):
            possible.update(_WORD.findall(source.lines[source.position(token.start)[0] - 1]))
    return ast.Skipped(tuple(dict.fromkeys(names)), frozenset(possible), opens_module, span)


def skipped_host_item(source: Source, tokens: Sequence[Token]) -> ast.Skipped:
    """Skips a broken definition of a host file.

    A stray keyword or bracket can cut a definition in two, and the half that has no Sarek attribute then passes for
    OCaml. So any word on the first or last line may be a name.
    """
    item = skipped_item(source, tokens)
    if any(namespace == "kernel" for namespace, _ in item.names):
        return item
    lines = source.lines[item.span.line - 1], source.lines[source.position(item.span.end)[0] - 1]
    return replace(item, possible_names=item.possible_names.union(*map(_WORD.findall, lines)))


def _is_stray_rec(tokens: Sequence[Token], index: int) -> bool:
    return tokens[index].kind == "rec" and tokens[index - 1].kind not in ("let", "]")


def _is_misspelt_open(token: Token) -> bool:
    return token.kind in ("LOWER", "UPPER") and did_you_mean(token.text, ["open"]) is not None


def _indentation(span: Span) -> int:
    """The column at which the text of a span's first line starts."""
    line = span.source.lines[span.line - 1]
    return len(line) - len(line.lstrip()) + 1


def _item_starts(tokens: Sequence[Token]) -> list[int]:
    """The first token, and each keyword that may start an item. A `let` that has its `in` is local, and does not."""
    starts = {0}
    open_lets = []
    for index, token in enumerate(tokens[1:], 1):
        if index <= 2 and tokens[index - 1].kind == "(":
            continue  # This is within the first name, as in `let ( let + ) a b`.
        if token.kind in LETS:
            open_lets.append(index)
        elif token.kind == "in" and open_lets:
            open_lets.pop()
        elif token.kind in ITEM_STARTS and tokens[index - 1].kind != "let":
            starts.add(index)
    return sorted(starts.union(open_lets))


def _defined(item: Sequence[Token]) -> Iterator[tuple[ast.Namespace, str]]:
    kind = item[0].kind
    headings = [_heading(item, index + 1) for index, token in enumerate(item) if index == 0 or token.kind == "and"]
    if kind in ("let%kernel", "let%pipeline") or (kind == "let" and any(token.kind == "[%kernel" for token in item)):
        yield from (("kernel", name) for name in _bound_names(headings[0]))
    elif kind in LETS:
        yield from (("value", name) for heading in headings for name in _bound_names(heading))
    elif kind == "module":
        yield from (("module", token.text) for token in headings[0][:2] if token.kind == "UPPER")
    elif kind == "type":
        yield from (("type", token.text) for heading in headings for token in heading if token.kind == "LOWER")
        for token, after in pairwise([*item, item[0]]):
            if token.kind == "LOWER" and after.kind == ":":
                yield "field", token.text
            elif token.kind == "UPPER" and after.kind != ".":
                yield "constructor", token.text


def _heading(item: Sequence[Token], start: int) -> list[Token]:
    """The tokens from here up to the `=`, without attributes and `rec`."""
    heading = []
    in_attribute = False
    ends = ("=", "and", "{") if item[0].kind == "type" else ("=", "and")
    for token in takewhile(lambda token: token.kind not in ends, item[start : start + _LONGEST_HEADING]):
        if not in_attribute and token.kind not in ("ATTRIBUTE", "rec"):
            heading.append(token)
        in_attribute = token.kind == "ATTRIBUTE" or (in_attribute and token.kind != "]")
    return heading


def _bound_names(heading: Sequence[Token]) -> list[str]:
    """The name of a function or constant. In any other heading, every word and operator may be a name."""
    if heading and heading[0].kind == "LOWER" and not any(token.kind == "," for token in heading[1:2]):
        return [heading[0].text]
    return [token.text for token in heading if token.kind not in _NEVER_NAMES]


def _words(source: Source, item: Sequence[Token]) -> Iterator[str]:
    """Each word also with the other case of its first letter, since the wrong case may be the error."""
    for word in _WORD.findall(source.text, item[0].start, item[-1].end):
        yield from (word, word[0].swapcase() + word[1:])
