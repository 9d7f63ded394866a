"""Runs in a worker: keeps its workspace, and answers the questions that need more than one call of it.

Every job brings all the settings and buffers, so a new worker needs no history.
"""

import gc
import re
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, Note
from sarekc.diagnostics.span import Span
from sarekc.diagnostics.suggest import place_of
from sarekc.driver import OptionError, Options, generate
from sarekc.editing.answers import Edit, Findings, Kind, Refusal, Symbol
from sarekc.editing.changes import changed_part
from sarekc.editing.files import real_path, real_path_of
from sarekc.editing.workspace import Workspace
from sarekc.frozen import frozen
from sarekc.stack import on_deep_stack

T = TypeVar("T")

# Freeing a dozen old analyses at once takes longer than an answer may. So the collector's older generations wait for
# the worker to be idle, unless it never is.
_COLLECTOR_THRESHOLDS = (100_000, 100)
_IDLE_SECONDS = 0.1
_MOST_SYMBOLS = 1000
_FIRST_PROGRAM = "let%kernel k (v : float32 vector) = let i = global_idx_x in v.(i) <- sqrt v.(i)"


@frozen
class Project:
    """All that a workspace is made from."""

    roots: tuple[Path, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)


class Bug(Exception):
    """An unexpected exception, as text that can go to another process: a summary, its place and its traceback."""

    @classmethod
    def of(cls, problem: BaseException) -> "Bug":
        frames = traceback.extract_tb(problem.__traceback__)
        place = "".join(f"{frame.filename}:{frame.lineno}" for frame in frames[-1:])
        summary = traceback.format_exception_only(problem)[0].partition("\n")[0][:200]
        return cls(summary, place, "".join(traceback.format_exception(problem, limit=-50)))


class _Kept:
    """What this worker keeps between jobs."""

    def __init__(self) -> None:
        self.project, self.workspace = Project(), Workspace()
        self.open: set[Path] = set()
        self.symbols: dict[Path, tuple[str, list[tuple[Symbol, str]]]] = {}
        self._collection: threading.Timer | None = None

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Puts off the collection of garbage until a moment after the job."""
        if self._collection:
            self._collection.cancel()
        try:
            yield
        finally:
            self._collection = threading.Timer(_IDLE_SECONDS, gc.collect)
            self._collection.start()

    def update(self, project: Project, buffers: Mapping[Path, str]) -> None:
        if project != self.project:
            options = Options(defines=project.defines, include_dirs=project.include_dirs)
            self.project, self.workspace = project, Workspace(project.roots, options)
        for path in self.open.difference(buffers):
            self.workspace.drop_buffer(path)
        for path, text in buffers.items():
            self.workspace.set_buffer(path, text)
        self.open = set(buffers)


_kept = _Kept()


def prepare() -> None:
    """Loads the compiler and its parser while the editor is still starting."""
    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    path = Path("first-program.sarek").absolute()
    answer(Project(), {real_path(path): _FIRST_PROGRAM}, check, path, lints=True, lowered=False)
    gc.freeze()


def answer(
    project: Project, buffers: Mapping[Path, str], question: Callable[..., T], *arguments: Any, **named: Any
) -> T:
    """Raises only `Refusal` and `Bug`."""
    try:
        with _kept.busy():
            _kept.update(project, buffers)
            return on_deep_stack(question)(_kept.workspace, *arguments, **named)
    except Refusal:
        raise
    except CompileError as failure:
        first = next((each for each in failure.diagnostics if each.severity == "error"), failure.diagnostics[0])
        raise Refusal(f"{_short_place(first.span)}: {first.message}") from None
    except OptionError as problem:
        raise Refusal(str(problem)) from None
    except Exception as problem:
        raise Bug.of(problem) from None


def check(workspace: Workspace, path: Path, *, lints: bool, lowered: bool) -> Findings:
    """Also puts each error of another file where this file leads to it, since otherwise this one would look correct."""
    findings, source = workspace.check(path, lowered=lowered, lint=lints), workspace.source(path)
    pointers: dict[tuple[int, str], Diagnostic] = {}
    for diagnostic in findings.diagnostics:
        other = diagnostic.span.source
        if diagnostic.severity == "error" and other.name != source.name:
            calls = (note.span for note in diagnostic.notes if note.span.source.name == source.name)
            imported = findings.imported_at.get(real_path_of(other) or path)
            included = place_of(Path(other.name).name, Span(source, 0, len(source.text)), 0)
            span = next(calls, imported or included or Span(source, 0, len(source.lines[0])))
            notes = (
                Note(diagnostic.message, diagnostic.span),
                *(each for each in diagnostic.notes if each.span != span),
            )
            if first := pointers.get((span.start, other.name)):
                pointers[span.start, other.name] = replace(first, notes=(*first.notes, notes[0]))
            else:
                message = f"in {_short_place(diagnostic.span)}: {diagnostic.message}"
                pointers[span.start, other.name] = Diagnostic(diagnostic.code, message, span, diagnostic.hint, notes)
    return replace(findings, diagnostics=(*findings.diagnostics, *pointers.values()))


def _short_place(span: Span) -> str:
    return f"{Path(span.source.name).name}:{span.line}:{span.column}"


class Actions(NamedTuple):
    """What can be done at a place: the diagnostics there that have a fix, and the entry point that starts there."""

    fixable: list[Diagnostic]
    entry_point: str | None


def actions(workspace: Workspace, path: Path, start: int, end: int, *, lints: bool) -> Actions:
    """A fix is offered on the whole of its diagnostic's lines, since some editors send only the cursor's position."""
    source = workspace.source(path)
    start, end = source.text.rfind("\n", 0, start) + 1, f"{source.text}\n".find("\n", end)
    # One slip may cause two errors with the same fix.
    fixable = {
        each.fix: each
        for each in workspace.check(path, lint=lints).diagnostics
        if each.fix and each.span.source.name == source.name and each.span.start <= end and start <= each.span.end
    }
    names = (each.name for each in _entry_points(workspace, path) if start <= each.name_span.start <= end)
    return Actions(list(fixable.values()), next(names, None))


def _entry_points(workspace: Workspace, path: Path) -> list[Symbol]:
    return [each for each, _ in flattened(workspace.symbols(path)) if each.kind in (Kind.KERNEL, Kind.PIPELINE)]


def flattened(symbols: Iterable[Symbol], container: str = "") -> Iterator[tuple[Symbol, str]]:
    """Each symbol of an outline, with the name of the one that holds it."""
    for symbol in symbols:
        yield symbol, container
        yield from flattened(symbol.children, symbol.name)


def find_symbols(workspace: Workspace, query: str) -> list[tuple[Symbol, str]]:
    """The symbols of all files whose names have the query's characters in order. The editor ranks them."""
    found: list[tuple[Symbol, str]] = []
    for path in workspace.paths():
        with suppress(OSError, CompileError):
            text = workspace.source(path).text
            # Most of an OCaml project's files have nothing of Sarek in them.
            if path.suffix == ".ml" and not re.search("%kernel|%pipeline|sarek", text):
                continue
            if path not in _kept.symbols or _kept.symbols[path][0] != text:
                _kept.symbols[path] = text, list(flattened(workspace.symbols(path)))
            found += [each for each in _kept.symbols[path][1] if _has_in_order(each[0].name, query)]
    return sorted(found, key=lambda each: query.lower() not in each[0].name.lower())[:_MOST_SYMBOLS]


def _has_in_order(name: str, query: str) -> bool:
    letters = iter(name.lower())
    return all(letter in letters for letter in query.lower())


def formatted(workspace: Workspace, path: Path) -> list[Edit]:
    """One edit, of only the part that changes. There is none for an OCaml file, or one with a syntax error."""
    from sarekc.formatting import format_source

    source = workspace.source(path)
    try:
        text = format_source(source)
    except CompileError:
        return []
    start, end = changed_part(source.text, text)
    return (
        []
        if text == source.text
        else [Edit(Span(source, start, end), text[start : end + len(text) - len(source.text)])]
    )


class TargetCode(NamedTuple):
    """What a file becomes on a target. `name` is the one kernel or pipeline that was chosen, if any."""

    text: str
    file_name: str
    name: str | None
    kernels: list[str]


def target_code(workspace: Workspace, path: Path, target: str, which: str | int | None) -> TargetCode:
    """`which` is the name of a kernel or pipeline, or an offset in one. Vulkan's files come one after another."""
    if isinstance(which, int):
        around = (each.name for each in _entry_points(workspace, path) if each.span.start <= which <= each.span.end)
        name = next(around, None)
    else:
        name = which
    analysed = workspace.analysed(path, target, name)
    files = generate(analysed, target)
    kernels = [entry.kernel.name for file in files for entry in file.entry_points]
    if not kernels:
        raise Refusal(f"{path.name} has no kernel")
    if len(files) == 1:
        return TargetCode(files[0].text, files[0].name, name, kernels)
    text = "\n".join(f"// ===== {file.name} =====\n\n{file.text}" for file in files)
    return TargetCode(text, analysed.stem + Path(files[0].name).suffix, name, kernels)
