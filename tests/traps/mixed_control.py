"""Random kernels whose values are the same in all threads, except for which way each thread went.

Their conditions mix tests that the block agrees on with tests that it does not, and their loops run a different number
of rounds in each thread. Barriers and shuffles stand between these. Each piece is Sarek text with its meaning in NumPy,
for all threads at once: `state` maps a name to its value in each thread, and `active` marks the threads that run.
"""

import random
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

THREADS, N = 32, 2
DATA = (7 * np.arange(THREADS, dtype=np.int32) ** 2 + 3) % 11
PRELUDE = """
let rec cube_until x left = let y = (x * 3) land 255 in if left <= 0 then y else cube_until y (left / 3)
let divided a b c = if a > 5 || 100 / (b lor 1) > 9 then 200 / (c lor 1) else 7
"""


class Piece(NamedTuple):
    text: str
    meaning: Callable


def _cube_until(x, left):
    return x * 3 & 255 if left <= 0 else _cube_until(x * 3 & 255, left // 3)


def _name(name):
    return Piece(name, lambda state: state[name])


def _constant(number):
    return Piece(str(number), lambda state: np.full(THREADS, number))


def _applied(form, function, *parts):
    return Piece(
        f"({form.format(*(part.text for part in parts))})",
        lambda state: function(*(part.meaning(state) for part in parts)),
    )


def _assignment(name, value):
    def run(state, active):
        state[name] = np.where(active, value.meaning(state), state[name])

    return Piece(f"{name}.(t) <- {value.text}" if name in "ow" else f"{name} := {value.text}", run)


def _sequence(*steps):
    def run(state, active):
        for step in steps:
            step.meaning(state, active)

    return Piece(f"({'; '.join(step.text for step in steps)})", run)


def _branch(condition, then, otherwise):
    def run(state, active):
        taken = condition.meaning(state)
        then.meaning(state, active & taken)
        otherwise.meaning(state, active & ~taken)

    return Piece(f"(if {condition.text} then {then.text} else {otherwise.text})", run)


def _for_loop(counter, last, body):
    def run(state, active):
        lasts = last.meaning(state)
        for number in range(lasts.max() + 1):
            state[counter] = np.full(THREADS, number)
            body.meaning(state, active & (number <= lasts))

    return Piece(f"for {counter} = 0 to {last.text} do {body.text} done", run)


def _while_loop(counter, first, condition, body):
    """`first` runs before each test, and the number of tests ends up in `z`."""

    def run(state, active):
        state[counter], going = np.zeros(THREADS, int), active
        while going.any():
            first.meaning(state, going)
            state[counter] = state[counter] + going
            going = going & condition.meaning(state) & (state[counter] < 6)
            body.meaning(state, going)
        state["z"] = np.where(active, state[counter], state["z"])

    test = f"{first.text}; {counter} := {counter} + 1; {condition.text} && {counter} < 6"
    return Piece(f"(let {counter} = mut 0 in while {test} do {body.text} done; z := {counter})", run)


_NOTHING = Piece("()", lambda state, active: None)
_BARRIER = Piece("barrier ()", _NOTHING.meaning)
_T = _name("t")


class _Maker:
    """`shared` names what is the same in all threads. `names` also has the variables, which may come to differ."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = (f"k{number}" for number in count())

    def pick(self, *makers):
        return self.random.choice(makers)()

    def leaf(self, names):
        return _name(self.random.choice(names)) if self.random.random() < 0.6 else _constant(self.random.randrange(9))

    def load(self, index):
        return _applied("d.({} land 31)", lambda i: DATA[i & 31], index)

    def value(self, names):
        a, b, c = (self.leaf(names) for _ in range(3))
        return self.pick(
            lambda: a,
            lambda: self.load(a),
            lambda: _applied("({} * 5 + {}) land 255", lambda a, b: a * 5 + b & 255, a, self.load(b)),
            lambda: _applied("({} + {}) land 255", lambda a, b: a + b & 255, a, b),
            lambda: _applied("if {} then {} else {}", np.where, self.condition(names), self.load(a), b),
            lambda: self.pick(
                lambda: _applied("cube_until {} {}", np.vectorize(_cube_until), a, _T),
                lambda: _applied(
                    "divided {} {} {}",
                    lambda a, b, c: np.where((a > 5) | (100 // (b | 1) > 9), 200 // (c | 1), 7),
                    *(a, _T, c),
                ),
            ),
        )

    def comparison(self, operand):
        operand = self.load(operand) if self.random.random() < 0.6 else operand
        return _applied("{} > {}", np.greater, operand, _constant(self.random.randrange(9)))

    def condition(self, names):
        tests = self.comparison(self.leaf(names)), self.comparison(_T)
        return self.pick(
            lambda: self.random.choice(tests),
            lambda: _applied("{} || {}", np.logical_or, *tests),
            lambda: _applied("{} && {}", np.logical_and, *tests),
        )

    def last(self, names):
        return self.pick(
            lambda: _constant(self.random.choice([2, 40])),
            lambda: _name("n"),
            lambda: _applied("{} land 3", lambda a: a & 3, self.random.choice([_T, _T, self.leaf(names)])),
            lambda: _applied("{} land 3 - 1", lambda a: (a & 3) - 1, _T),
        )

    def alone(self, depth, names):
        """What a thread does without the others."""
        if depth == 0 or self.random.random() < 0.25:
            return _assignment(self.random.choice("xxyyw"), self.value(names))
        counter = next(self.counters)

        def block(*more):
            return _sequence(*(self.alone(depth - 1, [*names, *more]) for _ in range(self.random.randint(1, 2))))

        return self.pick(
            lambda: _branch(self.condition(names), block(), _NOTHING),
            lambda: _branch(self.condition(names), block(), block()),
            lambda: _for_loop(counter, self.last(names), block(counter)),
            lambda: _while_loop(
                counter, self.pick(block, lambda: _NOTHING), self.condition([*names, counter]), block(counter)
            ),
        )

    def together(self, depth, shared):
        """Something that the whole block does, with work for each thread before it, and perhaps after it."""
        counter, names = next(self.counters), [*shared, "x", "y"]
        swapped = _applied(
            "warp_shuffle_xor {} ({} land 3)",
            lambda value, mask: value[np.arange(THREADS) ^ mask & 3],
            self.value(names),
            self.pick(lambda: _constant(1), lambda: self.value(names)),
        )
        meetings = [lambda: _BARRIER, lambda: _BARRIER, lambda: _assignment("z", swapped)]

        def block(*more):
            return self.together(depth - 1, [*shared, *more])

        if depth:
            meetings += [
                lambda: _for_loop(counter, _name("n"), block(counter)),
                lambda: _while_loop(counter, self.alone(1, names), self.comparison(_name(counter)), block(counter)),
                lambda: _branch(self.comparison(self.leaf(shared)), block(), _NOTHING),
                lambda: _branch(
                    self.comparison(self.leaf(shared)), block(), self.pick(block, lambda: self.alone(1, names))
                ),
            ]
        after = self.pick(lambda: _NOTHING, lambda: self.alone(1, names))
        return _sequence(self.alone(self.random.randint(1, 2), names), self.pick(*meetings), after)


def kernel(name, seed, axis="x"):
    """The text of a kernel of `o`, `w`, `d` and `n`, and what it leaves in `o` and `w`, given `DATA` and `N`."""
    maker = _Maker(seed)
    result = _applied("{} * 65536 + {} * 256 + {}", lambda x, y, z: x * 65536 + y * 256 + z, *map(_name, "xyz"))
    body = _sequence(maker.together(2, ["n"]), _assignment("o", result))
    if seed % 2:
        body = _sequence(body, maker.together(2, ["n"]))
    state = {name: np.full(THREADS, value) for name, value in {"n": N, "x": 5, "y": 1, "z": 0, "o": 0, "w": 0}.items()}
    state["t"] = np.arange(THREADS)
    body.meaning(state, np.ones(THREADS, bool))
    text = f"""let%kernel {name} (o : int32 vector) (w : int32 vector) (d : int32 vector) (n : int32) =
  let t = thread_idx_{axis} and x = mut 5 and y = mut 1 and z = mut 0 in
  {body.text}
"""
    return text, state["o"].tolist(), state["w"].tolist()
