"""The description of a layout: tokens in nested boxes, with the places where a line may break.

The model is that of Oppen's pretty printer and OCaml's `Format`. A break indents from the column where its box starts.
"""

from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from sarekc.syntax.lexer import Token


class When(Enum):
    """When a break is taken. Whatever this says, a comment that ends a line takes the break that it stands at."""

    ALWAYS = auto()
    TOGETHER = auto()
    """If the box does not fit on the line, and so with all such breaks of the box."""
    NEEDED = auto()
    """If what comes before the box's next break does not fit on the line, or what came before took several lines."""
    NEVER = auto()


class Break(NamedTuple):
    """What stands between two tokens. Of several in a row the last counts, and with none the tokens touch.

    If it is not taken it prints `flat`. If it is, `ending` ends the line and `opening` starts the next. Comments on
    lines of their own are indented by `comment_indent`, where that differs from `indent`. If it `ends_definition`,
    those that were indented right under the definition, such as a last statement that is commented out, stay inside.
    """

    when: When
    indent: int = 0
    flat: str = " "
    comment_indent: int | None = None
    ending: str = ""
    opening: str = ""
    keeps_blank_line: bool = False
    ends_definition: bool = False


class Box:
    __slots__ = ("parts",)

    def __init__(self, *parts: "Document") -> None:
        self.parts = parts


Document: TypeAlias = Token | Break | Box | list["Document"]
"""A list only joins its parts, so its breaks belong to the box around it."""

SPACE = Break(When.NEVER, 2)
