"""Checks the items of a file, of a `struct` and of a kernel's prelude."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import assert_never

from sarekc.syntax import ast
from sarekc.typecheck import names
from sarekc.typecheck.attributes import own_attributes
from sarekc.typecheck.bindings import Step, check_let
from sarekc.typecheck.casts import settle_open_numbers
from sarekc.typecheck.context import Context, too_large
from sarekc.typecheck.declarations import check_types
from sarekc.typecheck.intrinsics import check_intrinsic
from sarekc.typecheck.kernels import add_entry_points, check_kernel
from sarekc.typecheck.modules import module_name
from sarekc.typecheck.scope import LaunchableKernel, Module
from sarekc.typecheck.unify import TypeTooLarge


def check_items(context: Context, items: Iterable[ast.Item], *, is_local: bool = False) -> list[Step]:
    """Checks items in order, and marks as broken those that have an error or use something broken.

    The items of a `let module` in an expression may use local names, so they are returned as steps of that expression.
    """
    steps: list[Step] = []
    session = context.session
    for item in items:
        faults, mark, statements = context.failures + context.broken_uses, context.scope.mark(), len(session.statements)
        try:
            steps += _item(context, item, is_local)
            if not is_local:
                settle_open_numbers(context, faults)
        except TypeTooLarge:
            raise too_large(item.span) from None
        # The items of a module are judged one by one.
        if _has_new_faults(context, faults) and not isinstance(item, ast.Module):
            session.mark_broken(context.scope.added_since(mark))
            del session.statements[statements:]
    return steps


def _has_new_faults(context: Context, faults: int) -> bool:
    """Whether an error or a use of something broken has been counted since `faults`.

    While a broken module is open the answer is yes, since any name may have been meant to come from it.
    """
    return context.failures + context.broken_uses > faults or context.scope.has_broken_module_open()


def check_open(context: Context, written: ast.Open) -> None:
    if module := _named_module(context, written.module, written.is_lenient):
        context.scope.open(module)


def check_module(context: Context, written: ast.Module, *, is_local: bool, is_exported: bool) -> list[Step]:
    steps: list[Step] = []
    if isinstance(written.body, ast.Name):
        module = _named_module(context, written.body, written.is_lenient)
    else:
        outer, mark = (context.exports, context.path, context.replacements), context.scope.mark()
        module = Module(context.source)
        # A host file's local scopes are modules that no program can name.
        is_named = written.name[0].isupper()
        path = (*context.path, written.name) if is_named else context.path
        can_be_set = is_named and not is_local and context.replacements is not None
        context.exports, context.path = module, path
        context.replacements = context.session.defines.replacements(path, written.body) if can_be_set else None
        steps = check_items(context, written.body, is_local=is_local)
        context.exports, context.path, context.replacements = outer
        context.scope.leave(mark)
    if module:
        context.observer.on_definition("module", written.name, written.span, module)
        (context.define if is_exported else context.scope.add)("module", written.name, module)
    return steps


def _item(context: Context, item: ast.Item, is_local: bool) -> list[Step]:
    match item:
        case ast.Let():
            return check_let(context, item, is_local=is_local, is_exported=True)
        case ast.Module():
            return check_module(context, item, is_local=is_local, is_exported=True)
        case ast.Open():
            check_open(context, item)
        case ast.Types():
            check_types(context, item)
        case ast.Kernel() | ast.Intrinsic() if is_local:
            context.error("misplaced", f"`{item.name}` cannot be defined inside an expression", item.span)
            context.exports.is_broken = True
        case ast.Kernel():
            _kernel(context, item)
        case ast.Intrinsic():
            check_intrinsic(context, item)
        case ast.Include():
            _include(context, item)
        case ast.Attribute():
            own_attributes(context, [item])
        case ast.Skipped():
            _skipped(context, item)
        case _:
            assert_never(item)
    return []


def _named_module(context: Context, name: ast.Name, is_lenient: bool) -> Module | None:
    module = names.find_module(context, (*name.modules, name.name), name.span, is_lenient=is_lenient)
    return module or (None if is_lenient else Module(is_broken=True))


def _kernel(context: Context, written: ast.Kernel) -> None:
    diagnostics, faults = context.session.diagnostics, context.failures + context.broken_uses
    start, mark, outer = len(diagnostics), context.scope.mark(), (context.exports, context.replacements)
    context.exports, context.replacements = Module(context.source), None
    check_items(context, written.prelude)
    entries = check_kernel(context, written)
    context.exports, context.replacements = outer
    context.scope.leave(mark)
    add_entry_points(context, entries)
    if _has_new_faults(context, faults):
        context.session.mark_broken(entries)
    held_back = []
    if context.file.is_host and not context.is_main:
        held_back = [each for each in diagnostics[start:] if each.span.source is context.source]
        diagnostics[start:] = [each for each in diagnostics[start:] if each.span.source is not context.source]
        context.unknown_modules.clear()
    for name, instances in {written.name: tuple(entries), **{entry.name: (entry,) for entry in entries}}.items():
        kernel = LaunchableKernel(instances, tuple(held_back))
        context.observer.on_definition("kernel", written.name, written.span, kernel)
        context.define("kernel", name, kernel)


def _skipped(context: Context, skipped: ast.Skipped) -> None:
    context.observer.on_skipped(context, skipped)
    context.broken_uses += 1
    context.exports.has_syntax_errors = True
    context.session.mark_broken([skipped])
    context.session.possible_names |= skipped.possible_names
    for namespace, name in skipped.names:
        context.define(namespace, name, Module(is_broken=True) if namespace == "module" else skipped)
    if skipped.opens_module:
        context.scope.open(Module(is_broken=True))


def _include(context: Context, written: ast.Include) -> None:
    name = module_name(PurePath(written.path).stem)
    module = context.session.finder.include(written.path, name, written.span)
    if module is None:
        message = f"there is no other file `{written.path}` beside this one or on `-I`"
        context.error("unknown-module", message, written.span)
    context.define("module", name, module or Module(is_broken=True))
