"""Checks the expressions that build data, take it apart and store into it."""

from dataclasses import replace

from sarekc.diagnostics.diagnostic import Fix, Note
from sarekc.registry.entry import Form
from sarekc.syntax import ast
from sarekc.typecheck import labels, typed
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.declarations import reject_repeats
from sarekc.typecheck.describe import TypeWriter, listed, quoted, show
from sarekc.typecheck.mismatch import element_syntax
from sarekc.typecheck.scope import Role
from sarekc.typecheck.types import DATA, Applied, Type, TypeVar, resolve
from sarekc.typecheck.unify import (
    ARRAY,
    POISON,
    UNIT,
    arguments_of,
    declaration_of,
    is_function_like,
    is_poison,
    rank_of,
)


def check_tuple(context: Context, written: ast.Tuple, expected: Type) -> typed.Expr:
    type_ = Applied("*", tuple(context.fresh() for _ in written.elements))
    fits = context.fits(type_, expected)
    members = [context.check(*pair) for pair in zip(written.elements, type_.arguments, strict=True)]
    product = typed.Product(tuple(enumerate(members)), None, type_, written.span)
    return product if fits else context.conform(product, expected)


def check_array(context: Context, written: ast.ArrayLiteral, expected: Type) -> typed.Expr:
    element = context.fresh(excluded=DATA)
    type_ = Applied("memory", (element, ARRAY))
    context.fits(type_, expected)
    elements = tuple([context.check(each, element) for each in written.elements])
    return context.conform(typed.ArrayLiteral(elements, type_, written.span), expected)


def check_construct(context: Context, written: ast.Construct, expected: Type) -> typed.Expr:
    if found := labels.find_constructor(context, written.name, expected):
        variant, tag, payload = found
        if labels.has_right_arity(context, written.name, payload, written.argument is not None):
            context.fits(variant, expected)
            value = context.check(written.argument, payload) if written.argument and payload else None
            return context.conform(typed.Construct(tag, value, variant, written.span), expected)
    if written.argument:
        context.check(written.argument, POISON)
    return context.give_up(written.span, expected)


def check_record(context: Context, written: ast.Record, expected: Type) -> typed.Expr:
    names = [name for name, _ in written.fields]
    reject_repeats(context, "field", ((name.name, name.span) for name in names))
    base = context.infer(written.base) if written.base else None
    known = base.type if base and not isinstance(resolve(base.type), TypeVar) else expected
    record = labels.find_record(context, names, known, is_whole=base is None)
    if record is None:
        for _, value in written.fields:
            context.check(value, POISON)
        return context.give_up(written.span, expected)
    base = base and context.conform(base, record)
    context.fits(record, expected)
    found = [labels.find_field(context, record, name) for name in names]
    members = [
        (field[0], _check_member(context, name, value, field[1])) if field else (0, context.check(value, POISON))
        for field, (name, value) in zip(found, written.fields, strict=True)
    ]
    declaration, given = declaration_of(record), {name.name for name in names}
    assert declaration
    missing = [f"`{name}`" for name, _ in declaration.fields if name not in given]
    if missing and base is None and all(found):
        message = f"this {show(record)} lacks the field{'s' if len(missing) > 1 else ''} {listed(missing)}"
        context.error("missing-field", message, written.span)
    return context.conform(typed.Product(tuple(members), base, record, written.span), expected)


def _check_member(context: Context, name: ast.Name, value: ast.Expression, expected: Type) -> typed.Expr:
    """In `{ width }` one word is both the field and the value, so a fix of the value must keep the field."""
    diagnostics, before = context.session.diagnostics, len(context.session.diagnostics)
    member = context.check(value, expected)
    for index, each in enumerate(diagnostics[before:], before):
        if each.fix and each.span == name.span:
            diagnostics[index] = replace(each, fix=Fix(name.span, f"{name} = {each.fix.replacement}"))
    return member


def infer_field(context: Context, written: ast.Field) -> typed.Expr:
    value = context.infer(written.record)
    known = resolve(value.type)
    declaration = declaration_of(known)
    is_open = isinstance(known, TypeVar) and not known.choices
    if not (is_open or known is POISON or (declaration and declaration.fields)):
        message = f"{quoted(value.span)} {TypeWriter().predicate(known)}, so it has no field `{written.name}`"
        context.error("unknown-field", message, written.name.span, _not_a_record_hint(known, written.name.name))
        return poisoned(written.span)
    record = labels.find_record(context, [written.name], known)
    if record is None or not (field := labels.find_field(context, record, written.name)):
        return poisoned(written.span)
    return typed.Field(context.conform(value, record), *field, written.span)


def _not_a_record_hint(type_: Type, field: str) -> str | None:
    if arguments_of(type_, "ref"):
        return "read the reference first: `!r`" if field == "contents" else f"read the reference first: `(!r).{field}`"
    if (rank_of(type_) or 1) > 1:
        if field in ("rows", "cols", "shape", "size", "width", "height", "length"):
            return "write `Matrix.rows m`, `Matrix.cols m` or `Tensor.dim t axis`"
        return f"index it first: {element_syntax(type_).removesuffix('`')}.{field}`"
    if arguments_of(type_, "tile"):
        return f"to take a field of every element, write `Tile.map (fun x -> x.{field}) t`"
    if arguments_of(type_, "memory"):
        return "write `Vector.length v`" if field in ("length", "len", "size") else f"index it first: `v.(i).{field}`"
    return "take a tuple apart with `let a, b = ... in`" if arguments_of(type_, "*") else None


def infer_store(context: Context, written: ast.Store) -> typed.Expr:
    target = context.infer(written.target)
    root = target
    while isinstance(root, typed.Field):
        root = root.record
    if is_function_like(resolve(root.type)):
        message = f"{quoted(root.span)} is a record of functions, so its fields cannot change"
        context.error("immutable", message, root.span, "make another with `{ r with ... }`")
    elif not is_poison(root.type):
        _require_assignable(context, root)
    return typed.Assign(target, context.check(written.value, target.type), UNIT, written.span)


def _require_assignable(context: Context, root: typed.Expr) -> None:
    match root:
        case typed.Index() | typed.TensorIndex():
            pass
        case typed.Apply(function=typed.Builtin(entry=entry)) if entry.meaning is Form.DEREF:
            pass
        case typed.Use(binding=binding):
            role, name = context.session.roles[binding], binding.name
            if role in (Role.LOCAL, Role.MUTABLE):
                binding.is_variable = True
                return
            if role is Role.PARAMETER:
                message = f"`{name}` is a parameter, so this would change only a copy"
                hint = f"return `{{ {name} with ... }}`, pass a `ref`, or copy it first with `let {name} = {name} in`"
            else:
                message = f"`{name}` is a constant, so its fields cannot change"
                hint = f"copy it first: `let {name} = {name} in`"
            context.error("immutable", message, root.span, hint, Note(f"`{name}` is bound here", binding.span))
        case _:
            message = "this record is a temporary value, so a store into it would be lost"
            context.error("immutable", message, root.span, "give it a name with `let` first")
