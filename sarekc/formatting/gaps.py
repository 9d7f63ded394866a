"""What the formatter takes from the text besides the tree: the comments and blank lines between the tokens."""

from collections.abc import Iterator, Sequence
from heapq import merge
from typing import NamedTuple

from sarekc.syntax.lexer import CLOSERS, END, PHRASE_ENDS, Token, lex

_SEQUENCE_ENDS = frozenset((*CLOSERS.values(), "in"))
_BEFORE_CASES = frozenset(("with", "function", "="))
_ARGUMENT_STARTS = frozenset(
    """LOWER UPPER NUMBER STRING TYPE_VARIABLE PREFIX true false begin _ ! ( { [| [%native""".split()  # noqa: SIM905
)


class LineComment(NamedTuple):
    """A comment that ends its line, or stands before one that does. With no `newlines` before it, it trails code."""

    text: str
    newlines: int


class Gap(NamedTuple):
    """What comes before a token, in this order.

    `suffixes` are comments inside a line that belong to the token before, as in `x (* why *) in`. `newlines` is the
    number of line ends after the `lines`. `prefixes` are comments that belong to this token, as in `f (* rows *) 4`.
    """

    suffixes: Sequence[str] = ()
    lines: Sequence[LineComment] = ()
    newlines: int = 0
    prefixes: Sequence[str] = ()


NO_GAP = Gap()


class Tokens(NamedTuple):
    """The tokens of a text. `gaps` has each gap that is not plain space, by the token after it."""

    text: str
    all: list[Token]
    optional: set[Token]
    comments: list[tuple[int, int]]
    gaps: dict[Token, Gap]

    @property
    def suffix_count(self) -> int:
        return sum(len(gap.suffixes) for gap in self.gaps.values())

    def content(self) -> tuple[list[tuple[str, str]], list[str]]:
        """All that formatting must preserve."""
        tokens = [(token.kind, spelling(token, self.text)) for token in self.all if token not in self.optional]
        return tokens, [self.text[start:end] for start, end in self.comments]


def read_tokens(text: str) -> Tokens:
    tokens, comments = lex(text)
    optional = _optional_tokens(tokens)
    return Tokens(text, tokens, optional, comments, dict(_gaps(text, tokens, optional, comments)))


def spelling(token: Token, text: str) -> str:
    """The token as it was written, less any spaces inside one such as `[@ inline` or `let %kernel`."""
    written = text[token.start : token.end]
    return written if token.kind == "STRING" else "".join(written.split())


def _optional_tokens(tokens: list[Token]) -> set[Token]:
    """The `|` before a first case and the `;` after a last element. The style decides where those are printed."""
    kept: list[Token] = []
    for token in tokens:
        if token.kind in _SEQUENCE_ENDS:
            while kept and kept[-1].kind == ";":
                kept.pop()
        if not (token.kind == "|" and kept and kept[-1].kind in _BEFORE_CASES):
            kept.append(token)
    return set(tokens).difference(kept)


def _gaps(
    text: str, tokens: list[Token], optional: set[Token], spans: list[tuple[int, int]]
) -> Iterator[tuple[Token, Gap]]:
    *code, end = tokens
    pieces = merge(code, (Token("", text[start:stop], start, stop) for start, stop in spans), key=lambda at: at.start)
    comments: list[LineComment] = []
    position, newlines, previous = 0, 1, END
    for piece in pieces:
        newlines = max(newlines, text.count("\n", position, piece.start))
        position = piece.end
        if not piece.kind:
            comments.append(LineComment(piece.text, newlines))
            newlines = 0
        elif piece not in optional:
            if comments or newlines > 1:
                gap = _gap(comments, newlines, previous in PHRASE_ENDS and piece.kind not in _ARGUMENT_STARTS)
                if gap.lines and piece.kind in (";", ","):
                    # A separator moves ahead of such comments, so that it does not start a line.
                    newlines, previous = max(newlines, 1), piece.kind
                    continue
                yield piece, gap
                comments = []
            newlines, previous = 0, piece.kind
    yield end, Gap(lines=comments)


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
