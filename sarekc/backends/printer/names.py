"""Chooses identifiers: the user's own wherever a target allows them, and numbered only on a clash."""

import re
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager

from sarekc.backends.entry_names import GENERATED_PREFIX, RESERVED_PREFIX, identifier, is_reserved

# Reserved words that generated code never uses on its own account. A variable may hide one of these.
_HIDEABLE = re.compile(
    "all|any|array|ballot|ceil|clock|cross|degrees|determinant|distance|div|dot|finite|floor|free|gamma|index|inverse"
    "|[jy][01n]|length|level|matrix|max|min|mix|norm|radians|rand|random|reflect|remainder|remove|rotate|round|select"
    "|sign|step|system|time|tm|transpose|lane_id|warp_id|warp_size"
)


def type_identifier(name: str) -> str:
    """`option_float32` as `OptionFloat32`, which no variable is called."""
    return "".join(word[:1].upper() + word[1:] for word in identifier(name).split("_"))


class Namer:
    """The names of one file. No name that it gives hides another, except that a variable may hide an entry point.

    `mentioned` are the words of intrinsics' implementations, which must keep their meaning.
    """

    def __init__(self, reserved: Set[str], entries: Iterable[str] = (), mentioned: Iterable[str] = ()) -> None:
        self._reserved = reserved
        self._file_scope = set(mentioned)
        self._elsewhere = set(entries)
        self._numbers: dict[str, int] = {}

    def fresh(self, name: str) -> str:
        """A name at file scope for something of the user's."""
        return self._claim(self.stem(name, at_file_scope=True))

    def generated(self, name: str) -> str:
        """A name at file scope for something of the compiler's."""
        return self._claim(GENERATED_PREFIX + identifier(name))

    def scope(self) -> "Scope":
        """A new set of names: those inside one function, or the members of one struct."""
        return Scope(self)

    def stem(self, name: str, at_file_scope: bool) -> str:
        """The identifier for a name, before any number is added."""
        stem = identifier(name)
        if RESERVED_PREFIX.match(stem) or stem.startswith(GENERATED_PREFIX):
            return f"my_{stem}"
        if is_reserved(stem, self._reserved) and (at_file_scope or not _HIDEABLE.fullmatch(stem)):
            return f"{stem}_"
        return stem

    def _claim(self, stem: str) -> str:
        number = self._numbers.get(stem, 1)
        while (name := _numbered(stem, number)) in self._file_scope or name in self._elsewhere:
            number += 1
        self._numbers[stem] = number + 1
        self._file_scope.add(name)
        return name


class Scope:
    """The names inside one function. Those of a block are free again after it."""

    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self._visible: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._given: list[tuple[str, str, int]] = []

    def fresh(self, name: str, at_file_scope: bool = False) -> str:
        """`at_file_scope` is for what a target declares outside its kernel, though only the kernel uses it."""
        return self._claim(self._namer.stem(name, at_file_scope))

    def generated(self, name: str) -> str:
        return self._claim(GENERATED_PREFIX + identifier(name))

    @contextmanager
    def block(self) -> Iterator[None]:
        before = len(self._given)
        yield
        while len(self._given) > before:
            name, stem, self._numbers[stem] = self._given.pop()
            self._visible.remove(name)

    def _claim(self, stem: str) -> str:
        first = number = self._numbers.get(stem, 1)
        while (name := _numbered(stem, number)) in self._visible or name in self._namer._file_scope:
            number += 1
        self._numbers[stem] = number + 1
        self._given.append((name, stem, first))
        self._visible.add(name)
        self._namer._elsewhere.add(name)
        return name


def _numbered(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem.rstrip('_')}_{number}"
