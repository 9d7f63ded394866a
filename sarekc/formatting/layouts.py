"""The table from a rule of the grammar to the function in `style` that lays it out, and what those functions share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sarekc.formatting.document import Break, Document
from sarekc.syntax.concrete import Node
from sarekc.syntax.lexer import Token

Tree = Any
"""A part of a concrete tree. The grammar, and so each function's parameters, say which kind."""

Layout = Callable[..., Document]
_LAYOUTS: dict[str, Layout] = {}


def document(tree: Tree) -> Document:
    if isinstance(tree, Node):
        return _LAYOUTS[tree.rule](*tree.parts)
    return tree if isinstance(tree, Token) else [document(part) for part in tree]


def lays_out(rules: str) -> Callable[[Layout], Layout]:
    """Registers a function for some rules. Its arguments are the parts of a node."""

    def register(layout: Layout) -> Layout:
        _LAYOUTS.update(dict.fromkeys(rules.split(), layout))
        return layout

    return register


def has_rule(tree: Tree, *rules: str) -> bool:
    return isinstance(tree, Node) and tree.rule in rules


def each_after(separator: Break, trees: Iterable[Tree]) -> list[Document]:
    """Leaves out an optional part that is absent."""
    return [[separator, document(tree)] for tree in trees if tree]


def separated(trees: Sequence[Tree], before: Document, after: Document) -> list[Document]:
    """Lays out a list whose every second part is a separator."""
    return [[before, tree, after] if index % 2 else document(tree) for index, tree in enumerate(trees)]
