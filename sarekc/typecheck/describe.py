"""Writes types, and pieces of source, as a message shows them."""

from collections.abc import Mapping, Sequence

from sarekc.diagnostics.span import Span
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, STORAGE, Scalar
from sarekc.typecheck.types import Applied, Declaration, Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, rank_of, ranks_above

_LONGEST_QUOTE = 32
_MOST_PARTS = 60
_ARROW, _TUPLE, _ATOM = range(3)
_CLASSES: dict[tuple[Scalar, ...], tuple[str, str]] = {
    INTEGERS: ("int", "an integer"),
    FLOATS: ("float", "a float"),
    NUMBERS: ("number", "a number"),
    (*NUMBERS, Scalar.BOOL): ("ordered", "a number or a bool"),
    NUMBERS + STORAGE: ("scalar", "a number or a storage value"),
}


def quoted(span: Span, otherwise: str = "this") -> str:
    """The source itself where it is short enough to stand in a sentence."""
    is_short = span.end - span.start <= _LONGEST_QUOTE and "\n" not in span.text
    return f"`{span.text}`" if is_short else otherwise


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def show(type_: Type) -> str:
    return TypeWriter().write(type_)


class TypeWriter:
    """A printer of types. The types of one message share a writer, so that a variable has the same name in all of them.

    `either` is the word for memory that may be a vector or an array.
    """

    def __init__(self, either: str = "vector") -> None:
        self._either = either
        self._names: dict[TypeVar, str] = {}
        self._room = _MOST_PARTS

    def call(self, names: Mapping[TypeVar, str]) -> None:
        """Sets what some variables are written as."""
        self._names.update(names)

    def write(self, type_: Type) -> str:
        self._room = _MOST_PARTS
        return self._write(type_, _ARROW)

    def noun(self, type_: Type) -> str:
        """`int32`, or `an integer` while it is not known which."""
        type_ = resolve(type_)
        if isinstance(type_, TypeVar) and type_.choices:
            known = _CLASSES.get(type_.choices)
            return known[1] if known else listed([str(choice) for choice in type_.choices], "or")
        if isinstance(type_, Applied) and type_.head in ("memory", "ref", "->", "tile"):
            open_parts = [resolve(part) for part in type_.arguments]
            element, is_open = open_parts[0], [isinstance(part, TypeVar) and not part.choices for part in open_parts]
            if all(is_open):
                is_either = type_.head == "memory" and _open_kind(open_parts[1]) == "vector"
                return "a vector or an array" if is_either else kind_of(type_)
            if is_open[0] and (rank_of(type_) or 1) > 1:
                return kind_of(type_)
            has_elements = type_.head in ("memory", "tile")
            if has_elements and isinstance(element, TypeVar) and element.choices in (INTEGERS, FLOATS):
                return f"{kind_of(type_)} of {'integers' if element.choices == INTEGERS else 'floats'}"
            if has_elements and isinstance(element, TypeVar) and element.choices not in (None, *_CLASSES):
                return f"{kind_of(type_)} of {self.noun(element)}"
        return self.write(type_)

    def predicate(self, type_: Type) -> str:
        """`has type int32`, or `is an integer`."""
        noun = self.noun(type_)
        return f"is {noun}" if noun.startswith(("a ", "an ")) else f"has type {noun}"

    def _write(self, type_: Type, place: int) -> str:
        type_ = resolve(type_)
        self._room -= 1
        if self._room < 0:
            return "..."
        if isinstance(type_, Scalar):
            return str(type_)
        if isinstance(type_, TypeVar):
            return self._name(type_)
        if type_ is POISON:
            return "_"
        head, arguments = type_.head, type_.arguments
        if head == "->":
            text = f"{self._write(arguments[0], _TUPLE)} -> {self._write(arguments[1], _ARROW)}"
            return text if place == _ARROW else f"({text})"
        if head == "*":
            text = " * ".join(self._write(argument, _ATOM) for argument in arguments[:_MOST_PARTS])
            return f"({text})" if place == _ATOM else text
        if head == "memory":
            kind = resolve(arguments[1])
            head = kind.head if isinstance(kind, Applied) and kind is not POISON else _open_kind(kind, self._either)
            arguments = arguments[:1]
        name = ".".join((*head.path, head.name)) if isinstance(head, Declaration) else head
        if len(arguments) > 1:
            return f"({', '.join(self._write(argument, _ARROW) for argument in arguments)}) {name}"
        return f"{self._write(arguments[0], _ATOM)} {name}" if arguments else name

    def _name(self, variable: TypeVar) -> str:
        if variable not in self._names:
            known = _CLASSES.get(variable.choices or ())
            stem = known[0] if known else variable.name or chr(ord("a") + len(self._names) % 26)
            name, number = f"'{stem}", 1
            while name in self._names.values():
                number += 1
                name = f"'{stem}{number}"
            self._names[variable] = name
        return self._names[variable]


def _open_kind(kind: Type, either: str = "vector") -> str:
    """The word for a memory whose kind is not known, by the highest rank that it may have."""
    if not isinstance(kind, TypeVar) or ranks_above(1) <= kind.excluded:
        return either
    return "vector_or_matrix" if ranks_above(2) <= kind.excluded else "tensor"


def kind_of(type_: Type) -> str:
    """Names the kind of a type that is not data, such as `a function` or `a vector`."""
    type_ = resolve(type_)
    assert isinstance(type_, Applied)
    if type_.head == "memory":
        kind = resolve(type_.arguments[1])
        if isinstance(kind, Applied) and kind is not POISON:
            return "an array" if kind.head == "array" else f"a {kind.head}"
        return f"a {_open_kind(kind)}".replace("_or_", " or a ")
    if isinstance(type_.head, Declaration):
        return "a record of functions"
    return {"->": "a function", "ref": "a reference", "tile": "a tile"}[type_.head]
