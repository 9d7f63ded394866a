"""Checks the target implementations that a user writes by hand: `let%sarek_intrinsic` and `[%native]`."""

import re
from collections.abc import Sequence
from functools import partial

from sarekc.diagnostics.span import Span
from sarekc.ir.target import target_names
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.annotations import annotation
from sarekc.typecheck.attributes import is_private, own_attributes
from sarekc.typecheck.context import Context
from sarekc.typecheck.describe import counted, kind_of, listed
from sarekc.typecheck.names import find, suggestion
from sarekc.typecheck.scope import Role
from sarekc.typecheck.types import DATA, Type, resolve
from sarekc.typecheck.unify import UNIT, arguments_of, is_function_like, parameters_of

_HOLE = r"\$\{([^}]*)(\}?)"
_VARIABLE = r"(?:[A-Z][\w']*\.)*[a-z_][\w']*"


def read_implementations(
    context: Context, fields: Sequence[tuple[ast.Name, ast.Expression]], other_key: str
) -> tuple[dict[str, tuple[str, Span]], ast.Expression | None]:
    """Returns each target's code with its span, and the value of the one other key that is allowed."""
    keys = [*target_names(), other_key]
    implementations: dict[str, tuple[str, Span]] = {}
    other = None
    seen = set()
    for name, value in fields:
        key = str(name)
        if key not in keys:
            known = f"the keys are {listed([f'`{each}`' for each in keys])}"
            hint = suggestion(context, key, name.span, keys) or known
            context.error("bad-intrinsic", f"unknown key `{key}`", name.span, hint)
        elif key in seen:
            context.error("duplicate", f"the key `{key}` appears twice", name.span)
        elif key == other_key:
            other = value
        elif isinstance(value, ast.Literal) and value.kind == "string":
            implementations[key] = (str(value.value), value.span)
        else:
            context.error("bad-intrinsic", f"the implementation for `{key}` must be a string", value.span)
        seen.add(key)
    return implementations, other


def _has_no_native_form(type_: Type) -> bool:
    return is_function_like(resolve(type_)) or any(arguments_of(type_, head) for head in ("ref", "tile"))


def check_intrinsic(context: Context, written: ast.Intrinsic) -> None:
    is_pure = "pure" in own_attributes(context, written.attributes, ("pure",))
    implementations, fallback = read_implementations(context, written.fields, "default")
    casts = len(context.casts)
    with context.definition():
        type_ = annotation(context, written.type)
        default = context.check(fallback, type_) if fallback else None
    parameters = parameters_of(type_)
    for parameter in parameters:
        if _has_no_native_form(parameter):
            context.error("bad-intrinsic", f"an intrinsic cannot take {kind_of(parameter)}", written.type.span)
    arity = sum(resolve(parameter) is not UNIT for parameter in parameters)
    for text, span in implementations.values():
        if (holes := text.count("%s")) not in (0, arity):
            message = f"this implementation has {counted(holes, 'hole')}, but `{written.name}` takes "
            hint = "write one `%s` for each argument, or only a function's name"
            context.error("bad-intrinsic", message + counted(arity, "argument"), span, hint if arity else None)
        elif not text.strip():
            context.error("bad-intrinsic", "this implementation is empty", span, "leave the key out to use `default`")
    binding = typed.Binding(written.name, type_, written.span)
    binding.generics = context.generalise([type_], casts)
    texts = {target: text for target, (text, _) in implementations.items()}
    binding.definition = typed.UserIntrinsic(written.name, texts, default, is_pure, type_, written.span)
    context.session.roles[binding] = Role.DEFINITION
    context.observer.on_definition("value", written.name, written.span, binding)
    context.define("value", written.name, binding, is_private=is_private(written.attributes))


def check_native(context: Context, written: ast.Native, expected: Type) -> typed.Expr:
    implementations, fallback = read_implementations(context, written.fields, "default")
    numbers: dict[str, int] = {}
    variables: list[typed.Expr] = []

    def numbered(span: Span, hole: re.Match[str]) -> str:
        name = hole[1].strip()
        if not hole[2] or not re.fullmatch(_VARIABLE, name):
            context.error("bad-intrinsic", "a `${...}` must hold the name of one variable", span)
            return ""
        if name not in numbers:
            numbers[name] = len(variables)
            *modules, last = name.split(".")
            offset = span.text.find(hole[0])
            place = Span(span.source, span.start + offset, span.start + offset + len(hole[0])) if offset >= 0 else span
            variables.append(context.infer(ast.Name(tuple(modules), last, place)))
            if _has_no_native_form(variables[-1].type):
                message = f"native code cannot use `{name}`, which is {kind_of(variables[-1].type)}"
                context.error("bad-intrinsic", message, place, "give the value that it needs a name with `let`")
        return f"${{{numbers[name]}}}"

    texts = {target: re.sub(_HOLE, partial(numbered, span), text) for target, (text, span) in implementations.items()}
    for _, span in implementations.values():
        _look_up_holes(context, span)
    type_ = context.fresh(excluded=DATA)
    context.fits(type_, expected)
    default = context.check(fallback, type_) if fallback else None
    return context.conform(typed.Native(texts, tuple(variables), default, type_, written.span), expected)


def _look_up_holes(context: Context, code: Span) -> None:
    """A variable is checked only at its first hole, but an observer must hear of them all."""
    for hole in re.finditer(_HOLE, code.text):
        if re.fullmatch(_VARIABLE, hole[1].strip()):
            *modules, last = hole[1].strip().split(".")
            place = Span(code.source, code.start + hole.start(), code.start + hole.end())
            find(context, "value", ast.Name(tuple(modules), last, place))
