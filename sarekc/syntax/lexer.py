"""Splits text into tokens by OCaml's rules.

It takes all of OCaml and never fails: what Sarek cannot use becomes a token that the grammar does not know, so that
the parser refuses it in its place and the host file scanner skips it.
"""

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple


class Token(NamedTuple):
    """One token and its place in the text.

    `kind` is a terminal of the grammar: a class such as `LOWER`, or the text of a keyword or a punctuation mark. The
    `text` of an attribute is its name.
    """

    kind: str
    text: str
    start: int
    end: int


class Lexed(NamedTuple):
    """The tokens of a text, of which the last is `END`, and the start and end of each outermost comment."""

    tokens: list[Token]
    comments: list[tuple[int, int]]


END = "$END"

KEYWORDS = frozenset(
    """and as assert begin class constraint do done downto else end exception external false for fun function functor
    if in include inherit initializer lazy let match method module mutable new nonrec object of open private rec sig
    struct then to true try type val virtual when while with asr land lor lsl lsr lxor mod or""".split()  # noqa: SIM905
)

_ATTRIBUTE_KINDS = ("ATTRIBUTE", "ITEM_ATTRIBUTE", "FLOATING_ATTRIBUTE")

CLOSERS = MappingProxyType(
    {
        **dict.fromkeys(("[", ".%[", "[%kernel", "[%native", "EXTENSION", *_ATTRIBUTE_KINDS), "]"),
        **dict.fromkeys(("begin", "struct", "sig", "object"), "end"),
        "(": ")",
        "{": "}",
        "[|": "|]",
        "do": "done",
    }
)
"""Each kind of token that opens a bracket, and the kind that closes it."""

LETS = frozenset(
    ("let", "let%kernel", "let%pipeline", "let%shared", "let%superstep", "let%sarek_intrinsic", "let%sarek_include")
)

ITEM_STARTS = LETS - {"let%shared", "let%superstep"} | {"type", "module", "open"}

PHRASE_ENDS = frozenset(
    ("LOWER", "UPPER", "NUMBER", "STRING", "CHARACTER", "TYPE_VARIABLE", "QUOTED_EXTENSION", "true", "false", "_", "..")
).union(CLOSERS.values())
"""The kinds that an expression, a pattern or a type can end in."""

_FIXED_KINDS = MappingProxyType(
    {
        **{word: word for word in KEYWORDS},
        **{mark: mark for mark in ("_", "!", "*", "+", "+.", "-", "-.", "=", "->", "<-", "|", "~", "?")},
        **dict.fromkeys(("mod", "land", "lor", "lxor"), "MULTIPLY"),
        **dict.fromkeys(("lsl", "lsr", "asr"), "POWER"),
        **dict.fromkeys(("&", "&&"), "CONJUNCTION"),
        **dict.fromkeys(("or", "||"), "DISJUNCTION"),
        "!=": "COMPARE",
    }
)
_KIND_BY_FIRST_SYMBOL = MappingProxyType(
    {
        symbol: kind
        for symbols, kind in (
            ("!~?", "PREFIX"),
            ("*/%", "MULTIPLY"),
            ("+-", "ADD"),
            ("@^", "CONCATENATE"),
            ("=<>|&$", "COMPARE"),
        )
        for symbol in symbols
    }
)

_CHARACTER = r"'(?:[^\\']|\\(?:\d{3}|x\w\w|o\d{3}|.))'"
_QUOTED = r"\{(?:%%?[\w.']++[ \t]*)?[a-z_]*\|"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(
    rf"""[ \t\n\f]*+(?:
      (?P<extension>(?:let[ ]*%|\[%%?)[ ]*[A-Za-z_][\w.']*)
    | (?P<PRAGMA>pragma(?=\s*\[(?![|%@])))
    | (?P<word>[a-z_][\w']*)
    | (?P<UPPER>[A-Z][\w']*)
    | (?P<NUMBER>(?:0[xX][\da-fA-F][\da-fA-F_]*(?:\.[\da-fA-F_]*)?(?:[pP][+-]?\d)?
                  | \d[\d_]*(?:\.[\d_]*)?(?:[eE][+-]?\d)?)\w*)
    | (?P<comment>\(\*)
    | (?P<quoted>{_QUOTED})
    | (?P<attribute>\[@{{1,3}}\s*[\w.']*)
    | (?P<mark>\[\||\|\]|;;|::|:=|:>|\.%\[|\.\.|[()\[\]{{}},;:.\#`])
    | (?P<operator>[-!$%&*+/<=>?@^|~][-!$%&*+./:<=>?@^|~]*)
    | (?P<STRING>{_STRING})
    | (?P<OPEN_STRING>".*)
    | (?P<CHARACTER>{_CHARACTER})
    | (?P<TYPE_VARIABLE>'[A-Za-z_][\w']*)
    | (?P<INVALID>.)
    )""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
# Strings and characters count inside a comment, so that any code can be commented out.
_COMMENT_PART = re.compile(rf"""\(\*|\*\)|{_STRING}|"|{_QUOTED}|[A-Za-z_][\w']*|''|{_CHARACTER}""", re.DOTALL)


def lex(text: str) -> Lexed:
    tokens = []
    comments = []
    position = 0
    while found := _TOKEN.match(text, position):
        kind = found.lastgroup
        assert kind is not None
        start, position = found.span(kind)
        lexeme = found[kind]
        match kind:
            case "word":
                kind = _FIXED_KINDS.get(lexeme, "LOWER")
            case "mark":
                kind = lexeme
            case "operator":
                kind = _FIXED_KINDS.get(lexeme) or _operator_kind(lexeme)
            case "comment":
                if end := _comment_end(text, position):
                    position = end
                    comments.append((start, end))
                    continue
                kind, position = "OPEN_COMMENT", len(text)
            case "quoted":
                end = _quoted_end(text, lexeme, position)
                kind = "OPEN_STRING" if not end else "QUOTED_EXTENSION" if "%" in lexeme else "STRING"
                position = end or len(text)
                lexeme = text[start:position] if kind == "STRING" else lexeme
            case "attribute":
                kind = _ATTRIBUTE_KINDS[lexeme.count("@") - 1]
                lexeme = lexeme.lstrip("[@").strip()
            case "extension":
                kind = lexeme = lexeme.replace(" ", "")
                if kind not in LETS and kind not in CLOSERS:
                    kind = "LET_EXTENSION" if lexeme.startswith("let") else "EXTENSION"
        tokens.append(Token(kind, lexeme, start, position))
    return Lexed(with_end_token(tokens), comments)


def is_word(name: str) -> bool:
    """Whether a name is written in letters, and not in symbols as most operators are."""
    return name[0].isalpha() or name[0] == "_"


def starts_line(text: str, tokens: Sequence[Token], index: int) -> bool:
    return index == 0 or "\n" in text[tokens[index - 1].end : tokens[index].start]


def with_end_token(tokens: list[Token]) -> list[Token]:
    """The tokens with `END` placed just after the last."""
    end = tokens[-1].end if tokens else 0
    return [*tokens, Token(END, "", end, end)]


def _operator_kind(lexeme: str) -> str:
    return "POWER" if lexeme.startswith("**") else _KIND_BY_FIRST_SYMBOL[lexeme[0]]


def _comment_end(text: str, position: int) -> int | None:
    depth = 1
    while depth:
        part = _COMMENT_PART.search(text, position)
        if part is None or part[0] == '"':
            return None
        position = part.end()
        if part[0].startswith("{"):
            end = _quoted_end(text, part[0], position)
            if end is None:
                return None
            position = end
        depth += (part[0] == "(*") - (part[0] == "*)")
    return position


def _quoted_end(text: str, opening: str, position: int) -> int | None:
    """`{id|` ends at `|id}`, and so does `{%extension id|`."""
    label = "".join(opening[:-1].split()[1:]) if "%" in opening else opening[1:-1]
    closing = f"|{label}}}"
    found = text.find(closing, position)
    return found + len(closing) if found >= 0 else None
