"""Checks `type` definitions: records, variants, aliases and device types."""

from collections.abc import Iterable, Sequence
from functools import partial

from sarekc.diagnostics.diagnostic import Note
from sarekc.diagnostics.limits import MAX_TYPE_SIZE
from sarekc.diagnostics.span import Span
from sarekc.ir.types import Opaque
from sarekc.syntax import ast
from sarekc.typecheck.annotations import convert, require_data
from sarekc.typecheck.attributes import is_private, own_attributes
from sarekc.typecheck.context import Context, too_large
from sarekc.typecheck.defines import blaming_option
from sarekc.typecheck.intrinsics import read_implementations
from sarekc.typecheck.scope import Label, Namespace, TypeName
from sarekc.typecheck.types import ANYTHING, DATA, Applied, Declaration, Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, has_fragment, is_function_like

_DEVICE_EXAMPLE = '`[@@sarek.device { size = 4; cuda = "__half2" }]`'


def check_types(context: Context, group: ast.Types) -> None:
    """The types of one group may mention each other in any order, so each is defined when it is first needed."""
    reject_repeats(context, "type", ((each.name, each.span) for each in group.declarations))
    named = []
    for written in group.declarations:
        reject_repeats(context, "type variable", ((f"'{each.name}", each.span) for each in written.parameters))
        parameters = tuple(
            TypeVar(0, excluded=ANYTHING if written.alias else DATA, name=each.name) for each in written.parameters
        )
        name = TypeName(parameters, None)
        name.define = partial(_define, context, written, name)
        named.append((written, name))
        context.observer.on_definition("type", written.name, written.span, name)
        if group.is_recursive:
            context.scope.add("type", written.name, name)
    for _, name in named:
        if name.define:
            name.define()
    for written, name in named:
        _publish(context, written, name)


def reject_repeats(context: Context, noun: str, named: Iterable[tuple[str, Span]]) -> None:
    seen: dict[str, Span] = {}
    for name, span in named:
        if name in seen:
            first = Note("the first is here", seen[name])
            context.error("duplicate", f"the {noun} `{name}` appears twice", span, None, first)
        seen.setdefault(name, span)


def _publish(context: Context, written: ast.TypeDeclaration, name: TypeName) -> None:
    private = is_private(written.attributes)
    context.define("type", written.name, name, is_private=private)
    if written.alias is None and isinstance(name.body, Applied) and isinstance(name.body.head, Declaration):
        declaration = name.body.head
        namespace: Namespace = "field" if declaration.fields else "constructor"
        members: Sequence[ast.FieldDeclaration | ast.ConstructorDeclaration] = written.fields or written.constructors
        for position, member in enumerate(members):
            label = Label(declaration, position)
            context.observer.on_definition(namespace, member.name, member.span, label)
            context.define(namespace, member.name, label, is_private=private)


def _define(context: Context, written: ast.TypeDeclaration, name: TypeName) -> None:
    name.define = None
    is_abstract = not (written.alias or written.fields or written.constructors)
    attributes = own_attributes(context, written.attributes, ("sarek.device",) if is_abstract else ())

    def parameter(variable: ast.TypeVariable) -> Type:
        for known in name.parameters:
            if known.name == variable.name:
                return known
        hint = f"declare it: `type '{variable.name} {written.name} = ...`" if variable.name != "_" else None
        context.error("unknown-type", f"unknown type variable `{variable.span.text}`", variable.span, hint)
        return POISON

    def member(type_: ast.Type, holder: str) -> Type:
        found = convert(context, type_, parameter)
        if written.fields and is_function_like(resolve(found)):
            declaration.has_functions = True
            return found
        found = require_data(context, found, type_.span, holder)
        if has_fragment(found):
            hint = "keep fragments in variables or private arrays"
            context.error("not-data", f"{holder} cannot hold an `Mma` fragment", type_.span, hint)
        return found

    if written.alias:
        name.body = convert(context, written.alias, parameter)
        if context.replacements is not None and (given := context.replacements.types.get(written.name)):
            option, name.body = context.replacements.prefix + written.name, None
            with blaming_option(option, given.span.source, context.session.diagnostics):
                name.body = convert(context, given, parameter)
        return
    declaration = Declaration(written.name, context.path, name.parameters, written.span)
    reject_repeats(context, "field", ((each.name, each.span) for each in written.fields))
    reject_repeats(context, "constructor", ((each.name, each.span) for each in written.constructors))
    declaration.fields = tuple((each.name, member(each.type, "a field")) for each in written.fields)
    declaration.constructors = tuple(
        (each.name, member(each.payload, "a constructor") if each.payload else None) for each in written.constructors
    )
    if is_abstract:
        declaration.opaque = _device_type(context, written, attributes.get("sarek.device"))
    name.body = POISON if is_abstract and not declaration.opaque else Applied(declaration, name.parameters)
    _check_expanded_size(context, declaration, written.span)


def _device_type(context: Context, written: ast.TypeDeclaration, attribute: ast.Attribute | None) -> Opaque | None:
    if attribute is None:
        hint = f"add `= ...`, or describe a target's own type with {_DEVICE_EXAMPLE}"
        context.error("bad-intrinsic", f"the type `{written.name}` has no definition", written.span, hint)
        return None
    match attribute.arguments:
        case (ast.Record(base=None, fields=fields),) if not written.parameters:
            implementations, size = read_implementations(context, fields, "size")
        case _:
            message = "a device type has no parameters, and is described by one record"
            context.error("bad-intrinsic", message, attribute.span, f"for example {_DEVICE_EXAMPLE}")
            return None
    if not (isinstance(size, ast.Literal) and size.kind == "int" and isinstance(size.value, int) and size.value > 0):
        message = "a device type needs a `size`: a positive number of bytes"
        context.error("bad-intrinsic", message, (size or attribute).span, f"for example {_DEVICE_EXAMPLE}")
        return None
    return Opaque(written.name, size.value, tuple((target, text) for target, (text, _) in implementations.items()))


def _check_expanded_size(context: Context, declaration: Declaration, span: Span) -> None:
    """Refuses a type that is too large when written out.

    A short chain of records can describe a huge one, which no later stage could lay out.
    """
    sizes = context.session.sizes

    def size_of(type_: Type) -> list[int]:
        type_ = resolve(type_)
        size = [1, *(int(type_ is parameter) for parameter in declaration.parameters)]
        if isinstance(type_, Applied):
            known = sizes.get(type_.head) if isinstance(type_.head, Declaration) else None
            size[0], *copies = known or (1,) * (1 + len(type_.arguments))
            for times, argument in zip(copies, type_.arguments, strict=True):
                size = [own + times * more for own, more in zip(size, size_of(argument), strict=True)]
        return size

    members = [size_of(type_) for _, type_ in declaration.fields or declaration.constructors if type_]
    if members:
        sizes[declaration] = tuple(
            sum(each) if declaration.fields else max(each) for each in zip(*members, strict=True)
        )
        if sum(sizes[declaration]) > MAX_TYPE_SIZE:
            raise too_large(span)
