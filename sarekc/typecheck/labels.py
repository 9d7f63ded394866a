"""Finds which record a field belongs to, and which variant a constructor: the known type first, then the scope."""

from collections.abc import Sequence

from sarekc.syntax import ast
from sarekc.typecheck import names
from sarekc.typecheck.context import Context
from sarekc.typecheck.describe import listed, show
from sarekc.typecheck.scope import Label, Namespace
from sarekc.typecheck.types import DATA, Applied, Declaration, Type
from sarekc.typecheck.unify import declaration_of, is_poison, member_type

_MOST_LISTED = 8


def find_record(context: Context, fields: Sequence[ast.Name], known: Type, *, is_whole: bool = False) -> Type | None:
    """The record type that these fields are written for. `is_whole` says that they should be all of its fields."""
    for field in fields:
        context.observer.on_lookup(context, "field", field, known)
    if (declaration := declaration_of(known)) and declaration.fields:
        named = _candidates(context, "field", next((field for field in fields if field.modules), fields[0]))
        has_any = any(field.name in _positions(context, declaration) for field in fields)
        is_other = any(field.modules for field in fields) and declaration not in named
        if not is_other and (has_any or len(fields) == 1 or not named):
            return known
    if is_poison(known):
        context.failures += 1
        return None
    # One qualified field names the module for all of them.
    ordered = [field for field in fields if field.modules] or fields
    candidates = next(filter(None, (_candidates(context, "field", field) for field in ordered)), None)
    if candidates is None:
        names.report_unknown(context, "field", ordered[0])
        return None

    def fit(candidate: Declaration) -> tuple[int, bool]:
        shared = sum(field.name in _positions(context, candidate) for field in fields)
        return shared, is_whole and shared == len(candidate.fields)

    return _instance(context, max(candidates, key=fit))


def find_field(context: Context, record: Type, name: ast.Name) -> tuple[int, Type] | None:
    declaration = declaration_of(record)
    assert declaration
    position = _positions(context, declaration).get(name.name)
    if position is None:
        _report_missing(context, "field", record, name)
        return None
    context.observer.on_use("field", name, Label(declaration, position))
    return position, member_type(record, declaration.fields[position][1])


def find_constructor(context: Context, name: ast.Name, known: Type) -> tuple[Type, int, Type | None] | None:
    """The variant type, the tag and the payload's type."""
    context.observer.on_lookup(context, "constructor", name, known)
    declaration = declaration_of(known)
    is_variant = declaration is not None and bool(declaration.constructors)
    if declaration and is_variant and not name.modules and name.name in _positions(context, declaration):
        variant = known
    elif candidates := _candidates(context, "constructor", name):
        declaration = declaration if declaration and declaration in candidates else candidates[0]
        variant = _instance(context, declaration)
    else:
        if is_variant and not name.modules:
            _report_missing(context, "constructor", known, name)
        elif is_poison(known):
            context.failures += 1
        else:
            names.report_unknown(context, "constructor", name)
        return None
    tag = _positions(context, declaration)[name.name]
    context.observer.on_use("constructor", name, Label(declaration, tag))
    payload = declaration.constructors[tag][1]
    return variant, tag, member_type(variant, payload) if payload else None


def has_right_arity(context: Context, name: ast.Name, payload: Type | None, has_argument: bool) -> bool:
    if payload is None and has_argument:
        context.error("wrong-arguments", f"the constructor `{name}` takes no argument", name.span)
    elif payload is not None and not has_argument:
        message = f"the constructor `{name}` needs an argument of type {show(payload)}"
        context.error("wrong-arguments", message, name.span)
    return (payload is not None) == has_argument


def _candidates(context: Context, namespace: Namespace, name: ast.Name) -> list[Declaration]:
    return [label.declaration for label in names.meanings(context, namespace, name) if isinstance(label, Label)]


def _instance(context: Context, declaration: Declaration) -> Type:
    return Applied(declaration, tuple(context.fresh(excluded=DATA) for _ in declaration.parameters))


def _positions(context: Context, declaration: Declaration) -> dict[str, int]:
    known = context.session.positions
    if declaration not in known:
        labels = declaration.fields or declaration.constructors
        known[declaration] = {label: position for position, (label, _) in enumerate(labels)}
    return known[declaration]


def _report_missing(context: Context, noun: str, owner: Type, name: ast.Name) -> None:
    declaration = declaration_of(owner)
    assert declaration
    labels = list(_positions(context, declaration))
    hint = names.suggestion(context, name.name, names.last_part(name), labels)
    if hint is None and len(labels) <= _MOST_LISTED:
        hint = f"it has {listed([f'`{label}`' for label in labels])}"
    context.error(f"unknown-{noun}", f"the type {show(owner)} has no {noun} `{name.name}`", name.span, hint)
