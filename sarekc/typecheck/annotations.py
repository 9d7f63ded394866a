"""Turns written types into types: annotations, and the signatures of built-ins."""

from collections.abc import Callable
from typing import assert_never

from sarekc.diagnostics.span import Source, Span
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, STORAGE, Scalar
from sarekc.registry.entry import Entry
from sarekc.syntax import ast
from sarekc.syntax.parser import parse_type
from sarekc.typecheck import names, typed
from sarekc.typecheck.context import Context
from sarekc.typecheck.describe import counted, kind_of
from sarekc.typecheck.mismatch import data_hint
from sarekc.typecheck.scope import TypeName
from sarekc.typecheck.types import ANYTHING, DATA, HELD, Applied, Heads, Type, TypeVar
from sarekc.typecheck.unify import POISON, check_size, generics_of, ranks_above, substitute

_CHOICES: dict[str, tuple[Scalar, ...]] = {
    "int": INTEGERS,
    "float": FLOATS,
    "number": NUMBERS,
    "atomic": NUMBERS,
    "half": (Scalar.FLOAT16, Scalar.BFLOAT16),
    "ordered": (*NUMBERS, Scalar.BOOL),
    "scalar": NUMBERS + STORAGE,
}
_EXCLUDED = {"value": DATA, "held": HELD}
_HIGHEST_RANKS = {"memory": 1, "vector_or_matrix": 2, "tensor": 4, "slice": 3}


def annotation(context: Context, written: ast.Type) -> Type:
    """Converts a type annotation.

    An `'a` belongs to the outermost enclosing function that has mentioned it so far, or else to the innermost.
    """

    def variable(name: ast.TypeVariable) -> Type:
        if name.name == "_":
            return context.fresh()
        for _, known in context.type_variables:
            if name.name in known:
                return known[name.name]
        level, known = context.type_variables[-1]
        return known.setdefault(name.name, TypeVar(level, name=name.name))

    return convert(context, written, variable)


def convert(context: Context, written: ast.Type, variable: Callable[[ast.TypeVariable], Type]) -> Type:
    match written:
        case ast.TypeVariable():
            return variable(written)
        case ast.TupleType():
            return Applied("*", tuple([convert(context, element, variable) for element in written.elements]))
        case ast.FunctionType():
            return Applied(
                "->", tuple([convert(context, end, variable) for end in (written.parameter, written.result)])
            )
        case ast.NamedType():
            return _named(context, written, [convert(context, argument, variable) for argument in written.arguments])
        case _:
            assert_never(written)


def require_data(context: Context, type_: Type, span: Span, holder: str, excluded: Heads = DATA) -> Type:
    if excluded and (clash := context.session.unifier.unify(context.fresh(excluded=excluded), type_)):
        context.error("not-data", f"{holder} cannot hold {kind_of(clash.found)}", span, data_hint(clash.found))
        return POISON
    return type_


def builtin(context: Context, entry: Entry, span: Span) -> typed.Builtin:
    signatures = context.session.signatures
    module = entry.name.rpartition(".")[0] if entry.name[0].isupper() else ""
    key = (module, entry.signature)
    if key not in signatures:
        written = parse_type(Source(f"<signature of {entry.name}>", entry.signature))
        type_ = _signature(context, written, module, {})
        signatures[key] = (generics_of([type_], 0), type_)
    _, type_ = context.session.unifier.instantiate(*signatures[key], context.level)
    return typed.Builtin(entry, type_, span)


def _named(context: Context, written: ast.NamedType, arguments: list[Type]) -> Type:
    name = written.name
    found = names.find(context, "type", name)
    if not isinstance(found, TypeName):
        names.report_unknown(context, "type", name)
        return POISON
    if found.define:
        found.define()
    if found.body is None:
        hint = "a value has a fixed size; to link values, keep them in a vector and store their indices"
        context.error("recursive-type", f"the type `{name}` cannot contain itself", written.span, hint)
        return POISON
    if len(arguments) != len(found.parameters):
        message = f"the type `{name}` takes {counted(len(found.parameters), 'argument')}, not {len(arguments)}"
        example = f"the argument comes first, as in `float32 {name}`" if len(found.parameters) == 1 else None
        context.error("type-arguments", message, written.span, example)
        return POISON
    replacements = {
        parameter: require_data(context, argument, place.span, f"`{name}`", parameter.excluded)
        for parameter, argument, place in zip(found.parameters, arguments, written.arguments, strict=True)
    }
    type_ = substitute(found.body, replacements)
    check_size(type_)
    return type_


def _signature(context: Context, written: ast.Type, module: str, variables: dict[str, TypeVar]) -> Type:
    """Converts a built-in's signature. It sees only the built-in types, whatever the user's file has defined."""
    match written:
        case ast.TypeVariable(name=name):
            kind = name.rstrip("0123456789")
            return variables.setdefault(name, TypeVar(1, _CHOICES.get(kind), _EXCLUDED.get(kind, ANYTHING)))
        case ast.TupleType():
            return Applied("*", tuple(_signature(context, element, module, variables) for element in written.elements))
        case ast.FunctionType():
            ends = (written.parameter, written.result)
            return Applied("->", tuple(_signature(context, end, module, variables) for end in ends))
        case ast.NamedType():
            name = str(written.name)
            arguments = [_signature(context, argument, module, variables) for argument in written.arguments]
            for argument in arguments:
                require_data(context, argument, written.span, f"`{name}`", HELD if name == "ref" else DATA)
            if name in _HIGHEST_RANKS and len(arguments) == 1:
                open_kind = TypeVar(1, excluded=ranks_above(_HIGHEST_RANKS[name]))
                shared = variables.setdefault("the kind of tensor", open_kind) if name == "tensor" else open_kind
                return Applied("memory", (*arguments, shared))
            # A type that the user has added may have the same name, but it takes no argument.
            shaped = context.session.finder.shaped_types.get(name) if arguments else None
            found = shaped or _builtin_type(context, written.name, module)
            if found is None or found.body is None or len(found.parameters) != len(arguments):
                context.error("unknown-type", f"unknown type `{written.span.text}`", written.span)
                return POISON
            return substitute(found.body, dict(zip(found.parameters, arguments, strict=True)))
        case _:
            assert_never(written)


def _builtin_type(context: Context, name: ast.Name, home: str) -> TypeName | None:
    finder = context.session.finder
    if found := finder.builtin_type(str(name)):
        return found
    modules = (finder.builtin(path) for path in ([".".join(name.modules)] if name.modules else [home, ""]))
    meanings = [(each, module) for module in modules if module for each in module.find("type", name.name, None)]
    meanings.sort(key=lambda found: found[0] in found[1].yielding("type", name.name))
    return next((each for each, _ in meanings if isinstance(each, TypeName)), None)
