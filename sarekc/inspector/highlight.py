"""Splits code into lines of coloured pieces, with Pygments. The pieces are plain text: the template escapes them."""

import re
from itertools import groupby
from operator import itemgetter

from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype

from sarekc.backends.target import target_named
from sarekc.diagnostics.render import harmless

Piece = tuple[str, str]
"""A class of `page.css`, or "" for none, and its text."""

# The first that fits is taken.
_CLASSES = (
    (Token.Comment.Preproc, "keyword"),
    (Token.Comment.PreprocFile, "string"),
    (Token.Comment, "comment"),
    (Token.Keyword.Type, "type"),
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.String, "string"),
    (Token.Number, "number"),
    (Token.Name.Builtin.Pseudo, ""),
    (Token.Name.Function, "builtin"),
    (Token.Name.Builtin, "builtin"),
    (Token.Name.Namespace, "type"),
    (Token.Name.Class, "type"),
)

# What Sarek adds to OCaml. Each target's description has what it adds to its own lexer.
_SAREK_WORDS = (
    r"(?P<keyword>mut|true|false)|(?P<type>u?int(?:8|16|32|64)|b?float(?:16|32|64)|vector|matrix|tensor[34]|option)"
    r"|(?P<builtin>(?:thread|block|grid|global)_(?:idx|dim|size)_[xyz])"
)


def highlighted(text: str, target: str | None) -> list[list[Piece]]:
    """One list for each line of `text`, which is Sarek if there is no target."""
    lexer = get_lexer_by_name("ocaml" if target is None else target_named(target).lexer)
    own_words = re.compile(_SAREK_WORDS if target is None else target_named(target).highlights)
    lines: list[list[Piece]] = [[]]
    before = ("", "")
    # The usual `get_tokens` would drop blank lines at either end, and so change the numbering.
    for _, kind, token in lexer.get_tokens_unprocessed(text if text.endswith("\n") else text + "\n"):
        style = next((style for family, style in _CLASSES if is_token_subtype(kind, family)), "")
        if style not in ("comment", "string") and (word := own_words.fullmatch(token)):
            style = word.lastgroup or style
        if target is None and before == ("let", "%"):
            lines[-1][-1], style = ("keyword", "%"), "keyword"
        before = (before[1], token)
        first, *others = token.split("\n")
        lines[-1].append((style, first))
        lines += ([(style, other)] for other in others)
    return [_joined(line) for line in lines[:-1]]


def _joined(pieces: list[Piece]) -> list[Piece]:
    runs = ((style, "".join(text for _, text in run)) for style, run in groupby(pieces, itemgetter(0)))
    return [(style, "\t".join(map(harmless, text.split("\t")))) for style, text in runs if text]
