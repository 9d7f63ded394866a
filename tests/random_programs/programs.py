"""Whole random programs: top-level items, then steps that all the threads of a block take together.

Barriers and shuffles stand only in steps, under control that is the same for the block. A step's node is run on the
list of all the threads' environments, and its last child is the rest of the program.
"""

import random as random_module
from dataclasses import dataclass

from hypothesis import assume
from hypothesis import strategies as st

from tests.random_programs import control, effects, model
from tests.random_programs.maker import Entry, Maker
from tests.random_programs.model import GENERIC, Array, Unportable, first_portable
from tests.random_programs.trees import Node, bound, node, variable
from tests.random_programs.values import INPUT_LENGTH

THREADS = 32
ROUNDS = 2
STEPS, ITEMS = "steps", "items"
_VECTORS = {
    "ints": "int32",
    "longs": "int64",
    "floats": "float32",
    "out": "int64",
    "counters": "int32",
    "cells": "cell",
}
_PARAMETERS = " ".join(f"({name} : {type_} vector)" for name, type_ in _VECTORS.items()) + " (uniform : int32)"
# The last item of a program, around its steps.
RUN = (
    f"let run {_PARAMETERS} program =\nlet tid = thread_idx_x in\nlet slot = {THREADS} * program + tid in\n"
    "let note x = out.(slot) <- out.(slot) * 31L + x in\n$"
)
_PRELUDE = f"""\
{effects.CELL.members[1].declaration()}
{effects.CELL.declaration()}
let compose f g x = f (g x)
let twice f x = f (f x)
let choose c x y = if c then x else y
let swap (x, y) = (y, x)
let or_else maybe other = match maybe with Some x -> x | None -> other
let digest_float (x : float32) = if x = 0.0 then 0L else Int64.of_int32 (Int32.bits_of_float x)
"""


def inputs():
    """The same for every program, so that a saved one can be run again."""
    random = random_module.Random(0)
    names = ("ints", "longs", "floats")
    return {name: [model.random_value(random, _VECTORS[name]) for _ in range(INPUT_LENGTH)] for name in names}


class _Fuel:
    def __init__(self):
        self.left = 400 * THREADS

    def burn(self):
        self.left -= 1
        if self.left < 0:
            raise Unportable


@dataclass(frozen=True)
class Program:
    """`out` and `counters` are what it must leave in those vectors."""

    types: str
    tree: Node
    out: list
    counters: list

    def with_tree(self, tree):
        """Raises `Unportable`."""
        return evaluated(self.types, tree)


def evaluated(types, tree):
    """Raises `Unportable`."""
    shared = {**inputs(), "fuel": _Fuel(), "counters": [0] * len(effects.ATOMICS)}
    threads = [shared | {"tid": [at], "out": [0], "cell": [model.zero(effects.CELL)]} for at in range(THREADS)]
    tree(threads)
    return Program(types, tree, [env["out"][0] for env in threads], shared["counters"])


def file_text(programs, bounds="edge"):
    """One kernel that runs them one after another, since a launch costs more than a program."""
    modules = (f"module P{at} = struct\n{program.types}\n{program.tree}\nend\n" for at, program in enumerate(programs))
    calls = ";\n".join(f"  P{at}.run {' '.join(_VECTORS)} uniform {at}" for at in range(len(programs)))
    attributes = f"[@@block {THREADS}] [@@fp strict] [@@bounds {bounds}]"
    return f"{_PRELUDE}\n{''.join(modules)}\nlet%kernel all {_PARAMETERS} =\n{calls}\n{attributes}\n"


def _each(threads, name, values):
    return [bound(env, **{name: value}) for env, value in zip(threads, values, strict=True)]


def _local(make, scope, size, rest):
    text, value, inner, extend = control.binder(make, scope, size)
    return node(
        STEPS, f"{text}$", lambda all_, e, more: more([extend(env, e(env)) for env in all_]), value, rest(inner)
    )


def _then(statement, rest):
    def meaning(threads, first, more):
        for env in threads:
            first(env)
        more(threads)

    return node(STEPS, "$;\n$", meaning, statement, rest)


def _statement(make, scope, size, rest):
    shown = make.one_in(2)
    statement = effects.noted(make, scope, "unit", size) if shown else make.any(scope, "unit", size)
    return _then(statement, rest(scope))


def _exchange(make, scope, size, rest):
    name, type_ = make.name(), make.stored_type(scope)

    def meaning(threads, value, index, more):
        shared = [value(env) for env in threads]
        more(_each(threads, name, [shared[index(env) % THREADS] for env in threads]))

    form = (
        f"let%shared (common : {type_}) = {THREADS} in\ncommon.(tid) <- $;\nbarrier ();\n"
        f"let {name} = common.($ land {THREADS - 1}) in\nbarrier ();\n$"
    )
    parts = make.all(scope, size, type_, "int32")
    return node(STEPS, form, meaning, *parts, rest(make.extended(scope, {name: type_}, "let")))


def _tally(make, scope, size, rest):
    name, type_, op = make.name(), make.pick(("int32", "uint32")), make.pick(effects.ATOMICS)

    def meaning(threads, index, value, more):
        bins = [0] * THREADS
        for env in threads:
            at, operand = index(env) & 3, value(env)
            bins[at] = model.wrap(effects.ATOMICS[op](bins[at], operand), type_)
        more(_each(threads, name, [bins[at & 3] for at in range(THREADS)]))

    form = (
        f"let%shared (bins : {type_}) = {THREADS} in\nbins.(tid) <- 0;\nbarrier ();\n"
        f"ignore (Atomic.{op} bins ($ land 3) $);\nbarrier ();\nlet {name} = bins.(tid land 3) in\nbarrier ();\n$"
    )
    return node(STEPS, form, meaning, *make.all(scope, size, "int32", type_), rest(make.extended(scope, {name: type_})))


def _shuffle(make, scope, size, rest):
    """Values move within groups of four lanes, so the result is the same at every width."""
    name, type_ = make.name(), make.stored_type(scope)
    call, source = make.pick(
        (
            ("warp_shuffle_xor own by", lambda at, by: at ^ by),
            ("warp_shuffle own ((tid land (-4)) + by)", lambda at, by: at - at % 4 + by),
            ("choose (tid mod 4 + by < 4) (warp_shuffle_down own by) own", lambda at, by: at + by * (at % 4 + by < 4)),
            ("choose (tid mod 4 >= by) (warp_shuffle_up own by) own", lambda at, by: at - by * (at % 4 >= by)),
        )
    )

    def meaning(threads, value, operand, more):
        pairs = [(value(env), operand(env) & 3) for env in threads]
        more(_each(threads, name, [pairs[source(at, by)][0] for at, (_, by) in enumerate(pairs)]))

    form = f"let {name} = (let (own, by) = ($, $ land 3) in {call}) in\n$"
    return node(STEPS, form, meaning, *make.all(scope, size, type_, "int32"), rest(make.extended(scope, {name: type_})))


def _together(make, scope, size, rest):
    """A loop or a branch that the whole block takes alike."""
    heading, ending, rounds = make.pick(
        (
            ("for _round = 1 to uniform do", "done", ROUNDS),
            ("for _round = 1 to 2 do", "done", 2),
            (f"if uniform = {ROUNDS} then begin", "end", 1),
            (f"if uniform > {ROUNDS} then begin", "end", 0),
        )
    )

    def meaning(threads, body, more):
        for _ in range(rounds):
            body(threads)
        more(threads)

    return node(STEPS, f"{heading}\n$\n{ending};\n$", meaning, _steps(make, scope, scope, size // 2, 2), rest(scope))


def _steps(make, outer, scope, size, count):
    if count > 0:
        rules = (*[_local] * 9, *[_statement] * 8, _exchange, _tally, _shuffle, *[_together] * (count > 2))
        return make.pick(rules)(make, scope, size, lambda inner: _steps(make, outer, inner, size, count - 1))
    tree = node(STEPS, "()", lambda _: None)
    for name, entry in scope.items():
        if outer.get(name) is not entry and (shown := _shown(make, scope, name, entry.type)) is not None:
            tree = _then(effects.note(shown), tree)
    return tree


def _shown(make, scope, name, type_):
    """Data that depends on what a name holds."""
    if model.is_data(type_):
        return variable(name, type_)
    if isinstance(type_, model.Function):
        parameters = []
        while isinstance(type_, model.Function):
            parameters, type_ = [*parameters, type_.parameter], type_.result
        return control.call(variable(name, None), type_, make.all(scope, 2, *parameters))
    if isinstance(type_, Array):
        return node(
            type_.element, f"{name}.(tid mod {type_.length})", lambda env: env[name][0][env["tid"][0] % type_.length]
        )
    return node(type_.contents, f"!{name}", lambda env: env[name][0][0])


def _item(make, scope, size, rest):
    """A constant, a table or a helper, which sees no thread and no input."""
    name, kind = make.name(), make.pick(("fixed", "table", "function", "function", "generic"))
    if kind == "generic":
        return _generic_item(make, scope, size, rest)
    type_ = make.function_type(scope, make.data_type(scope)) if kind == "function" else make.stored_type(scope)
    type_ = Array(type_, make.pick((2, 4, 16))) if kind == "table" else type_

    def meaning(threads, value, more):
        more(_each(threads, name, [value(threads[0])] * THREADS))

    value = make.function(scope, type_, size) if kind == "function" else make.any(scope, type_, size)
    return node(ITEMS, f"let {name} : {type_} = $\n$", meaning, value, rest(make.extended(scope, {name: type_}, kind)))


def _generic_item(make, scope, size, rest):
    name, other = make.unique("generic"), make.name()

    def meaning(threads, body, more):
        def instance(type_):
            return lambda x: lambda y: body(bound(threads[0], given=x, **{other: y}) | {GENERIC: type_})

        more(_each(threads, name, [instance] * THREADS))

    body = make.any(make.extended(scope, {"given": GENERIC, other: GENERIC}), GENERIC, size)
    form = f"let {name} (given : 'a) ({other} : 'a) : 'a = $\n$"
    return node(ITEMS, form, meaning, body, rest(scope | {name: Entry(None, "generic")}))


def _items(make, scope, size, count):
    if count > 0:
        return _item(make, scope, size, lambda inner: _items(make, inner, size, count - 1))
    inner = make.extended(scope, {"tid": "int32"})
    generics = {name: entry for name, entry in inner.items() if entry.kind == "generic" or name == "tid"}
    return node(
        ITEMS,
        RUN,
        lambda threads, steps: steps(threads),
        _steps(make, generics, inner, size, make.random.randint(2, 4)),
    )


def random_program(random, has_float64):
    """Raises `Unportable` now and then."""
    make = Maker(random, has_float64)
    types = "\n".join(make.declare_type().declaration() for _ in range(random.randrange(4)))
    return evaluated(types, _items(make, {}, make.pick((8, 12, 16, 30)), make.pick((0, 0, 1, 1, 3))))


def seeded_program(seed, has_float64):
    return first_portable(random_program, random_module.Random(seed), has_float64)


@st.composite
def programs(draw, has_float64=False):
    """Hypothesis makes every choice, so it can steer and shrink."""
    try:
        return random_program(draw(st.randoms(use_true_random=False)), has_float64)
    except Unportable:
        return assume(False)
