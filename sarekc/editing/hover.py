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
from sarekc.lower.watching import watch
from sarekc.registry.entry import Entry
from sarekc.typecheck import typed
from sarekc.typecheck.describe import quoted
from sarekc.typecheck.mentions import Mention, is_word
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
    code = meanings.declaration_of(shown, meaning, generics)
    paragraphs = []
    if (type_ := file.mentions.instances.get(name)) and POISON not in parts(type_):
        here = meanings.written(type_, generics)
        paragraphs += [f"Here it is `{here}`."] if here != meanings.detail_of(meaning, generics) else []
    paragraphs += meanings.documentation(meaning, mention.definition).splitlines()
    return Hover(mention.word, code, (*paragraphs, *(() if is_repaired else _value(file, mention))))


def _value(file: CheckedFile, mention: Mention) -> Iterator[str]:
    """What lowering finds out about a value, over all the kernels that reach it."""
    meaning = mention.meaning
    if not isinstance(meaning, typed.Binding | Entry) or meanings.kind_of(meaning) is Kind.FUNCTION:
        return
    binding = meaning if isinstance(meaning, typed.Binding) else None
    type_ = binding.type if binding else POISON
    if arguments_of(type_, "memory") or arguments_of(type_, "tile"):
        return
    program, items = file.program.program, _items_that_reach(file, mention)
    users = [entry for entry in file.program.entry_points if file.item_at(entry.span.start) in items]
    if binding and binding.definition:
        is_sound = binding in file.program.sound_definitions
    else:
        is_sound = {*program.kernels, *program.pipelines}.issuperset(users)
    if not is_sound:
        return
    watched = watch(program, lowering_options(file.options), users, mention.written.span, binding)
    levels = [found for kernel in watched.kernels for found in uniformity_of(kernel, watched.variables)]
    if levels:
        level, cause = max(levels, key=lambda found: found[0])
        yield f"{_VERDICTS[level]}{_because(cause, mention.word)}."
    elif not watched.variables and (values := set(map(_literal, watched.constants))):
        is_shown = len(values) == 1 and "" not in values and arguments_of(type_, "*") is None
        yield f"A constant: `{values.pop()}`." if is_shown else "It is known at compile time."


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


def _literal(constant: ir.Expr) -> str:
    """A scalar as Sarek writes it. Anything else is left out, since it may be long."""
    if not isinstance(constant, ir.Const):
        return ""
    if constant.type is Scalar.BOOL:
        return "true" if constant.value else "false"
    if not constant.type.is_float or math.isnan(constant.value):
        return str(constant.value)
    return _INFINITIES.get(constant.value) or shortest_decimal(float(constant.value), constant.type)
