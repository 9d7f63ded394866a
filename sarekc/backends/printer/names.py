"""Chooses identifiers: the user's own wherever a target allows them, and numbered only on a clash."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sarekc.ir.target import target_names

GENERATED_PREFIX = "sarek_"
_LONGEST_STEM = 200

_RESERVED_PREFIX = re.compile(r"gl_|GL_|CLK?_|cl_(khr|ext|intel|amd|arm|nv|clang)_|M_|cuda[A-Z]|[A-Z]{2}")
_RESERVED_FAMILY = re.compile(
    r"(bool|u?char|u?short|u?int|u?long|u?longlong|half|bfloat|float|double|quad)(1|2|3|4|8|16)(x[234])?(_16a|_32a)?"
    r"|(packed|simdgroup)_(bool|u?char|u?short|u?int|u?long|half|bfloat|float)\d+(x\d+)?"
    r"|(as|convert|make)_(u?char|u?short|u?int|u?long|u?longlong|half|bfloat|float|double)\d*(_16a|_32a)?(_sat)?(_rt.)?"
    r"|v(load|store)(a?_half)?\d*(_rt.)?"
    r"|([bdfhiu]|(bf|[fiu])(8|16|32|64))?(vec[234]|mat[234](x[234])?)"
    r"|(f16|[iu](64)?)?(sampler|image|texture)([123]D|Cube|Buffer)\w*"
)

# Functions of the targets that generated code never calls on its own account. A variable may hide one of these.
_HIDEABLE = re.compile(
    "all|any|array|ballot|ceil|clock|cross|degrees|determinant|distance|div|dot|finite|floor|free|gamma|index|inverse"
    "|[jy][01n]|length|level|matrix|max|min|mix|norm|radians|rand|random|reflect|remainder|remove|rotate|round|select"
    "|sign|step|system|time|tm|transpose"
)


@cache
def _word_list(stem: str) -> frozenset[str]:
    text = (Path(__file__).parents[1] / ("libc.txt" if stem == "libc" else f"targets/{stem}/reserved.txt")).read_text(encoding="ascii")
    return frozenset(re.sub(r"#.*", "", text).split())


def reserved_words(target: str) -> frozenset[str]:
    """The target's keywords, and the macros, types and functions that its headers declare."""
    return _word_list(target)


def is_reserved(name: str, targets: Iterable[str] = target_names()) -> bool:
    """Whether any of the targets keeps this name from being declared at file scope."""
    if _RESERVED_PREFIX.match(name) or _RESERVED_FAMILY.fullmatch(name) or name.startswith("_") or "__" in name:
        return True
    return any(name in reserved_words(target) for target in targets)


def identifier(name: str) -> str:
    """A source name in the characters that every target takes, with no leading or doubled underscore."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name.replace("'", "_prime")).lstrip("_")[:_LONGEST_STEM]
    return plain if plain[:1].isalpha() else f"v{plain}"


def type_identifier(name: str) -> str:
    """`option_float32` as `OptionFloat32`, which no variable is called."""
    return "".join(word[:1].upper() + word[1:] for word in identifier(name).split("_"))


def entry_name(kernel_name: str, prefix: str = "") -> str:
    """The name of a kernel's entry point, which is the same on every target."""
    name = identifier(kernel_name)
    name = prefix + (GENERATED_PREFIX + name if is_reserved(name) else name)
    return (
        GENERATED_PREFIX + name if prefix and any(name in reserved_words(target) for target in target_names()) else name
    )


def host_stub_name(entry: str) -> str:
    """The linker's name for the host function that nvcc makes to launch a kernel.

    It is the entry's own, which hosts that declare the kernel rely on, unless that would replace a function of the C
    library throughout the program.
    """
    return f"{GENERATED_PREFIX}stub_{entry}" if entry in _word_list("libc") else entry


class Namer:
    """The names of one file. No name that it gives hides another, except that a variable may hide an entry point.

    `mentioned` are the words of intrinsics' spellings, which must keep their meaning.
    """

    def __init__(
        self, targets: Iterable[str] = target_names(), entries: Iterable[str] = (), mentioned: Iterable[str] = ()
    ) -> None:
        self._targets = tuple(targets)
        self._file_scope = set(mentioned)
        self._elsewhere = set(entries)
        self._numbers: dict[str, int] = {}

    def fresh(self, name: str) -> str:
        """A name at file scope for something of the user's."""
        return self._claim(self._stem(name, at_file_scope=True))

    def generated(self, name: str) -> str:
        """A name at file scope for something of the compiler's."""
        return self._claim(GENERATED_PREFIX + identifier(name))

    def scope(self) -> "Scope":
        """A new set of names: those inside one function, or the members of one struct."""
        return Scope(self)

    def _stem(self, name: str, at_file_scope: bool) -> str:
        stem = identifier(name)
        if _RESERVED_PREFIX.match(stem) or stem.startswith(GENERATED_PREFIX):
            return f"my_{stem}"
        if is_reserved(stem, self._targets) and (at_file_scope or not _HIDEABLE.fullmatch(stem)):
            return f"{stem}_"
        if at_file_scope and self._targets == ("metal",) and stem.islower():
            # `using namespace metal` brings in plain words such as `filter`, and each release of Metal adds more.
            return f"{stem.rstrip('_')}_"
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
        """`at_file_scope` is for what GLSL declares outside its kernel, though only the kernel uses it."""
        return self._claim(self._namer._stem(name, at_file_scope))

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
