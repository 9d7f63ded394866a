"""Splits code into lines of coloured pieces, with Pygments. The pieces are plain text: the template escapes them."""

import re
from itertools import groupby
from operator import itemgetter
from types import MappingProxyType

from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype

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

# Pygments knows OCaml, C++ and GLSL. These are the words that each language here adds to one of them.
_VECTOR_TYPES = r"(?:u?(?:char|short|int|long)|half|float|double|bfloat)(?:[2348]|16)?"
_OWN_WORDS = MappingProxyType(
    {
        None: r"(?P<keyword>mut|true|false)|(?P<type>u?int(?:8|16|32|64)|b?float(?:16|32|64)|vector|option)"
        r"|(?P<builtin>(?:thread|block|grid|global)_(?:idx|dim|size)_[xyz])",
        "cuda": rf"(?P<keyword>__\w+__)|(?P<type>{_VECTOR_TYPES}|__half)"
        r"|(?P<builtin>threadIdx|blockIdx|blockDim|gridDim|__\w+)",
        "opencl": r"(?P<keyword>__(?:kernel|global|local|constant|private|attribute__)|restrict)"
        rf"|(?P<type>{_VECTOR_TYPES})|(?P<builtin>get_\w+_(?:id|size)|get_num_groups|barrier)",
        "vulkan": r"(?P<keyword>buffer|shared|readonly|writeonly|restrict|precise)"
        r"|(?P<type>(?:u?int|float)\d+_t)|(?P<builtin>gl_\w+|barrier)",
        "metal": rf"(?P<keyword>kernel|device|constant|threadgroup|thread)|(?P<type>{_VECTOR_TYPES})"
        r"|(?P<builtin>\w+_(?:in|per)_(?:grid|threadgroup|simdgroup)|threadgroup_barrier)",
    }
)


def highlighted(text: str, target: str | None) -> list[list[Piece]]:
    """One list for each line of `text`, which is Sarek if there is no target."""
    lexer = get_lexer_by_name("ocaml" if target is None else "glsl" if target == "vulkan" else "cpp")
    own_words = re.compile(_OWN_WORDS[target])
    lines: list[list[Piece]] = [[]]
    before = ("", "")
    # The usual `get_tokens` would drop blank lines at either end, and so change the numbering.
    for _, kind, spelling in lexer.get_tokens_unprocessed(text if text.endswith("\n") else text + "\n"):
        style = next((style for family, style in _CLASSES if is_token_subtype(kind, family)), "")
        if style not in ("comment", "string") and (word := own_words.fullmatch(spelling)):
            style = word.lastgroup or style
        if target is None and before == ("let", "%"):
            lines[-1][-1], style = ("keyword", "%"), "keyword"
        before = (before[1], spelling)
        first, *others = spelling.split("\n")
        lines[-1].append((style, first))
        lines += ([(style, other)] for other in others)
    return [_joined(line) for line in lines[:-1]]


def _joined(pieces: list[Piece]) -> list[Piece]:
    runs = ((style, "".join(text for _, text in run)) for style, run in groupby(pieces, itemgetter(0)))
    return [(style, "\t".join(map(harmless, text.split("\t")))) for style, text in runs if text]
