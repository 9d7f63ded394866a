"""The files as an editor sees them: its unsaved buffers first, and then the disk."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import ast
from sarekc.syntax.lexer import lex
from sarekc.syntax.parser import parse_partial_file
from sarekc.typecheck.modules import LIBRARY, LIBRARY_PREFIX
from sarekc.typecheck.sources import SourceFiles

Version = str | tuple[int, int, int] | None
"""What tells one state of a file from another: a buffer's text, or a file's times and size. None means no file."""

Position = tuple[Path | None, int]
"""A real path and an offset. Two programs that import one file have their own spans in it, but the same positions."""

_MOST_CACHED = 128
_MOST_TREES_OF_A_FILE = 4


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def path_of(source: Source) -> Path | None:
    """The file that a source was read from. What the compiler makes up, such as a value of `-D`, has none."""
    if source.name.startswith(LIBRARY_PREFIX):
        return LIBRARY / source.name.removeprefix(LIBRARY_PREFIX)
    return None if source.name.startswith("<") else Path(os.path.abspath(source.name))  # noqa: PTH100  It removes `..`.


@lru_cache(_MOST_CACHED)
def real_path_of(source: Source) -> Path | None:
    return real_path(source.name) if not source.name.startswith("<") else (path := path_of(source)) and real_path(path)


def position_of(span: Span) -> Position:
    return real_path_of(span.source), span.start


@lru_cache(_MOST_CACHED)
def source_of(name: str, text: str, is_library: bool, _real_path: Path | None = None) -> Source:
    """The same text of the same real file gives the same source, so that it is not parsed again."""
    return Source(name, text, is_library=is_library)


def parsed(source: Source, without: tuple[range, ...] = ()) -> ast.File:
    return _parser_of(source.name)(source, without)


@lru_cache(_MOST_CACHED)
def _parser_of(_name: str) -> Callable[[Source, tuple[range, ...]], ast.File]:
    """Each file keeps only its last few trees. One for every keystroke would fill the memory and slow the collector."""
    return lru_cache(_MOST_TREES_OF_A_FILE)(parse_partial_file)


@lru_cache(_MOST_CACHED)
def comments_of(source: Source) -> list[Span]:
    return [Span(source, start, end) for start, end in lex(source.text).comments]


def version_of(path: Path, buffers: Mapping[Path, str]) -> Version:
    try:
        if (text := buffers.get(real_path(path))) is not None:
            return text
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


class Omitted(NamedTuple):
    """The texts of some items of the file called `name`, which are not to be parsed."""

    name: str = ""
    texts: tuple[str, ...] = ()


NOTHING = Omitted()


class EditedFiles(SourceFiles):
    """The files of one analysis. `buffers` are by real path, and `seen` has the version of each path that it needed."""

    def __init__(self, buffers: Mapping[Path, str], omitted: Omitted = NOTHING) -> None:
        self._buffers = buffers
        self.omitted = omitted
        self.seen: dict[Path, Version] = {}

    def has_changed(self) -> bool:
        return any(version_of(path, self._buffers) != version for path, version in self.seen.items())

    def open(self, path: Path) -> Source:
        """Reads the file that a request is about, which is a part of the standard library if it lies there."""
        is_library = real_path(path).parent == real_path(LIBRARY)
        return self.read(path, LIBRARY_PREFIX + path.name if is_library else str(path), is_library=is_library)

    def exists(self, path: Path) -> bool:
        return isinstance(self._see(path), str) or super().exists(path)

    def read(self, path: Path, name: str, *, is_library: bool) -> Source:
        version = self._see(path)
        text = version if isinstance(version, str) else super().read(path, name, is_library=is_library).text
        return source_of(name, text, is_library, real_path(path))

    def parse(self, source: Source) -> ast.File:
        texts = self.omitted.texts if source.name == self.omitted.name else ()
        starts = ((source.text.find(text), len(text)) for text in texts if source.text.count(text) == 1)
        return parsed(source, tuple(range(start, start + length) for start, length in starts))

    def _see(self, path: Path) -> Version:
        """The first version stands, so that a file which is saved between two reads counts as changed."""
        return self.seen.setdefault(path, version_of(path, self._buffers))
