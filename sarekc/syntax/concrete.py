"""The concrete syntax tree, which has every token and is not desugared. It comes from the same parse as the AST."""

from __future__ import annotations

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.syntax.lalr import Constructor, Parse
from sarekc.syntax.lexer import Token
from sarekc.syntax.parser import check_brackets, parse_file

_NEW_LISTS = frozenset(("no_elements", "elements", "nothing", "yes", "no"))
_LONGER_LISTS = frozenset(("append", "append_binding", "items"))


class Node(NamedTuple):
    """One use of a rule. `rule` is its `-> name` in the grammar, or its own name if it has none.

    There is a part for each symbol of the rule: a `Token`, a `Node`, or a list of those. A repetition is one flat list
    that includes its separators, and something optional that is absent is an empty list. A rule that only passes one
    symbol on has no node.
    """

    rule: str
    parts: list[Any]


class _ConcreteParse(Parse):
    """Keeps a stack of concrete trees beside that of the AST, which is still built for the errors that it finds."""

    trees: list[Any]
    omitted: Container[object]

    def feed(self, kind: str, value: object, depth: int = 0) -> bool:
        fits = super().feed(kind, value, depth)
        self.trees.append(None if value in self.omitted else value)
        return fits

    def reduce(self, rule: str, constructor: Constructor | None, children: Sequence[object]) -> None:
        super().reduce(rule, constructor, children)
        base = len(self.trees) - len(children)
        if rule in _LONGER_LISTS:
            self.trees[base] += self.trees[base + 1 :]
            del self.trees[base + 1 :]
        else:
            parts = [part for part in self.trees[base:] if part is not None]
            is_passed_on = constructor is None and len(parts) == 1
            self.trees[base:] = parts if is_passed_on else [parts if rule in _NEW_LISTS else Node(rule, parts)]


def parse_concrete(source: Source, tokens: list[Token], omitted: Container[Token]) -> list[Node | Token]:
    """The items of a `.sarek` file, with any `;;`. Raises `CompileError` as `parse_file` does.

    `omitted` are tokens that the grammar makes optional. The tree is as it would be without them.
    """
    parse = _ConcreteParse.start(source, tokens, "file")
    parse.trees, parse.omitted = [], omitted
    with suppress(CompileError):
        check_brackets(source, tokens)
        if parse.read_up_to(len(tokens)):
            return list(parse.trees[0])
    parse_file(source)
    raise AssertionError("two parses of one file disagree")
