"""What names mean: modules, and the scope at one point of a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.frozen import frozen
from sarekc.registry.entry import Entry
from sarekc.syntax.ast import Namespace as Namespace
from sarekc.syntax.ast import Skipped
from sarekc.typecheck import typed
from sarekc.typecheck.types import Declaration, Type, TypeVar


class Role(Enum):
    """How a name was bound, which decides whether it may be assigned."""

    DEFINITION = auto()
    PARAMETER = auto()
    LOCAL = auto()
    MUTABLE = auto()


class SpecialForm(Enum):
    """A built-in whose arguments are not all values, so that no signature can describe it."""

    MUT = "mut"
    CREATE_ARRAY = "create_array"
    ARRAY_CREATE = "Array.create"
    VECTOR_CREATE = "Vector.create"
    PRINTF = "Printf.printf"


class TypeName:
    """What the name of a type means: a `body` in terms of `parameters`.

    In a group `type ... and ...`, `body` is None until `define` has run. `define` runs at most once.
    """

    def __init__(self, parameters: tuple[TypeVar, ...], body: Type | None) -> None:
        self.parameters = parameters
        self.body = body
        self.define: Callable[[], None] | None = None


@frozen
class Label:
    """A field or a constructor."""

    declaration: Declaration
    position: int


@frozen
class LaunchableKernel:
    """A kernel or a pipeline as its callers see it. Only a generic one has several `instances`.

    `errors` are those of a kernel in an imported host file, and are reported only if a pipeline launches it.
    """

    instances: tuple[typed.Kernel | typed.Pipeline, ...]
    errors: tuple[Diagnostic, ...] = ()


class Module:
    """A `struct` or a file.

    One that `is_broken` could not be read at all, and one that `has_syntax_errors` could be read in part. That has been
    reported, so the members that it seems to lack are not.
    """

    def __init__(self, source: Source | None = None, *, is_broken: bool = False) -> None:
        self.source = source
        self.is_broken = is_broken
        self.has_syntax_errors = False
        self.is_already_open = False
        self._members: dict[tuple[Namespace, str], list[tuple[Meaning, bool]]] = {}

    def add(self, namespace: Namespace, name: str, meaning: Meaning, is_private: bool) -> None:
        self._members.setdefault((namespace, name), []).append((meaning, is_private))

    def find(self, namespace: Namespace, name: str, reader: Source | None) -> list[Meaning]:
        """Every meaning of a name that the reader's file may see, the latest first."""
        members = self._members.get((namespace, name), ())
        return [meaning for meaning, is_private in reversed(members) if not is_private or reader is self.source]

    def names(self, namespace: Namespace) -> Iterable[str]:
        return [name for space, name in self._members if space == namespace]

    def yielding(self, namespace: Namespace, name: str) -> list[Meaning]:
        """The meanings of a name, other than entries of the registry, that give way when this module is opened."""
        return []


Meaning = typed.Binding | Entry | SpecialForm | TypeName | Label | Module | LaunchableKernel | Skipped
"""A name means a `Skipped` if its definition has a syntax error."""


class Scope:
    """The names that are visible at one point of a file.

    Adding a name and opening a module take constant time, and `leave` undoes everything since a `mark`.
    """

    def __init__(self, source: Source, outermost: Module) -> None:
        self._source = source
        self._outermost = outermost
        self._names: dict[tuple[Namespace, str], list[tuple[int, Meaning]]] = {}
        self._opened: list[tuple[int, Module]] = []
        self._broken_opens: list[int] = []
        self._history: list[tuple[Namespace, str] | None] = []

    def add(self, namespace: Namespace, name: str, meaning: Meaning) -> None:
        self._names.setdefault((namespace, name), []).append((len(self._history), meaning))
        self._history.append((namespace, name))

    def open(self, module: Module) -> None:
        if not module.is_already_open:
            self._opened.append((len(self._history), module))
            if module.is_broken:
                self._broken_opens.append(len(self._history))
            self._history.append(None)

    def mark(self) -> int:
        return len(self._history)

    def added_since(self, mark: int) -> Iterator[Meaning]:
        for key in set(filter(None, self._history[mark:])):
            for position, meaning in reversed(self._names[key]):
                if position < mark:
                    break
                yield meaning

    def leave(self, mark: int) -> None:
        while len(self._history) > mark:
            key = self._history.pop()
            if key is None:
                self._opened.pop()
                if self._broken_opens[-1:] == [len(self._history)]:
                    self._broken_opens.pop()
            else:
                self._names[key].pop()

    def find(self, namespace: Namespace, name: str) -> Iterator[Meaning]:
        """Every meaning of a name, the innermost first, except that the built-ins which give way come last."""
        last = []
        for meaning, is_yielding in self._innermost_first(namespace, name):
            if is_yielding or (isinstance(meaning, Entry) and meaning.gives_way):
                last.append(meaning)
            else:
                yield meaning
        yield from last

    def _innermost_first(self, namespace: Namespace, name: str) -> Iterator[tuple[Meaning, bool]]:
        """Each meaning, and whether it is a definition of the library that gives way."""
        entries = self._names.get((namespace, name), [])
        remaining = len(entries)
        for opened_at, module in reversed(self._opened):
            while remaining and entries[remaining - 1][0] > opened_at:
                remaining -= 1
                yield entries[remaining][1], False
            for meaning in module.find(namespace, name, self._source):
                yield meaning, not self._source.is_library and meaning in module.yielding(namespace, name)
        for position in reversed(range(remaining)):
            yield entries[position][1], False
        for meaning in self._outermost.find(namespace, name, self._source):
            yield meaning, False

    def names(self, namespace: Namespace) -> list[str]:
        names = [name for (space, name), entries in self._names.items() if space == namespace and entries]
        for module in (self._outermost, *(module for _, module in self._opened)):
            names += module.names(namespace)
        return names

    def names_innermost_first(self, namespace: Namespace) -> list[str]:
        own = (key[1] for key in reversed(self._history) if key and key[0] == namespace)
        return list(dict.fromkeys([*own, *sorted(self.names(namespace))]))

    def has_broken_module_open(self) -> bool:
        return bool(self._broken_opens)
