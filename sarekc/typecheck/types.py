"""Sarek's types, as inference sees them."""

from __future__ import annotations

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir.types import Opaque, Scalar


class Listed(tuple[Scalar, ...]):
    """Choices in the order of a `[@@types]` attribute. That order outlasts unification with any other choices."""


Heads = frozenset[str]
"""The heads that may not be anywhere in a type. A record of functions counts as `->`."""

ANYTHING: Heads = frozenset()
HELD: Heads = frozenset(("->", "ref", "memory"))
"""What a `mut` or a reference may hold: data, and tiles."""
DATA: Heads = HELD | {"tile"}


class TypeVar:
    """A type that inference has yet to find, or that a generic definition leaves open.

    `choices`, when set, are the only scalars that it may be; the first is what it is when nothing decides. `excluded`
    limits any other type that it may be, to data for example. `rank` keeps chains of links short.
    """

    __slots__ = ("choices", "excluded", "level", "link", "name", "rank")

    def __init__(
        self, level: int, choices: tuple[Scalar, ...] | None = None, excluded: Heads = ANYTHING, name: str | None = None
    ) -> None:
        self.link: Type | None = None
        self.level = level
        self.choices = choices
        self.excluded = excluded
        self.name = name
        self.rank = 0


class Declaration:
    """A record, variant or device type. It is filled in after it is named, and never changes after that.

    Exactly one of `fields`, `constructors` and `opaque` is set. Their types mention `parameters`. A constructor with
    several arguments has one payload, a tuple. `path` holds the enclosing modules. A record that `has_functions`
    is not data: like a tuple of them, it exists at compile time only.
    """

    __slots__ = ("constructors", "fields", "has_functions", "name", "opaque", "parameters", "path", "span")

    def __init__(self, name: str, path: tuple[str, ...], parameters: tuple[TypeVar, ...], span: Span | None) -> None:
        self.name = name
        self.path = path
        self.parameters = parameters
        self.span = span
        self.fields: tuple[tuple[str, Type], ...] = ()
        self.constructors: tuple[tuple[str, Type | None], ...] = ()
        self.opaque: Opaque | None = None
        self.has_functions = False


@unique
class Applied:
    """A type constructor and its arguments.

    The built-in heads are `unit`; `*` (a tuple); `->` (parameter, result); `ref` (contents); `tile` (element);
    `memory` (element, kind); and `Mma.a`, `Mma.b` and `Mma.acc`. A kind is `vector`, `array`, `matrix`, `tensor3` or
    `tensor4`, or else a variable that excludes the ranks which will not do.
    """

    head: str | Declaration
    arguments: tuple[Type, ...] = ()


Type = Scalar | Applied | TypeVar


def resolve(type_: Type) -> Type:
    """What inference has found a type to be, at its top."""
    found = type_
    while isinstance(found, TypeVar) and found.link is not None:
        found = found.link
    while isinstance(type_, TypeVar) and type_.link is not None and type_.link is not found:
        type_.link, type_ = found, type_.link
    return found
