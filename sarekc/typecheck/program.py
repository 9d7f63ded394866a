"""Checks a whole program: the main file, and every file that it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.registry.registry import Registry
from sarekc.syntax import ast
from sarekc.syntax.parser import parse_file
from sarekc.typecheck import typed
from sarekc.typecheck.bindings import is_function, variable_of
from sarekc.typecheck.context import Session, too_large
from sarekc.typecheck.defines import BadDefine, parse_define
from sarekc.typecheck.expressions import FileChecker
from sarekc.typecheck.items import check_items
from sarekc.typecheck.modules import ModuleFinder
from sarekc.typecheck.scope import Module
from sarekc.typecheck.unify import TypeTooLarge, check_size, has_tile

__all__ = ["BadDefine", "check_program"]


def check_program(
    source: Source, *, registry: Registry, include_dirs: Sequence[Path] = (), defines: Mapping[str, str] | None = None
) -> typed.Program:
    """Raises `CompileError` with every independent error, or `BadDefine`."""
    diagnostics: list[Diagnostic] = []

    def check_import(imported: Source, name: str) -> Module:
        checker = FileChecker(session, imported, parse_file(imported), tuple(name.split(".")) if name else ())
        check_items(checker, checker.file.items)
        return checker.exports

    def library(path: str) -> typed.Binding:
        module, _, name = path.rpartition(".")
        meanings = (each for part in finder.sources(module) for each in part.find("value", name, part.source))
        found = next(meanings, None)
        _raise_errors(diagnostics)
        if not isinstance(found, typed.Binding):
            raise LookupError(f"the standard library has no {path}")
        return found

    finder = ModuleFinder(registry, include_dirs, check_import, diagnostics)
    finder.start(source)
    session = Session(finder, diagnostics)
    main = FileChecker(session, source, parse_file(source), ())
    constants = _constants(main.file)
    main.defines = {name: parse_define(name, text, constants, source.name) for name, text in (defines or {}).items()}
    try:
        check_items(main, main.file.items)
        _check_final_types(session)
    except CompileError as failure:
        diagnostics += failure.diagnostics
    _raise_errors(diagnostics)
    entries = main.entry_points.values()
    return typed.Program(
        tuple(entry for entry in entries if isinstance(entry, typed.Kernel)),
        tuple(entry for entry in entries if isinstance(entry, typed.Pipeline)),
        _in_order(diagnostics),
        tuple(finder.imports),
        library,
        tuple(session.statements),
    )


def _constants(file: ast.File) -> list[str]:
    bindings = (binding for item in file.items if isinstance(item, ast.Let) for binding in item.bindings)
    variables = (variable_of(binding.pattern) for binding in bindings if not is_function(binding.value))
    return [variable.name for variable in variables if variable]


def _check_final_types(session: Session) -> None:
    """What can only be judged once inference has ended, since a type may grow after its name is bound."""
    for binding in session.roles:
        try:
            check_size(binding.type)
        except TypeTooLarge:
            raise too_large(binding.span) from None
    for element, span in session.shared_elements:
        if has_tile(element):
            hint = "keep tiles in variables or private arrays, and share their numbers with `Mma.store`"
            session.diagnostics.append(Diagnostic("not-data", "shared memory cannot hold a matrix tile", span, hint))


def _raise_errors(diagnostics: list[Diagnostic]) -> None:
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        raise CompileError(_in_order(diagnostics))


def _in_order(diagnostics: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """File by file, from top to bottom, although arguments and attributes are checked out of order."""
    files = {source: rank for rank, source in enumerate(dict.fromkeys(each.span.source for each in diagnostics))}
    return tuple(sorted(dict.fromkeys(diagnostics), key=lambda each: (files[each.span.source], each.span.start)))
