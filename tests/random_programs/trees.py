"""Trees that both print as Sarek and evaluate themselves.

An environment maps each name to a list that holds its value, which closures share.
"""

import re
from dataclasses import dataclass

from tests.random_programs import model

_HOLE = re.compile(r"\$")


@dataclass(frozen=True, eq=False)
class Node:
    """Each `$` of `form` is the next child. `meaning` takes an environment and the children, not yet evaluated.

    Whatever keeps a program free of faults is in a form, so any child may give way to another of its type.
    """

    type: object
    form: str
    meaning: object
    children: tuple = ()

    def __call__(self, env):
        return self.meaning(env, *self.children)

    def __str__(self):
        children = iter(self.children)
        return _HOLE.sub(lambda _: str(next(children)), self.form)


def node(type_, form, meaning, *children):
    return Node(type_, form, meaning, children)


def strict(type_, form, function, *children):
    """A node that evaluates all its children, from left to right."""
    return Node(type_, form, lambda env, *parts: function(*[part(env) for part in parts]), children)


def constant(value, type_):
    return node(type_, model.literal(value, type_), lambda _: value)


def variable(name, type_):
    return node(type_, name, lambda env: env[name][0])


def bound(env, **values):
    return env | {name: [value] for name, value in values.items()}


class OwnType:
    """A type that only one kind of program has."""

    def plainest(self):
        raise NotImplementedError


def plainest(type_):
    """The smallest expression of a type."""
    match type_:
        case OwnType():
            return type_.plainest()
        case model.GENERIC:
            return variable("given", type_)
        case model.Function(parameter, result):
            return node(type_, f"(fun (_ : {parameter}) -> $)", lambda env, e: lambda _: e(env), plainest(result))
        case model.Reference(contents):
            return strict(type_, "(ref $)", lambda value: [value], plainest(contents))
        case model.Array(element, length):
            return strict(type_, f"(Array.make {length} $)", lambda value: [value] * length, plainest(element))
    return constant(model.zero(type_), type_)


def digest(value, type_):
    """What `digest_text` computes."""
    if isinstance(type_, model.Product):
        parts = [digest(*pair) for pair in zip(value, type_.members, strict=True)]
        return model.wrap(sum(part * (2 * at + 3) for at, part in enumerate(parts)), "int64")
    if isinstance(type_, model.Variant):
        payload = type_.cases[value[0]][1]
        return model.wrap(value[0] + 1 + (0 if payload is None else 7 * digest(value[1], payload)), "int64")
    if model.is_float(type_):
        return 0 if value == 0 else model.float_bits(value, "float64" if type_ == "float64" else "float32")
    return 0 if type_ == "unit" else model.wrap(int(value), "int64")


def digest_text(name, type_):
    """Sarek for an int64 that depends on all of a variable's value, but for the sign of a zero, which Vulkan drops."""
    if isinstance(type_, model.Product):
        names = [f"p{at}" for at in range(len(type_.members))]
        parts = (f"{2 * at + 3}L * {digest_text(names[at], member)}" for at, member in enumerate(type_.members))
        return f"(let {type_.written(names)} = {name} in {' + '.join(parts)})"
    if isinstance(type_, model.Variant):
        arms = (
            f"{case} -> {tag + 1}L" if payload is None else f"{case} p -> {tag + 1}L + 7L * {digest_text('p', payload)}"
            for tag, (case, payload) in enumerate(type_.cases)
        )
        return f"(match {name} with {' | '.join(arms)})"
    if type_ == "float64":
        return f"(if {name} = 0.0 then 0L else Int64.bits_of_float {name})"
    if model.is_float(type_):
        return f"(digest_float (Float32.of_{type_} {name}))"
    return {"unit": "0L", "bool": f"(if {name} then 1L else 0L)"}.get(type_, f"(Int64.of_{type_} {name})")
