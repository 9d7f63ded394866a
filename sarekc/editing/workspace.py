"""The files that an editor is working on, and the questions that it can ask about them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source, Span
from sarekc.driver import Analysed, Options, analyse_checked
from sarekc.editing import meanings, rename
from sarekc.editing.answers import Completions, Edit, Findings, Hover, Occurrence, Refusal, Symbol
from sarekc.editing.checked import CheckedFile
from sarekc.editing.completion import completions
from sarekc.editing.drafts import Base, Plan
from sarekc.editing.files import NOTHING, EditedFiles, path_of, position_of, real_path, real_path_of
from sarekc.editing.hover import hover
from sarekc.editing.repair import repaired, skipped_at
from sarekc.editing.symbols import symbols
from sarekc.stack import on_deep_stack
from sarekc.typecheck.mentions import Mention
from sarekc.typecheck.modules import module_name

_MOST_KEPT = 32
_SUFFIXES = (".sarek", ".ml")
_NEVER_SEARCHED = ("node_modules", "_build", "_opam", "__pycache__")


class Workspace:
    """Buffers, and the files on the disk under `roots`. Paths are absolute, and offsets count characters.

    An answer is always about the present texts: what was learnt earlier is used only if no file that it came from has
    changed. A file that cannot be read raises `OSError`, and one that is too large `CompileError`.
    """

    def __init__(self, roots: Sequence[Path] = (), options: Options | None = None) -> None:
        self._roots = roots
        self._options = options or Options()
        self._buffers: dict[Path, str] = {}
        self._checked: dict[Path, CheckedFile] = {}
        self._base: Base | None = None
        self._draft: tuple[CheckedFile, Plan] | None = None

    def set_buffer(self, path: Path, text: str) -> None:
        """The text has LF line ends and no byte-order mark, as `syntax.decode.source_from_text` leaves it."""
        self._buffers[real_path(path)] = text

    def drop_buffer(self, path: Path) -> None:
        self._buffers.pop(real_path(path), None)

    def source(self, path: Path) -> Source:
        return EditedFiles(self._buffers).open(path)

    def paths(self) -> list[Path]:
        """The buffers, and each Sarek or OCaml file under the roots and the include directories."""
        return list({real_path(path): path for path in self._all_paths()}.values())

    @on_deep_stack
    def check(self, path: Path, *, lowered: bool = False, lint: bool = False) -> Findings:
        """The diagnostics of the type check, which is quick, or if `lowered` all that `sarekc check` reports."""
        file = self._file(path) if lowered or lint else self._draft_or_file(path)
        diagnostics = file.all_diagnostics if lowered else file.program.diagnostics
        if lint and not file.source.is_library:
            diagnostics += file.lint_warnings
        return Findings(diagnostics, frozenset(map(real_path, file.files.seen)), file.first_uses_of_imports())

    @on_deep_stack
    def analysed(self, path: Path, target: str, kernel: str | None) -> Analysed:
        """The program, or one kernel or pipeline of it, ready for a target. It raises as `driver.analyse` does."""
        file = self._file(path)
        return analyse_checked(file.source, file.program, replace(file.options, kernel=kernel, targets=(target,)))

    @on_deep_stack
    def hover(self, path: Path, offset: int) -> Hover | None:
        written = self._draft_or_file(path, offset)
        file, mention = self._mention(written, offset)
        return mention and hover(file, mention, is_repaired=file is not written)

    @on_deep_stack
    def definition(self, path: Path, offset: int) -> Span | None:
        _, mention = self._mention(self._file(path), offset)
        if mention is None:
            return None
        file = meanings.file_of(mention.meaning)
        found = mention.definition or (file and Span(file, 0, 0))
        return found if found and path_of(found.source) else None

    @on_deep_stack
    def references(self, path: Path, offset: int, *, in_file_only: bool = False) -> tuple[Occurrence, ...]:
        """Of a built-in, only this file's uses are found."""
        file, mention = self._mention(self._file(path), offset)
        if mention is None:
            return ()
        if mention.definition is None:
            found = [each for each in file.mentions.in_file(file.source) if each.meaning is mention.meaning]
        else:
            files = [file] if in_file_only else self._files_that_see(file, mention)
            found = [each for other in files for each in rename.mentions_of(mention.definition, other)]
        return tuple({position_of(each.word): Occurrence(each.word, each.is_definition) for each in found}.values())

    @on_deep_stack
    def renamable(self, path: Path, offset: int) -> Span:
        """The part of the word at the cursor that a rename would replace. Raises `Refusal`."""
        mention = self._mention_to_rename(path, offset)
        source, start, _ = mention.word
        return Span(source, start, start + len(rename.definition_to_rename(mention).text))

    @on_deep_stack
    def rename(self, path: Path, offset: int, new_name: str) -> tuple[Edit, ...]:
        """Raises `Refusal` unless the program would be the same but for the name."""
        mention = self._mention_to_rename(path, offset)
        rename.check_spelling(rename.definition_to_rename(mention).text, new_name)
        files = self._files_that_see(self._file(path), mention, new_name)
        return rename.rename(mention, new_name, files, self._with_texts)

    @on_deep_stack
    def completions(self, path: Path, offset: int) -> Completions:
        source, plan = self.source(path), self._plan(path)
        files = EditedFiles(self._buffers, plan.omitted_at(source, offset) if plan else NOTHING)
        return completions(source, offset, replace(self._options, files=files))

    @on_deep_stack
    def symbols(self, path: Path) -> tuple[Symbol, ...]:
        return symbols(self._file(path))

    def _all_paths(self) -> list[Path]:
        roots = (*self._roots, *self._options.include_dirs)
        return [*self._buffers, *(path for root in roots for path in _walk(root))]

    def _file(self, path: Path) -> CheckedFile:
        file = self._checked.pop(path, None)
        if file is None or file.files.has_changed():
            file, self._draft = CheckedFile(path, self._options, self._buffers), None
        self._checked[path] = file
        if len(self._checked) > _MOST_KEPT:
            del self._checked[next(iter(self._checked))]
        return file

    def _plan(self, path: Path) -> Plan | None:
        file = self._checked.get(path)
        if file is None or not file.files.has_changed():
            return None
        if self._base is None or self._base.file is not file:
            self._base = Base(file)
        return self._base.plan(self.source(path), self._buffers)

    def _draft_or_file(self, path: Path, offset: int | None = None) -> CheckedFile:
        """A draft has all the diagnostics of the type check, and all that is known of the edited items."""
        if self._draft is None or self._draft[0].path != path or self._draft[0].files.has_changed():
            plan = self._plan(path)
            draft = plan.draft(path, self._options, self._buffers) if plan else None
            self._draft = (draft, plan) if draft and plan else None
        if self._draft and (offset is None or offset in self._draft[1].edited):
            return self._draft[0]
        return self._file(path)

    def _with_texts(self, file: CheckedFile, texts: Mapping[Path, str]) -> CheckedFile:
        return CheckedFile(file.path, self._options, {**self._buffers, **texts}, file.files.omitted)

    def _mention(self, file: CheckedFile, offset: int) -> tuple[CheckedFile, Mention | None]:
        """In a definition with a syntax error, this is a mention in a repaired copy of the file."""
        skipped = skipped_at(file.program.file.items, offset)
        if text := skipped and repaired(file.source.text, skipped.span.start, skipped.span.end, offset):
            file = self._with_texts(file, {real_path(file.path): text})
        return file, file.mentions.at(file.source, offset)

    def _mention_to_rename(self, path: Path, offset: int) -> Mention:
        file = self._file(path)
        if skipped_at(file.program.file.items, offset):
            raise Refusal("this definition has a syntax error, so its names cannot be renamed safely")
        if mention := file.mentions.at(file.source, offset):
            return mention
        raise Refusal("there is no name here that can be renamed")

    def _files_that_see(self, file: CheckedFile, mention: Mention, *names: str) -> list[CheckedFile]:
        """The file of a definition, and those that may use it and have its name, or one of `names`, in their text."""
        definition = mention.definition
        assert definition
        if mention.is_local:
            return [file]
        home = real_path_of(definition.source)
        imported = (path for source in file.mentions.sources if not source.is_library and (path := path_of(source)))
        # A file's neighbours can import it, even if its folder is outside the workspace.
        beside = sources_in(home.parent) if home and not definition.source.is_library else ()
        # A file imports its neighbours, so a symbolic link to it in another folder is another program.
        places: dict[tuple[Path, Path], Path] = {}
        for path in (file.path, *imported, *reversed(self._all_paths()), *beside):
            places.setdefault((real_path(path.parent), real_path(path)), path)

        def sees(other: CheckedFile) -> bool:
            return home in set(map(real_path, other.files.seen))

        def may_see(other: CheckedFile) -> bool:
            """An import that is in text with an error, or in a host's OCaml, has not been followed."""
            words = {word.text for word in rename.unchecked_words(other, definition)}
            return any(map(sees, self._readable(path for path in places.values() if module_name(path.stem) in words)))

        found = list(self._readable(sorted(places.values()), (definition.text, *names)))
        seeing = {real_path(each.path) for each in found if sees(each)}
        found = [each for each in found if real_path(each.path) in seeing or may_see(each)]
        return [file, *(each for each in found if each.path != file.path)]

    def _readable(self, paths: Iterable[Path], parts: Sequence[str] = ("",)) -> Iterator[CheckedFile]:
        """The files that have one of `parts` in their text. One that cannot be read is in no program that builds."""
        for path in paths:
            with suppress(OSError, CompileError):
                text = self.source(path).text
                if any(part in text for part in parts):
                    yield self._file(path)


def _walk(root: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in _NEVER_SEARCHED)
        yield from (
            path for name in sorted(names) if (path := Path(folder, name)).suffix in _SUFFIXES and path.is_file()
        )


def sources_in(folder: Path) -> list[Path]:
    """The Sarek and OCaml files of one folder. A folder that cannot be read has none."""
    with suppress(OSError, ValueError):
        return sorted(each for suffix in _SUFFIXES for each in folder.glob(f"*{suffix}") if each.is_file())
    return []
