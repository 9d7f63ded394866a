"""Defines the answers that an editor gets. `files.path_of` gives the file of any span in them."""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen


class Refusal(Exception):
    """A request that cannot be met. The message says why, in words for the user."""


class Kind(Enum):
    """What a symbol or a completion is."""

    MODULE = auto()
    KERNEL = auto()
    PIPELINE = auto()
    FUNCTION = auto()
    CONSTANT = auto()
    VARIABLE = auto()
    TYPE = auto()
    FIELD = auto()
    CONSTRUCTOR = auto()
    KEYWORD = auto()


@frozen
class Findings:
    """The diagnostics of a file and of what it imports.

    `depends_on` has each real path that was read or looked for. `imported_at` has, for the real path of an imported
    file, the first word of this file that leads to it.
    """

    diagnostics: tuple[Diagnostic, ...]
    depends_on: frozenset[Path]
    imported_at: Mapping[Path, Span]


@frozen
class Hover:
    """What the name at `span` is. `code` is Sarek, and each of `paragraphs` is plain text with code in backticks."""

    span: Span
    code: str
    paragraphs: tuple[str, ...] = ()


@frozen
class Occurrence:
    span: Span
    is_definition: bool


@frozen
class Edit:
    span: Span
    text: str


@frozen
class Completion:
    """A name that fits at the cursor. `detail` is its type, and `documentation` has a line for each paragraph."""

    name: str
    kind: Kind
    detail: str = ""
    documentation: str = ""


@frozen
class Completions:
    """The names that could replace `span`, the nearest definition first. The editor picks those that match."""

    span: Span
    items: tuple[Completion, ...]


@frozen
class Symbol:
    """An entry of a file's outline. `span` is the whole definition, and holds `name_span` and all the `children`."""

    name: str
    kind: Kind
    detail: str
    span: Span
    name_span: Span
    children: tuple["Symbol", ...] = ()
