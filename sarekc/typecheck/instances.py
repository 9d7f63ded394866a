"""Reads `[@@types]`: which instances a generic kernel or pipeline has, and what each one is called."""

from collections.abc import Mapping, Sequence

from sarekc.diagnostics.diagnostic import Hint, Note
from sarekc.diagnostics.limits import MAX_INSTANCES
from sarekc.diagnostics.span import Span
from sarekc.diagnostics.suggest import suggest
from sarekc.frozen import unique
from sarekc.syntax import ast
from sarekc.typecheck.annotations import convert
from sarekc.typecheck.context import Context
from sarekc.typecheck.describe import counted, listed
from sarekc.typecheck.modules import scalar_of_module
from sarekc.typecheck.types import Type
from sarekc.typecheck.unify import POISON


@unique
class Instance:
    """One item of the attribute. `types` has what each type variable stands for, by its name."""

    name: str
    types: Mapping[str, Type]
    span: Span


def instances_of(context: Context, written: ast.Kernel, attribute: ast.Attribute) -> list[Instance]:
    """The instances in the order listed. If none is right, there is one whose types are unknown."""
    in_parameters = _variables_in(written.parameters)
    everywhere = _variables_in((written.parameters, written.body))
    found: dict[str, Instance] = {}
    for item in _items(context, written, attribute, everywhere):
        parts = item.elements if isinstance(item, ast.Tuple) else (item,)
        # A variable that only the body mentions may be one of a local helper, which stays generic.
        variables = in_parameters if len(parts) == len(in_parameters) else everywhere
        if len(parts) != len(variables):
            _report_count(context, in_parameters or everywhere, len(parts), item.span)
            continue
        types = [type_ for part in parts if (type_ := _as_type(context, part))]
        if len(types) < len(parts):
            continue
        name = "_".join([written.name, *map(_stem, types)])
        meanings = [convert(context, type_, lambda _: POISON) for type_ in types]
        instance = Instance(name, dict(zip(variables, meanings, strict=True)), item.span)
        if (first := found.setdefault(name, instance)) is not instance:
            note = Note("the first is here", first.span)
            hint = "list each type once, and tell two of one name apart with an alias"
            context.error("duplicate", f"two instances would be called `{name}`", item.span, hint, note)
    return list(found.values()) or [Instance(written.name, dict.fromkeys(everywhere, POISON), attribute.span)]


def _items(
    context: Context, written: ast.Kernel, attribute: ast.Attribute, variables: Sequence[str]
) -> Sequence[ast.Expression]:
    if not variables:
        hint = "write `'a` for the type that differs, as in `(v : 'a vector)`"
        context.error("bad-attribute", f"`{written.name}` has no type variable to list types for", attribute.span, hint)
    elif not attribute.items:
        hint = "as in `[@@types float32, float16]`"
        context.error("bad-attribute", "`types` takes at least one type", attribute.span, hint)
    elif len(attribute.items) > MAX_INSTANCES:
        context.error("limit", f"this lists more instances than the limit of {MAX_INSTANCES}", attribute.span)
    else:
        return attribute.items
    return ()


def _report_count(context: Context, variables: Sequence[str], given: int, span: Span) -> None:
    needed = f"{counted(len(variables), 'type')}, for " + listed([f"`'{name}`" for name in variables])
    example = ", ".join(["float32"] * len(variables))
    hint = f"each item is a tuple in brackets, as in `({example})`" if len(variables) > 1 else None
    context.error("bad-attribute", f"each instance needs {needed}, and this gives {given}", span, hint)


def _variables_in(tree: object) -> list[str]:
    """The names of the type variables in some syntax, in their order of appearance."""
    nodes = ast.walk(tree, without=(ast.Types,))
    variables = (node for node in nodes if isinstance(node, ast.TypeVariable) and node.name != "_")
    return list(dict.fromkeys(each.name for each in sorted(variables, key=lambda each: each.span.start)))


def _as_type(context: Context, item: ast.Expression) -> ast.NamedType | None:
    """An attribute holds expressions, so `float32 Vec3.t` has been parsed as a call."""
    match item:
        case ast.Name():
            return ast.NamedType(item, (), item.span)
        case ast.Apply(function=function, arguments=(*before, ast.Name() as last)) if (
            function.span.end <= item.arguments[0].span.start
        ):
            inner = ast.Apply(function, tuple(before), function.span.to(before[-1].span)) if before else function
            argument = _as_type(context, inner)
            return argument and ast.NamedType(last, (argument,), item.span)
    hint: Hint = "give it a name with `type name = ...`, and list that"
    if isinstance(item, ast.Construct) and (scalar := scalar_of_module(item.name.name)):
        hint = suggest(str(scalar), item.name.span)
    context.error("bad-attribute", "the name of a type is expected here", item.span, hint)
    return None


def _stem(type_: ast.Type) -> str:
    """An alias keeps its own name, so that `-D` renames no entry. A type such as `Vec3.t` is named after its module."""
    assert isinstance(type_, ast.NamedType)
    name = type_.name
    own = name.modules[-1].lower() if name.name == "t" and name.modules else name.name
    return "_".join([*map(_stem, type_.arguments), own])
