"""Rules for what reads or changes a place, and for loops. They have the shape of those in `values`."""

from dataclasses import dataclass

from tests.random_programs import model
from tests.random_programs.model import INTEGERS, Array, Function, Product, Reference
from tests.random_programs.trees import bound, constant, digest, digest_text, node, strict, variable
from tests.random_programs.values import allocated

CELL = Product(
    (
        "int8",
        model.Variant("shape", (("Blank", None), ("Dot", "uint16"), ("Line", Product(("float32", "int64"))))),
        "bool",
        "float16",
        Product(("uint8", "int32")),
        "bfloat16",
    ),
    "cell",
    ("tiny", "shape", "flag", "half", "both", "brain"),
)
ATOMICS = {"add": model.RING["+"], "min": min, "max": max, "logxor": model.BITWISE["lxor"]}


@dataclass(frozen=True)
class Place:
    """`locate(env, *indices)` gives a list and a position in it; `path` goes on from there, through records."""

    type: object
    form: str
    locate: object
    is_writable: bool
    index_mask: int | None = None
    path: tuple = ()
    operator: str = "<-"


def _roots(scope):
    """The newest come last."""
    if "tid" in scope:
        yield Place(CELL, "cells.(slot)", lambda env: (env["cell"], 0), True)
    for name, entry in scope.items():
        type_ = entry.type
        if isinstance(type_, Reference):
            yield Place(type_.contents, f"(!{name})", lambda env, n=name: (env[n][0], 0), True, operator=f"{name} :=")
        elif isinstance(type_, Array):
            mask = type_.length - 1
            form = f"{name}.($ land {mask})"
            yield Place(type_.element, form, lambda env, i, n=name: (env[n][0], i), entry.kind != "table", mask)
        elif model.is_data(type_):
            operator = f"{name} :=" if entry.kind == "mut" else ""
            yield Place(type_, name, lambda env, n=name: (env[n], 0), entry.kind in ("mut", "let"), operator=operator)


def _with_fields(place):
    yield place
    if isinstance(place.type, Product):
        for at, label in enumerate(place.type.labels):
            form, path = f"{place.form}.{label}", (*place.path, at)
            yield from _with_fields(
                Place(place.type.members[at], form, place.locate, place.is_writable, place.index_mask, path)
            )


def places(scope):
    return [place for root in _roots(scope) for place in _with_fields(root)]


def _indices(make, scope, place, size):
    if place.index_mask is None:
        return []
    if size == 0:
        return [variable("tid", "int32") if "tid" in scope and make.one_in(2) else constant(1, "int32")]
    return [make.any(scope, make.pick((*INTEGERS, "int32")), size)]


def _find(place, env, indices):
    return place.locate(env, *[index(env) & place.index_mask for index in indices])


def replaced(whole, path, part):
    if not path:
        return part
    return (*whole[: path[0]], replaced(whole[path[0]], path[1:], part), *whole[path[0] + 1 :])


def read(make, scope, type_, size):
    found = [place for place in places(scope) if place.type == type_ and ("cells" not in place.form or make.one_in(2))]
    if not found:
        return None
    place = make.pick_recent(found)

    def meaning(env, *indices):
        holder, at = _find(place, env, indices)
        value = holder[at]
        for member in place.path:
            value = value[member]
        return value

    return node(type_, place.form, meaning, *_indices(make, scope, place, size // 2))


def written(make, scope, type_, size, contents=None):
    found = [place for place in places(scope) if place.is_writable and place.operator]
    found = [
        place for place in found if contents in (None, place.type) and ("cells" not in place.form or make.one_in(8))
    ]
    if not found:
        return None
    place = make.pick_recent(found)

    def meaning(env, *parts):
        holder, at = _find(place, env, parts[:-1])
        value = parts[-1](env)
        holder[at] = replaced(holder[at], place.path, value)
        return ()

    form = f"({place.form} <- $)" if place.operator == "<-" else f"({place.operator} $)"
    return node("unit", form, meaning, *_indices(make, scope, place, size // 3), make.any(scope, place.type, size))


def disturbed(make, scope, type_, size):
    """A value with a store before it, to a place that the operands beside it are likely to read."""
    if (store := written(make, scope, "unit", size, contents=type_)) is None:
        return None
    return strict(type_, "($; $)", lambda _, value: value, store, make.any(scope, type_, size))


def note(value):
    """Mixes a value into the thread's output, so that the order of notes shows too."""

    def meaning(env, part):
        found = digest(part(env), value.type)
        env["out"][0] = model.wrap(env["out"][0] * 31 + found, "int64")
        return ()

    return node("unit", f"(let seen : {value.type} = $ in note {digest_text('seen', value.type)})", meaning, value)


def noted(make, scope, type_, size):
    return note(make.any(scope, make.data_type(scope), size)) if "tid" in scope else None


def atomic(make, scope, type_, size):
    return atomic_update(make.pick(ATOMICS), make.any(scope, "int32", size)) if "tid" in scope else None


def atomic_update(name, operand):
    """Each counter has one commutative operation, and nothing looks at its old value."""
    at = list(ATOMICS).index(name)

    def meaning(env, operand):
        value = operand(env)
        env["counters"][at] = model.wrap(ATOMICS[name](env["counters"][at], value), "int32")
        return ()

    form = f"(ignore (Atomic.{name} counters ({len(ATOMICS)} * program + {at}) $))"
    return node("unit", form, meaning, operand)


def counted_loop(make, scope, type_, size):
    name, counter = make.name(), make.pick((*INTEGERS, "int32", "int32"))
    lowest, highest = model.limits(counter)
    base, step = make.pick((0, 0, 0, highest - 3, lowest)), make.pick((1, 1, -1))

    def meaning(env, first, last, body):
        for count in range(base + (first(env) & 3), base + (last(env) & 3) + step, step):
            env["fuel"].burn()
            body(bound(env, **{name: count}))
        return ()

    end = f"{model.literal(base, counter)} + ($ land 3)"
    hint = make.pick(("", "", "", "[@unroll 2]"))
    form = f"(for{hint} {name} = {end} {'to' if step > 0 else 'downto'} {end} do\n$ done)"
    body = make.any(make.extended(scope, {name: counter}), "unit", size * 2 // 3)
    return node("unit", form, meaning, *make.all(scope, size // 3, counter, counter), body)


def open_loop(make, scope, type_, size):
    def meaning(env, condition, body):
        rounds = 0
        while condition(env) and rounds < 3:
            env["fuel"].burn()
            rounds += 1
            body(env)
        return ()

    form = "(let rounds = ref 0 in while $ && !rounds < 3 do\nincr rounds; $ done)"
    return node("unit", form, meaning, *make.all(scope, size, "bool", "unit"))


def conditional(make, scope, type_, size):
    return node(
        "unit", "(if $ then $)", lambda env, c, e: e(env) if c(env) else (), *make.all(scope, size, "bool", "unit")
    )


def _arrays(scope, writable=False):
    entries = ((name, entry) for name, entry in scope.items() if isinstance(entry.type, Array))
    return [variable(name, entry.type) for name, entry in entries if not (writable and entry.kind == "table")]


def folded(make, scope, type_, size):
    if not (model.is_data(type_) and (found := _arrays(scope))):
        return None
    array = make.pick(found)

    def fold(function, total, elements):
        for element in elements:
            total = function(total)(element)
        return total

    function = Function(type_, Function(array.type.element, type_))
    return strict(type_, "(Array.fold_left $ $ $)", fold, *make.all(scope, size, function, type_), array)


def copied(make, scope, type_, size):
    if not (found := _arrays(scope, writable=True)):
        return None
    target = make.pick(found)
    half = max(target.type.length // 2, 1)
    # The source is new, so it cannot overlap the target.
    source = allocated(make, scope, Array(target.type.element, half), size // 2)
    name = make.pick(("blit", "blit_aligned"))

    def meaning(env, source, index):
        elements = source(env)
        start = (index(env) & (target.type.length // half - 1)) * half
        target(env)[start : start + half] = elements
        return ()

    form = f"(Array.{name} $ 0 {target} (($ land {target.type.length // half - 1}) * {half}) {half})"
    return node("unit", form, meaning, source, make.any(scope, "int32", size // 2))


STATEMENTS = (written, written, written, written, noted, noted, atomic, counted_loop, open_loop, conditional, copied)
