"""Says where tokens stand on the page. The syntax tree has neither keywords nor brackets, so the tokens are needed."""

from bisect import bisect_left

from sarekc.diagnostics.span import Source, Span
from sarekc.syntax.lexer import lex

_OPENERS = ("(", "begin")


class Layout:
    """The tokens of a file, which are known by their indices. Columns count from 0, with a tab stop at every eighth."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._tokens = lex(source.text).tokens
        self._margins = [line[: len(line) - len(line.lstrip())] for line in source.lines]

    def first(self, span: Span) -> int:
        return bisect_left(self._tokens, span.start, key=lambda token: token.start)

    def opening(self, span: Span) -> int:
        """The first token of a node, or of the brackets around it."""
        index = self.first(span)
        while self.kind(index - 1) in _OPENERS:
            index -= 1
        return index

    def is_bracketed(self, span: Span) -> bool:
        """This is exact only for a node that is the last part of its parent."""
        return self.kind(self.first(span) - 1) in _OPENERS

    def kind(self, index: int) -> str:
        return self._tokens[index].kind

    def span(self, index: int) -> Span:
        return Span(self._source, self._tokens[index].start, self._tokens[index].end)

    def line(self, index: int) -> int:
        return self.span(index).line

    def column(self, index: int) -> int:
        return self.indentation(index) + self._characters_after_margin(index)

    def indentation(self, index: int) -> int:
        """The indentation of a token's line."""
        return len(self._margins[self.line(index) - 1].expandtabs())

    def leads(self, index: int) -> bool:
        """Whether a token is the first thing on its line. After a comment, its column says nothing."""
        return self._characters_after_margin(index) == 0

    def anchor(self, index: int) -> int:
        """The token by which a keyword is lined up, such as the `end` of `end else if` or the `(` of `(match`."""
        while self.kind(index - 1) in (*_OPENERS, "else", "end", ")") and self.line(index - 1) == self.line(index):
            if self.kind(index - 1) in ("end", ")") and not self.leads(index - 1):
                break
            index -= 1
        return index

    def _characters_after_margin(self, index: int) -> int:
        line, column = self._source.position(self._tokens[index].start)
        return column - 1 - len(self._margins[line - 1])
