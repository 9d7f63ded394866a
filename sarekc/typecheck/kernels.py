"""Checks a kernel or a pipeline: its parameters, its attributes and its body."""

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sarekc.diagnostics.diagnostic import Note
from sarekc.diagnostics.instances import InstanceReport, merged
from sarekc.ir.target import BoundsMode, FloatMode
from sarekc.ir.types import Scalar
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.annotations import annotation
from sarekc.typecheck.attributes import KERNEL_ATTRIBUTES, PIPELINE_ATTRIBUTES, own_attributes
from sarekc.typecheck.casts import settle_open_numbers
from sarekc.typecheck.context import Context, Inside
from sarekc.typecheck.declarations import reject_repeats
from sarekc.typecheck.describe import kind_of, listed
from sarekc.typecheck.patterns import PatternGroup
from sarekc.typecheck.scope import Role
from sarekc.typecheck.types import Type, TypeVar, resolve
from sarekc.typecheck.unify import ARRAY, POISON, UNIT, arguments_of, has_fragment, is_never_data, parts

_Mode = typing.TypeVar("_Mode", FloatMode, BoundsMode)


def check_kernel(context: Context, written: ast.Kernel) -> list[typed.Kernel | typed.Pipeline]:
    """Checks a kernel whose prelude is already in scope, and returns it, or each of its instances."""
    own = PIPELINE_ATTRIBUTES if written.is_pipeline else KERNEL_ATTRIBUTES
    attributes = own_attributes(context, written.attributes, own)
    if "cover" in attributes and "grid" in attributes:
        hint = "`cover` counts threads and `grid` counts blocks; keep one of them"
        note = Note("the grid is here", attributes["grid"].span)
        context.error(
            "bad-attribute", "a kernel cannot have both a cover and a grid", attributes["cover"].span, hint, note
        )
    if "types" not in attributes:
        return [_check_entry(context, written, attributes, {})]
    from sarekc.typecheck.instances import instances_of

    diagnostics, entries, reports = context.session.diagnostics, [], []
    instances = instances_of(context, written, attributes["types"])
    unknown_modules = context.unknown_modules
    for instance in instances:
        start, context.unknown_modules = len(diagnostics), set(unknown_modules)
        entry = _check_entry(context, written, attributes, instance.types)
        if instance.name != written.name:
            entry = replace(entry, name=instance.name, family=typed.Family(written.name, instance.span))
        entries.append(entry)
        # A file that the kernel imports is read during the first instance, and its errors are its own.
        found = diagnostics[start:]
        diagnostics[start:] = [each for each in found if each.span.source is not context.source]
        own_found = [each for each in found if each.span.source is context.source]
        reports.append(InstanceReport(instance.name, instance.span, own_found))
    diagnostics += merged(reports) if entries[0].family else reports[0].diagnostics
    return entries


def _check_entry(
    context: Context, written: ast.Kernel, attributes: Mapping[str, ast.Attribute], types: Mapping[str, Type]
) -> typed.Kernel | typed.Pipeline:
    mark, faults = context.scope.mark(), context.failures + context.broken_uses
    with context.definition(types):
        parameters = tuple(binding for pattern in written.parameters for binding in _parameter(context, pattern))
        reject_repeats(context, "parameter", ((each.name, each.span) for each in parameters))
        context.inside = Inside.KERNEL
        context.parameters_out_of_reach = frozenset(each.name for each in parameters)
        block = _sizes(context, attributes.get("block"), 3)
        warp = _sizes(context, attributes.get("warp"), 1)
        min_blocks = _sizes(context, attributes.get("min_blocks"), 1)
        context.parameters_out_of_reach = frozenset()
        for parameter in parameters:
            context.bind(parameter, Role.PARAMETER)
        grid = _sizes(context, attributes.get("grid"), 3)
        cover = _sizes(context, attributes.get("cover"), 3)
        requires = tuple(_requirements(context, written.attributes))
        context.inside = Inside.PIPELINE if written.is_pipeline else Inside.KERNEL
        body = context.check(written.body, UNIT)
        context.inside = Inside.HELPER
    context.scope.leave(mark)
    if any(POISON in parts(type_) for type_ in types.values()):
        # The item of `[@@types]` is wrong, and the right one might have decided the casts.
        context.casts.clear()
    settle_open_numbers(context, faults)
    if written.is_pipeline:
        return typed.Pipeline(written.name, parameters, body, written.span, requires)
    return typed.Kernel(
        written.name,
        parameters,
        body,
        written.span,
        block,
        grid,
        warp[0] if warp else None,
        min_blocks[0] if min_blocks else None,
        _mode(context, attributes.get("fp"), FloatMode),
        _mode(context, attributes.get("bounds"), BoundsMode),
        requires,
        cover,
    )


def add_entry_points(context: Context, entries: Sequence[typed.Kernel | typed.Pipeline]) -> None:
    """Adds a kernel or a pipeline, or the instances of a generic one, whose own name is taken too."""
    claims = {entry.name: entry.family.item if entry.family else entry.span for entry in entries}
    for name, span in {typed.names_of(entries[0])[0]: entries[0].span, **claims}.items():
        first = context.entry_names.setdefault(name, span)
        if first is not span and context.is_main:
            message = f"this file already has a kernel or pipeline named `{name}`"
            hint = "the host finds each by its name, so rename one"
            context.error("duplicate", message, span, hint, Note("the first is here", first))
            break
    for entry in entries:
        context.entry_points.setdefault(entry.name, entry)


def _parameter(context: Context, pattern: ast.Pattern) -> list[typed.Binding]:
    match pattern:
        case ast.Literal(kind="unit"):
            return []
        case ast.AnnotatedPattern(pattern=ast.Variable(name=name, span=span)) if name != "_":
            type_ = annotation(context, pattern.type)
            if objection := _why_not_passable(type_):
                context.error("bad-parameter", f"a parameter cannot {objection[0]}", pattern.type.span, objection[1])
                type_ = POISON
            return [typed.Binding(name, type_, span)]
        case ast.Variable(name=name) if name != "_":
            hint = f"annotate it, as in `({name} : float32 vector)`"
            context.error("bad-parameter", f"the parameter `{name}` needs a type", pattern.span, hint)
        case _:
            message = "a kernel's parameter is one name and its type"
            context.error("bad-parameter", message, pattern.span, "as in `(p : int32 * int32)`")
    patterns = PatternGroup(context)
    patterns.check(pattern, POISON)
    return [typed.Binding(each.name, POISON, each.span) for each in patterns.bindings.values()]


def _why_not_passable(type_: Type) -> tuple[str, str | None] | None:
    """Why a host could not pass this type, and what to do instead."""
    memory = arguments_of(type_, "memory")
    if memory and resolve(memory[1]) is ARRAY:
        return "be an array", "an array is shared or private memory; what the host passes is a `vector`"
    data = resolve(memory[0] if memory else type_)
    if data is UNIT:
        return f"be {kind_of(type_)} of unit" if memory else "be unit", None
    if not memory and isinstance(data, Scalar) and data.is_storage:
        return f"be a single {data}", f"take {'a float32' if data.is_float else 'an int32'}, and convert it"
    for part in parts(data):
        if isinstance(part, TypeVar):
            return "have a generic type", "list the types to make it for, as in `[@@types float32, float16]`"
        if is_never_data(part):
            hint = "the host passes vectors, tensors and plain data"
            if arguments_of(part, "tile"):
                hint = "take a `matrix`, and load the tile from it with `Tile.load`"
            return f"{'be' if part is data else 'hold'} {kind_of(part)}", hint
    return ("hold an `Mma` fragment", "load the fragment from a vector") if has_fragment(data) else None


def _sizes(context: Context, attribute: ast.Attribute | None, most: int) -> tuple[typed.Expr, ...] | None:
    if attribute is None:
        return None
    if not 1 <= len(attribute.arguments) <= most:
        message = f"`{attribute.name}` takes {'one number' if most == 1 else 'one to three sizes'}"
        example = f"as in `[@@{attribute.name} {'32' if most == 1 else '16, 16'}]`"
        context.error("bad-attribute", message, attribute.span, example)
    return tuple(context.check(argument, Scalar.INT32) for argument in attribute.arguments)


def _requirements(context: Context, attributes: Iterable[ast.Attribute]) -> Iterator[typed.Requirement]:
    for attribute in attributes:
        if attribute.name != "requires":
            continue
        if len(attribute.arguments) != 1:
            hint = "as in `[@@requires n > 0]`; repeat the attribute for each condition"
            context.error("bad-attribute", "`requires` takes one condition", attribute.span, hint)
        for condition in attribute.arguments:
            yield typed.Requirement(context.check(condition, Scalar.BOOL), condition.span)


def _mode(context: Context, attribute: ast.Attribute | None, modes: Iterable[_Mode]) -> _Mode | None:
    if attribute is None:
        return None
    words = [str(argument) for argument in attribute.arguments if isinstance(argument, ast.Name)]
    for mode in modes:
        if words == [mode] and len(attribute.arguments) == 1:
            return mode
    choices = listed([f"`{mode}`" for mode in modes], "or")
    context.error("bad-attribute", f"`{attribute.name}` takes {choices}", attribute.span)
    return None
