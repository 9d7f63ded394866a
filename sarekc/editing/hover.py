"""Says what the name under the cursor is."""

import math
from collections.abc import Iterator

from sarekc.analysis.convergence import uniformity_of
from sarekc.backends.printer.scalars import shortest_decimal
from sarekc.diagnostics.span import Span
from sarekc.editing import meanings
from sarekc.editing.answers import Hover, Kind
from sarekc.editing.checked import CheckedFile
from sarekc.frontend import lowering_options
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Uniformity
from sarekc.ir.types import Scalar
from sarekc.lower.values import Cell
from sarekc.lower.watching import Watched, watch
from sarekc.registry.entry import Entry
from sarekc.syntax.lexer import is_word
from sarekc.typecheck import typed
from sarekc.typecheck.describe import listed, quoted
from sarekc.typecheck.mentions import Mention
from sarekc.typecheck.scope import Meaning
from sarekc.typecheck.types import Type, TypeVar
from sarekc.typecheck.unify import POISON, arguments_of, parts

_INFINITIES = {math.inf: "infinity", -math.inf: "neg_infinity"}
_VERDICTS = {
    Uniformity.BLOCK: "Uniform: the threads of a block agree on it",
    Uniformity.WARP: "Uniform within a warp, but it may differ between warps",
    Uniformity.VARYING: "Not uniform: it may differ between threads",
}


def hover(file: CheckedFile, mention: Mention, *, is_repaired: bool) -> Hover:
    """A repaired definition lacks some of its code, so it says nothing about values."""
    meaning, name = mention.meaning, mention.written
    generics = {generic for binding in file.program.bindings for generic in binding.generics}
    shown = str(name) if is_word(name.name) else ".".join((*name.modules, f"( {name.name} )"))
    # Each instance of a generic kernel has its own binding of a name, and its own use.
    declared: list[Meaning] = [each for each in file.program.bindings if each.span == mention.definition]
    declared = declared if mention.is_local else [meaning]
    code = "\n".join(dict.fromkeys(meanings.declaration_of(shown, each, generics) for each in declared))
    instances = file.mentions.instances.get(name.span, []) if mention.namespace == "value" else []
    uses = [each for each in instances if POISON not in parts(each.type)]
    here = dict.fromkeys(meanings.written(each.type, generics) for each in uses)
    paragraphs = []
    if not here.keys() <= {meanings.detail_of(each, generics) for each in declared}:
        paragraphs.append(f"Here it is {listed([f'`{each}`' for each in here], 'or')}.")
    paragraphs += meanings.documentation(meaning, mention.definition).splitlines()
    if not is_repaired and meanings.kind_of(meaning) in (Kind.CONSTANT, Kind.VARIABLE):
        if isinstance(meaning, typed.Binding) and meaning.definition:
            own = [each for each in uses if isinstance(each, typed.Use)]
            paragraphs += _constant(file, meaning, name.span, own, generics)
        elif isinstance(meaning, typed.Binding | Entry):
            paragraphs += _value(file, mention)
    return Hover(mention.word, code, tuple(paragraphs))


def _constant(
    file: CheckedFile, binding: typed.Binding, name: Span, uses: list[typed.Use], generics: set[TypeVar]
) -> Iterator[str]:
    """A generic constant has a value for each type, as `1 lsl 40` shows, so it is computed at the type of this use."""
    if binding in file.program.sound_definitions:
        uses = uses or [typed.Use(binding, binding.generics, binding.type, name)]
        type_ = uses[0].type
        watched = watch(file.program.program, lowering_options(file.options), uses, name, None)
        suffix = f" as {meanings.written(type_, ())}" if generics.intersection(parts(type_)) else ""
        yield from _known(watched, type_, suffix)


def _value(file: CheckedFile, mention: Mention) -> Iterator[str]:
    """What lowering finds out about a local or a built-in, over all the kernels that reach it."""
    type_ = mention.meaning.type if isinstance(mention.meaning, typed.Binding) else POISON
    if arguments_of(type_, "memory") or arguments_of(type_, "tile"):
        return
    program, items = file.program.program, _items_that_reach(file, mention)
    users = [entry for entry in file.program.entry_points if file.item_at(entry.span.start) in items]
    is_in_helper = not any(entry.body.span.encloses(mention.word) or _is_parameter(mention, entry) for entry in users)
    # Text with a syntax error may hold another call of a helper.
    if not {*program.kernels, *program.pipelines}.issuperset(users) or (is_in_helper and file.program.file.errors):
        return
    watched = watch(program, lowering_options(file.options), users, mention.written.span, mention.definition)
    levels = [found for kernel in watched.kernels for found in uniformity_of(kernel, watched.variables)]
    level, cause = max(levels, key=lambda found: found[0], default=(None, None))
    claims = list(_known(watched, type_)) if level is None else [f"{_VERDICTS[level]}{_because(cause, mention.word)}."]
    yield from claims
    if claims and is_in_helper and mention.is_local and level is not Uniformity.VARYING:
        yield "That holds for each call that this file's kernels make."


def _is_parameter(mention: Mention, entry: typed.Kernel | typed.Pipeline) -> bool:
    return any(each.span == mention.definition for each in entry.parameters)


def _known(watched: Watched, type_: Type, suffix: str = "") -> Iterator[str]:
    if not watched.variables and (values := set(map(_literal, watched.constants))):
        is_shown = len(values) == 1 and "" not in values and arguments_of(type_, "*") is None
        yield f"A constant: `{values.pop()}`{suffix}." if is_shown else "It is known at compile time."


def _items_that_reach(file: CheckedFile, mention: Mention) -> set[int]:
    """The item that holds a mention, and those that use one of them. A launch is no use, since it adds no code."""
    reached = {file.item_at(mention.word.start)}
    for each in file.mentions.in_file(file.source):
        is_own = each.definition and each.definition.source is file.source and each.namespace == "value"
        if is_own and each.definition and file.item_at(each.definition.start) in reached:
            reached.add(file.item_at(each.word.start))
    return reached


def _because(cause: Span | None, word: Span) -> str:
    if cause is None or cause.source is not word.source or cause.end == word.end:
        return ""
    return f", because of {quoted(cause, 'the call')} on line {cause.line}"


def _literal(constant: ir.Expr | Cell) -> str:
    """A scalar as Sarek writes it. Anything else is left out, since it may be long."""
    if not isinstance(constant, ir.Const):
        return ""
    if constant.type is Scalar.BOOL:
        return "true" if constant.value else "false"
    if not constant.type.is_float or math.isnan(constant.value):
        return str(constant.value)
    return _INFINITIES.get(constant.value) or shortest_decimal(float(constant.value), constant.type)
