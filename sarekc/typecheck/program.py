"""Checks a whole program: the main file, and every file that it needs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.frozen import unique
from sarekc.registry.registry import Registry
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.context import Session, too_large
from sarekc.typecheck.defines import BadDefine, Defines, Tunable
from sarekc.typecheck.expressions import FileChecker
from sarekc.typecheck.items import check_items
from sarekc.typecheck.modules import ModuleFinder
from sarekc.typecheck.observer import Observer
from sarekc.typecheck.scope import Module
from sarekc.typecheck.sources import DISK, SourceFiles
from sarekc.typecheck.unify import TypeTooLarge, check_size, has_fragment

__all__ = ["BadDefine", "PartialProgram", "check_partial_program", "check_program", "in_order"]


@unique
class PartialProgram:
    """All that could be learnt about a program, whether or not it has errors.

    `program` has only the entry points and statements that have no error and use nothing that has one, so it can be
    lowered. `entry_points` has all that parsed, and `bindings` has every name that is bound in any file. A type that
    an error left unknown is `unify.POISON`. `diagnostics` are the syntax errors, the type errors and the warnings.
    `sound_definitions` are the top-level bindings that can be lowered.
    """

    file: ast.File
    program: typed.Program
    entry_points: tuple[typed.Kernel | typed.Pipeline, ...]
    bindings: tuple[typed.Binding, ...]
    diagnostics: tuple[Diagnostic, ...]
    tunables: tuple[Tunable, ...]
    sound_definitions: frozenset[typed.Binding]

    @property
    def has_errors(self) -> bool:
        return _has_errors(self.diagnostics)


def check_program(
    source: Source, *, registry: Registry, include_dirs: Sequence[Path] = (), defines: Mapping[str, str] | None = None
) -> typed.Program:
    """Raises `CompileError` with every independent error, or `BadDefine`."""
    checked = check_partial_program(source, registry=registry, include_dirs=include_dirs, defines=defines)
    if checked.has_errors:
        raise CompileError(checked.diagnostics)
    return checked.program


def check_partial_program(
    source: Source,
    *,
    registry: Registry,
    include_dirs: Sequence[Path] = (),
    defines: Mapping[str, str] | None = None,
    files: SourceFiles = DISK,
    observer: Observer | None = None,
) -> PartialProgram:
    """Raises nothing for a wrong program. Only a wrong one of `defines` raises, with `BadDefine`."""
    diagnostics: list[Diagnostic] = []

    def parse(text: Source) -> ast.File:
        file = files.parse(text)
        diagnostics.extend(file.errors)
        return file

    def check_import(imported: Source, name: str) -> Module:
        checker = FileChecker(session, imported, parse(imported), tuple(name.split(".")) if name else ())
        if not imported.is_library:
            checker.replacements = session.defines.replacements(checker.path, checker.file.items)
        check_items(checker, checker.file.items)
        return checker.exports

    def library(path: str) -> typed.Binding:
        module, _, name = path.rpartition(".")
        meanings = (each for part in finder.sources(module) for each in part.find("value", name, part.source))
        found = next(meanings, None)
        if _has_errors(diagnostics[reported:]):
            raise CompileError(in_order(diagnostics[reported:]))
        if not isinstance(found, typed.Binding):
            raise LookupError(f"the standard library has no {path}")
        return found

    finder = ModuleFinder(registry, include_dirs, check_import, diagnostics, files)
    finder.start(source)
    session = Session(finder, diagnostics, Defines(defines or {}, source.name), observer or Observer())
    main = FileChecker(session, source, parse(source), ())
    can_lower = _check_main_file(main)
    reported = len(diagnostics)
    sound = entry_points = tuple(main.entry_points.values())
    if _has_errors(diagnostics):
        sound = tuple(entry for entry in entry_points if can_lower and not session.is_broken(entry))
    program = typed.Program(
        tuple(entry for entry in sound if isinstance(entry, typed.Kernel)),
        tuple(entry for entry in sound if isinstance(entry, typed.Pipeline)),
        in_order([each for each in diagnostics if each.severity != "error"]),
        tuple(finder.imports),
        library,
        tuple(session.statements) if can_lower else (),
    )
    tunables = tuple(session.tunables.values())
    bindings = tuple(session.roles)
    definitions = frozenset(each for each in bindings if can_lower and each.definition and not session.is_broken(each))
    return PartialProgram(main.file, program, entry_points, bindings, in_order(diagnostics), tunables, definitions)


def _check_main_file(main: FileChecker) -> bool:
    """Returns whether the parts without errors may be lowered. Past a limit they may not, to answer quickly."""
    diagnostics, defines = main.session.diagnostics, main.session.defines
    try:
        main.replacements = defines.replacements((), main.file.items)
        check_items(main, main.file.items)
        defines.reject_unused(has_read_all=not _has_errors(diagnostics))
        _check_final_types(main.session)
    except CompileError as failure:
        diagnostics += failure.diagnostics
        return False
    except BadDefine:
        # A syntax error may be why the option does not fit.
        if not main.file.errors:
            raise
        return False
    return not any(each.code == "limit" for each in diagnostics)


def _check_final_types(session: Session) -> None:
    """Makes the checks that must wait until inference has ended, since a type may grow after its name is bound."""
    for binding in session.roles:
        try:
            check_size(binding.type)
        except TypeTooLarge:
            raise too_large(binding.span) from None
    hint = "keep fragments in variables or private arrays, and share their numbers with `Mma.store`"
    if fragments := [span for element, span in session.shared_elements if has_fragment(element)]:
        message = "shared memory cannot hold an `Mma` fragment"
        raise CompileError(Diagnostic("not-data", message, span, hint) for span in fragments)


def _has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


def in_order(diagnostics: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Sorts diagnostics by file and then by position, since arguments and attributes are checked out of order."""
    files = {source: rank for rank, source in enumerate(dict.fromkeys(each.span.source for each in diagnostics))}
    return tuple(sorted(dict.fromkeys(diagnostics), key=lambda each: (files[each.span.source], each.span.start)))
