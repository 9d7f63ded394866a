"""Random nests of loops that the lanes of a warp leave in different rounds, carrying out what they loaded there.

A CPU driver runs lanes under a mask, and this is where it goes wrong. Everything is an int32, so that a program is
dense in such loops. A loop's counter goes up by one, and it ends at the latest when the counter is 3 modulo 4.
"""

import random

from tests.random_programs import effects, model
from tests.random_programs.maker import Maker
from tests.random_programs.programs import ITEMS, RUN, STEPS, THREADS, evaluated, file_text
from tests.random_programs.running import Kind, bounds_of, first_failure
from tests.random_programs.trees import bound, constant, node, strict, variable
from tests.random_programs.values import INPUT_LENGTH

_TABLE = (5, 8, 13, 22, 34, 55, 89, 144)
_OWN = 4
_OPERATORS = model.RING | model.BITWISE
# Whether to leave, given the counter and a value.
_EXITS = {
    "{i} land 3 = 3": lambda i, _: i & 3 == 3,
    "({i} land 3) + ({y} land 1) >= 3": lambda i, y: (i & 3) + (y & 1) >= 3,
    "{y} land 2 = 2 || {i} land 3 = 3": lambda i, y: y & 2 == 2 or i & 3 == 3,
}


def _name(make, names):
    return variable(make.pick_recent(names), "int32")


def _load(make, names):
    memory, length = make.pick(
        (*[("ints", INPUT_LENGTH)] * 3, ("common", THREADS), ("own", _OWN), ("table", len(_TABLE)))
    )
    form = f"{memory}.($ land {length - 1})"
    return node("int32", form, lambda env, index: env[memory][index(env) % length], _name(make, names))


def _value(make, names, depth):
    if depth > 0 and not make.one_in(4):
        return make.pick((_recursion, _recursion, _while, _while, _choice, _operation))(make, names, depth)
    if make.one_in(4):
        return _operation(make, names, 0)
    return make.pick((_load, _load, _name))(make, names)


def _operation(make, names, depth):
    name = make.pick(_OPERATORS)
    other = constant(make.pick((2, 3, 7)), "int32") if make.one_in(2) else _name(make, names)
    first = _value(make, names, depth)
    return strict("int32", f"($ {name} $)", lambda x, y: model.wrap(_OPERATORS[name](x, y), "int32"), first, other)


def _choice(make, names, depth):
    parts = _value(make, names, 0), _value(make, names, depth - 1), _value(make, names, depth - 1)
    return node("int32", "(if $ land 1 = 0 then $ else $)", lambda env, c, a, b: (b if c(env) & 1 else a)(env), *parts)


def _search(make, names, depth, form):
    """A loop whose parts are its start, the value `y` of a round, the rest of the round, and its result."""
    i, y, test = make.unique("i"), make.unique("y"), make.pick(_EXITS)

    def meaning(env, start, value, rest, result):
        inside = bound(env, **{i: start(env) & 63, y: 0})
        while True:
            env["fuel"].burn()
            inside[y][0] = value(inside)
            if _EXITS[test](inside[i][0], inside[y][0]):
                return result(inside)
            rest(inside)
            inside[i][0] += 1

    inner = [*names, i, y]
    start, value = _value(make, names, 0), _value(make, inner[:-1], make.pick((0, 0, depth - 1)))
    result = variable(y, "int32") if make.one_in(2) else _value(make, inner, make.pick((0, depth - 1)))
    text = form.format(i=i, y=y, leaves=test.format(i=i, y=y))
    return node("int32", text, meaning, start, value, _statement(make, inner, depth - 1), result)


def _recursion(make, names, depth):
    form = (
        "(let start = $ land 63 in let rec go {i} = let {y} = $ in\n"
        "if not ({leaves}) then ($; go ({i} + 1)) else $ in\ngo start)"
    )
    return _search(make, names, depth, form)


def _while(make, names, depth):
    form = "(let {i} = mut ($ land 63) and {y} = mut 0 in\nwhile {y} := $; not ({leaves}) do $; {i} := {i} + 1 done; $)"
    return _search(make, names, depth, form)


def _for(make, names, depth):
    i, is_counted = make.unique("i"), make.one_in(3)

    def meaning(env, last, body):
        for count in range((last(env) & 3) + 1):
            env["fuel"].burn()
            body(bound(env, **{i: count}))

    last = constant(2, "int32") if is_counted else _value(make, names, 0)
    return node(
        "unit", f"(for {i} = 0 to $ land 3 do\n$ done)", meaning, last, _statement(make, [*names, i], depth - 1)
    )


def _sum(env, value):
    found = value(env)
    env["total"][0] = model.wrap(env["total"][0] * 3 + found, "int32")


def _store(env, value):
    found = value(env)
    env["own"][found % _OWN] = found


def _statement(make, names, depth):
    """With no depth left, a loop or a branch becomes a sum."""
    kind = make.random.choice(("for", "if", "note", "atomic", "store", *["sum"] * 3))
    if kind == "for" and depth > 0:
        return _for(make, names, depth)
    if kind == "if" and depth > 0:
        parts = _value(make, names, 0), _statement(make, names, depth)
        return node("unit", "(if $ land 1 = 1 then $)", lambda env, c, body: c(env) & 1 and body(env), *parts)
    value = _value(make, names, depth)
    if kind == "note":
        return effects.note(value)
    if kind == "atomic":
        return effects.atomic_update("add", value)
    if kind == "store":
        return node("unit", f"(let found = $ in own.(found land {_OWN - 1}) <- found)", _store, value)
    return node("unit", "(let found = $ in total := total * 3 + found)", _sum, value)


def _random_program(make):
    def meaning(threads, *notes):
        for env in threads:
            memory = {"table": _TABLE, "common": env["ints"][:THREADS], "own": [env["tid"][0]] * _OWN}
            inside = bound(env, total=0) | memory
            for note in notes:
                note(inside)

    form = (
        f"let%shared (common : int32) = {THREADS} in\ncommon.(tid) <- ints.(tid);\nbarrier ();\n"
        f"let own = Array.make {_OWN} tid and total = mut 0 in\n$;\n$;\n$"
    )
    names = ["total", "tid"]
    shown = _value(make, names, make.pick((2, 2, 3))), variable("total", "int32"), _load(make, names)
    steps = node(STEPS, form, meaning, *map(effects.note, shown))
    table = f"let table = [| {'; '.join(map(str, _TABLE))} |]"
    return evaluated(table, node(ITEMS, RUN, lambda threads, body: body(threads), steps))


def numbered_program(seed, number):
    return model.first_portable(_random_program, Maker(random.Random(f"{seed}/{number}"), has_float64=False))


KIND = Kind(
    "loops",
    numbered_program,
    lambda programs, executors, number: first_failure(programs, executors, bounds=bounds_of(number)),
    lambda programs, number: file_text(programs, bounds_of(number)),
    lambda program: [],
    lambda number: False,
)
