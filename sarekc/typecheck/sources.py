"""Defines where the type checker gets the files that a program imports."""

import os
from pathlib import Path

from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.decode import read_source
from sarekc.syntax.parser import parse_partial_file


class SourceFiles:
    """The files on the disk. An editor overrides these methods, to put its unsaved text first and to parse less."""

    def exists(self, path: Path) -> bool:
        return os.path.isfile(path)  # noqa: PTH113  `Path.is_file` raises on a name that is too long.

    def read(self, path: Path, name: str, *, is_library: bool) -> Source:
        """Raises `OSError`, or `CompileError` for a file that is too large."""
        return read_source(path, name=name, is_library=is_library)

    def parse(self, source: Source) -> ast.File:
        return parse_partial_file(source)


DISK = SourceFiles()
