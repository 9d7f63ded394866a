"""Type-checks one file for an editor, and keeps what was learnt."""

import weakref
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source, Span
from sarekc.driver import Options, analyse_checked
from sarekc.editing.files import NOTHING, EditedFiles, Omitted, real_path_of
from sarekc.frontend import OptionError, check_source
from sarekc.lint import lint
from sarekc.typecheck.mentions import Mentions
from sarekc.typecheck.observer import Observer
from sarekc.typecheck.program import PartialProgram
from sarekc.typecheck.scope import Module

_Observer = TypeVar("_Observer", bound=Observer)


def check(
    source: Source, options: Options, observer: Callable[[], _Observer]
) -> tuple[PartialProgram, Options, _Observer]:
    """One set of `-D` values serves all of an editor's files, so those that do not fit this one are left out."""
    try:
        listener = observer()
        # The checker's state is a cycle. If it held the observer, only the collector could free an old analysis.
        return check_source(source, options, weakref.proxy(listener)), options, listener
    except OptionError as problem:
        if problem.define is None:
            raise
        rest = {name: value for name, value in options.defines.items() if name != problem.define}
        return check(source, replace(options, defines=rest), observer)


class CheckedFile:
    """A file with all that it imports, as they were at one time. Raises `OSError`, or `CompileError` if too large."""

    def __init__(self, path: Path, options: Options, buffers: Mapping[Path, str], omitted: Omitted = NOTHING) -> None:
        self.path = path
        self.files = EditedFiles(buffers, omitted)
        self.source = self.files.open(path)
        self.program, self.options, self.mentions = check(self.source, replace(options, files=self.files), Mentions)

    def item_at(self, offset: int) -> int:
        """The number of the top-level item that an offset is in, from 1."""
        return bisect_right(self.program.file.items, offset, key=lambda item: item.span.start)

    def first_uses_of_imports(self) -> dict[Path, Span]:
        """For each file that is imported, directly or not, the first word of this file that leads to it."""
        found: dict[Source, Span] = {}
        if self.program.program.imports:
            self._follow_imports(self.source, None, found)
        return {path: word for file, word in found.items() if (path := real_path_of(file))}

    def _follow_imports(self, source: Source, word: Span | None, found: dict[Source, Span]) -> None:
        for mention in self.mentions.in_file(source):
            file = mention.meaning.source if isinstance(mention.meaning, Module) else None
            if file and file is not self.source and not file.is_library and file not in found:
                found[file] = word or mention.word
                self._follow_imports(file, found[file], found)

    @cached_property
    def lint_warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(lint(self.source, self.program, self.mentions))

    @cached_property
    def all_diagnostics(self) -> tuple[Diagnostic, ...]:
        """What `sarekc check` reports, which takes lowering too."""
        try:
            return analyse_checked(self.source, self.program, self.options).warnings
        except CompileError as failure:
            return failure.diagnostics
