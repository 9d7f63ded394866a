"""What the formatter takes from the text besides the tree: the comments and blank lines between the tokens."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from sarekc.syntax.lexer import CLOSERS, END, PHRASE_ENDS, Token, lex

MARGIN = re.compile(r"(?<=\n)[ \t]*+(?!\n)")
"""The indentation of each later line of a comment that is not blank."""

_COMMENT = "COMMENT"
_SEPARATORS = (";", ",")
_SEQUENCE_ENDS = frozenset((*CLOSERS.values(), "in"))
_ATTRIBUTE_OPENERS = {"ATTRIBUTE": "[@", "ITEM_ATTRIBUTE": "[@@", "FLOATING_ATTRIBUTE": "[@@@"}
_BEFORE_CASES = frozenset(("with", "function", "="))
_ARGUMENT_STARTS = frozenset(
    """LOWER UPPER NUMBER STRING TYPE_VARIABLE PREFIX true false begin _ ! ( { [| [%native""".split()  # noqa: SIM905
)


class LineComment(NamedTuple):
    """A comment that ends its line, or stands before one that does. With no `newlines` before it, it trails code.

    `column` is where it was written, if it starts a line or has several. There is a tab stop at every eighth.
    """

    text: str
    newlines: int
    column: int


class Gap(NamedTuple):
    """What comes before a token, in this order.

    `suffixes` are comments inside a line that belong to the token before, as in `x (* why *) in`. `newlines` is the
    number of line ends after the `lines`. `prefixes` are comments that belong to this token, as in `f (* rows *) 4`.
    `margin` is the indentation of the token's line.
    """

    suffixes: Sequence[str] = ()
    lines: Sequence[LineComment] = ()
    newlines: int = 0
    prefixes: Sequence[str] = ()
    margin: int = 0


NO_GAP = Gap()


class Tokens(NamedTuple):
    """The tokens of a text. `gaps` has each gap that is not plain space, by the token after it."""

    all: list[Token]
    optional: set[Token]
    comments: list[str]
    gaps: dict[Token, Gap]

    @property
    def suffix_count(self) -> int:
        return sum(len(gap.suffixes) for gap in self.gaps.values())

    def content(self) -> tuple[list[tuple[str, str]], list[str]]:
        """All that formatting must preserve."""
        tokens = [(token.kind, token.text) for token in self.all if token not in self.optional]
        return tokens, [MARGIN.sub("", comment) for comment in self.comments]


def read_tokens(text: str) -> Tokens:
    tokens, spans = lex(text)
    comments = [Token(_COMMENT, text[start:end], start, end) for start, end in spans]
    optional = _optional_tokens(tokens)
    return Tokens(tokens, optional, [each.text for each in comments], dict(_gaps(text, tokens, optional, comments)))


def spelling(token: Token) -> str:
    """The token as it was written, less any spaces inside one such as `[@ inline` or `let %kernel`."""
    return _ATTRIBUTE_OPENERS.get(token.kind, "") + token.text


def _optional_tokens(tokens: list[Token]) -> set[Token]:
    """The `|` before a first case and the `;` after a last element. The style decides where those are printed."""
    kept: list[Token] = []
    # For each open `[`, whether cases may come next, since attributes can stand between `function` and its first `|`.
    outer: list[bool] = []
    awaits_cases = False
    for token in tokens:
        while token.kind in _SEQUENCE_ENDS and kept and kept[-1].kind == ";":
            kept.pop()
        if not (awaits_cases and token.kind == "|"):
            kept.append(token)
        if CLOSERS.get(token.kind) == "]":
            outer.append(awaits_cases and token.kind == "ATTRIBUTE")
        awaits_cases = outer.pop() if token.kind == "]" and outer else token.kind in _BEFORE_CASES
    return set(tokens).difference(kept)


def _gaps(
    text: str, tokens: list[Token], optional: set[Token], all_comments: list[Token]
) -> Iterator[tuple[Token, Gap]]:
    *code, end = tokens
    comments: list[LineComment] = []
    position, margin, newlines, previous, spans_lines = 0, 0, 1, END, False
    for piece in sorted(code + all_comments, key=attrgetter("start")):
        newlines = max(newlines, text.count("\n", position, piece.start))
        position = piece.end
        if newlines:
            margin = _column(text, piece)
        if piece.kind == _COMMENT:
            comments.append(LineComment(piece.text, newlines, _column(text, piece) if "\n" in piece.text else margin))
            newlines, spans_lines = 0, spans_lines or newlines > 0 or "\n" in piece.text
        elif piece in optional:
            continue
        elif piece.kind in _SEPARATORS and comments and (spans_lines or newlines):
            # The comments wait for the next token, so that the separator comes before them and starts no line.
            newlines, previous = max(newlines, 1), piece.kind
        else:
            if comments or newlines > 1:
                follows_phrase = previous in PHRASE_ENDS and piece.kind not in _ARGUMENT_STARTS
                yield piece, _gap(comments, newlines, follows_phrase)._replace(margin=margin)
                comments = []
            newlines, previous, spans_lines = 0, piece.kind, False
    yield end, Gap(lines=comments)


def _column(text: str, piece: Token) -> int:
    return len(text[text.rfind("\n", 0, piece.start) + 1 : piece.start].expandtabs())


def _gap(comments: list[LineComment], newlines: int, follows_phrase: bool) -> Gap:
    """`follows_phrase` says that the next token is such as `in`, `)` or an operator, which no comment describes."""
    following = [*(comment.newlines for comment in comments), newlines][1:]
    lines = max(
        (index + 1 for index, comment in enumerate(comments) if following[index] or "\n" in comment.text), default=0
    )
    if follows_phrase and comments:
        if lines or comments[0].newlines:
            return Gap(lines=comments, newlines=newlines)
        return Gap(suffixes=[comment.text for comment in comments])
    prefixes = comments[lines:]
    return Gap((), comments[:lines], prefixes[0].newlines if prefixes else newlines, [each.text for each in prefixes])
