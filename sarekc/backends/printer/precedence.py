"""The text of an expression, with as few brackets as a reader and a compiler's warnings allow."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Level(IntEnum):
    """How loosely an expression binds."""

    POSTFIX = 0
    PREFIX = 1
    PRODUCT = 2
    SUM = 3
    SHIFT = 4
    COMPARISON = 5
    BITWISE = 6
    LOGICAL = 7
    LOOSEST = 8


class Code(NamedTuple):
    """The text of an expression, with what must be known to put it inside another, so that no text is read back.

    `symbol` is the outermost operator. `uncast` is the operand of a cast that C's assignment would make anyway.
    """

    text: str
    level: Level = Level.POSTFIX
    symbol: str = ""
    uncast: "Code | None" = None

    def __str__(self) -> str:
        return self.text

    def within(self, loosest: Level) -> str:
        return self.text if self.level <= loosest else f"({self.text})"

    @property
    def assigned(self) -> str:
        """The text to put on the right of an `=`."""
        return (self.uncast or self).text


# An operator's level, and the loosest operand that it takes bare. Few people know how shifts and bit operators rank.
_OPERATORS = {
    **dict.fromkeys(("*", "/", "%"), (Level.PRODUCT, Level.PREFIX)),
    **dict.fromkeys(("+", "-"), (Level.SUM, Level.PRODUCT)),
    **dict.fromkeys(("<<", ">>"), (Level.SHIFT, Level.PREFIX)),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), (Level.COMPARISON, Level.SUM)),
    **dict.fromkeys(("&", "|", "^"), (Level.BITWISE, Level.PREFIX)),
    **dict.fromkeys(("&&", "||"), (Level.LOGICAL, Level.COMPARISON)),
}


def infix(left: Code, symbol: str, right: Code) -> Code:
    level, loosest = _OPERATORS[symbol]
    chains = left.level == level and (level <= Level.SUM or (level >= Level.BITWISE and left.symbol == symbol))
    if chains:
        first = left.text
    elif level is Level.COMPARISON and left.symbol == "!":
        first = f"({left.text})"
    else:
        first = left.within(loosest)
    second = right.text if level is Level.LOGICAL and right.symbol == symbol else right.within(loosest)
    return Code(f"{first} {symbol} {second}", level, symbol)


def prefix(symbol: str, operand: Code) -> Code:
    text = f"({operand.text})" if operand.symbol == "-" else operand.within(Level.PREFIX)
    return Code(symbol + text, Level.PREFIX, symbol)


def choice(condition: Code, then: Code, otherwise: Code) -> Code:
    last = otherwise.text if otherwise.symbol == "?" else otherwise.within(Level.LOGICAL)
    return Code(f"{condition.within(Level.LOGICAL)} ? {then.within(Level.LOGICAL)} : {last}", Level.LOOSEST, "?")


def listed(items: Iterable[Code]) -> str:
    return ", ".join([item.text for item in items])


def rows(items: Iterable[str], width: int) -> list[str]:
    """The items with commas between, filled into lines."""
    filled = [""]
    for item in items:
        if filled[-1] and len(filled[-1]) + len(item) > width:
            filled.append("")
        filled[-1] += f"{item}, "
    filled[-1] = filled[-1].removesuffix(", ")
    return [row.rstrip() for row in filled]


def call(function: str, *arguments: Code) -> Code:
    return Code(f"{function}({listed(arguments)})")


def member(whole: Code, name: str) -> Code:
    return Code(f"{whole.within(Level.POSTFIX)}.{name}")


def subscript(array: Code, index: Code) -> Code:
    return Code(f"{array.within(Level.POSTFIX)}[{index.text}]")


_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_COMMENT_OR_CODE = re.compile(rf'{COMMENT.pattern}|("(?:\\.|[^"\\])*"|[^;\s])')
_POSTFIX_SHAPE = re.compile(r"[\w:]+(<[\w: ]+>(?=@))?(@|\.\w+)*|@")
_PREFIX_SHAPE = re.compile(r"[-~!*@]+[\w:]+(@|\.\w+)*|@@")


def _outline(text: str) -> str:
    """The text with an `@` in place of each pair of brackets and its contents."""
    replaced = 1
    while replaced:
        text, replaced = _INNERMOST_BRACKETS.subn("@", text)
    return text


@lru_cache(maxsize=1024)
def as_operand(implementation: str, has_arguments: bool) -> str:
    """A user's expression, fit to stand inside another: with no final semicolon or comment, and no bare comma.

    A function's name, which may have template arguments, and an initialiser in braces stay as they are.
    """
    end = max((found.end() for found in _COMMENT_OR_CODE.finditer(implementation) if found[1]), default=0)
    # A hole in a comment is how an implementation ignores an argument.
    bare = implementation.strip().rstrip("; \n") if "%s" in implementation[end:] else implementation[:end].strip()
    is_name = has_arguments and "%s" not in bare
    return f"({bare})" if "," in _outline(bare) and not (is_name or bare.startswith("{")) else bare


@lru_cache(maxsize=1024)
def level_of(text: str) -> Level:
    """A safe level for an implementation, which is code that a person wrote."""
    text = _outline(text)
    if _POSTFIX_SHAPE.fullmatch(text):
        return Level.POSTFIX
    return Level.PREFIX if _PREFIX_SHAPE.fullmatch(text) else Level.LOOSEST


def verbatim(text: str) -> Code:
    return _written(text, text)


def _written(text: str, pattern: str) -> Code:
    """Code that a person wrote as `pattern`, whose holes have been filled."""
    return Code(text, level_of(pattern), "-" if pattern.startswith("-") else "")


def fill(implementation: str, arguments: Sequence[Code]) -> Code:
    """Fills the `%s` holes. Code with none is the name of a function or, with no arguments, a constant."""
    pieces = implementation.strip().split("%s")
    if len(pieces) == 1:
        return call(pieces[0], *arguments) if arguments else verbatim(pieces[0])
    text = pieces[0]
    for before, argument, after in zip(pieces, arguments, pieces[1:], strict=False):
        is_delimited = before.rstrip().endswith(("(", ",")) and after.lstrip().startswith((")", ","))
        text += (argument.text if is_delimited else argument.within(Level.POSTFIX)) + after
    return _written(text, "x".join(pieces))
