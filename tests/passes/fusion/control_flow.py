"""Random pipelines with loops, branches, temporaries and kernels made on the spot, each with a model in NumPy.

A piece of a program is its text and a function of the names in scope. The model raises `Refused` where a launcher must
refuse the call.
"""

import random
from itertools import count

import numpy as np

KERNELS = """
let%kernel bump (v : int32 vector) (k : int32) = v.(global_idx_x) <- 3 * v.(global_idx_x) + k
let%kernel natural (v : int32 vector) (k : int32) = v.(global_idx_x) <- v.(global_idx_x) - k [@@requires k >= 0]
let%kernel add (a : int32 vector) (b : int32 vector) = b.(global_idx_x) <- a.(global_idx_x) + b.(global_idx_x)
let%kernel first_blocks (v : int32 vector) (blocks : int32) = v.(global_idx_x) <- 1 - v.(global_idx_x) [@@grid blocks]
let both a b = add a b; add b a
let%pipeline doubled (v : int32 vector) (times : int32) =
  for _ = 1 to times do
    let t = Vector.create Int32 (Vector.length v) in
    add v t; add t v
  done
[@@requires times < 5]
"""
VECTORS, NUMBERS = ("a", "b", "c"), ("j", "k")
SIGNATURE = " ".join([*(f"({name} : int32 vector)" for name in VECTORS), *(f"({name} : int32)" for name in NUMBERS)])


class Refused(Exception):
    pass


def require(condition):
    if not condition:
        raise Refused


def quotient(dividend, divisor):
    require(divisor != 0)
    return int(dividend / divisor)


def add(a, b):
    shortest = min(len(a), len(b))
    b[:shortest] += a[:shortest]


class Maker:
    def __init__(self, seed):
        self.rng, self.serial = random.Random(seed), count()

    def number(self, names, may_divide=False):
        """It always reads a name, so that the compiler cannot refuse it beforehand."""
        x, y, c = self.rng.choice(names), self.rng.choice(names), self.rng.randint(1, 3)
        forms = [(x, lambda env: env[x])] * 3 + [
            (f"({x} + {c})", lambda env: env[x] + c),
            (f"({x} * {y})", lambda env: env[x] * env[y]),
            (f"({c} - {x})", lambda env: c - env[x]),
        ]
        return self.rng.choice(forms + [(f"(6 / {x})", lambda env: quotient(6, env[x]))] * may_divide)

    def block(self, vectors, counters, depth):
        rng, vectors, texts, actions = self.rng, list(vectors), [], []
        for _ in range(rng.randint(1, 4 - depth)):
            if rng.random() < 0.3:
                text, action = self.temporary(vectors, counters)
                texts.append(text)
                actions.append(action)
            kind = rng.choice([self.launch] * 2 + [self.loop, self.branch] * (depth < 3) + [self.launch] * depth)
            text, action = kind(vectors, counters, depth)
            texts.append(f"{text};")
            actions.append(action)

        def run(env):
            for action in actions:
                action(env)

        return f"begin {' '.join(texts)} () end", run

    def temporary(self, vectors, counters):
        rng, name, like = self.rng, f"t{next(self.serial)}", self.rng.choice(vectors)
        size, size_of = self.number(NUMBERS, may_divide=True)
        length, length_of = rng.choice(
            [(f"(Vector.length {like})", lambda env: len(env[like]))] * 3
            + [(f"(100 * {size})", lambda env: 100 * size_of(env))]
        )
        value, value_of = rng.choice([("0", lambda _: 0), ("7", lambda _: 7), self.number([*NUMBERS, *counters])])
        vectors.append(name)

        def run(env):
            require(length_of(env) >= 0)
            env[name] = np.full(length_of(env), value_of(env), np.int32)

        return f"let {name} = Vector.make {length} {value} in", run

    def loop(self, vectors, counters, depth):
        rng, name = self.rng, f"r{next(self.serial)}"
        low, (high, high_of) = rng.randint(0, 1), self.number([*NUMBERS, *counters])
        body, run_body = self.block(vectors, [*counters, name] if rng.random() < 0.7 else counters, depth + 1)
        descends = rng.random() < 0.3

        def run(env):
            for counter in range(low, min(high_of(env), 3) + 1)[:: -1 if descends else 1]:
                run_body(env | {name: counter})

        ends = f"min {high} 3 downto {low}" if descends else f"{low} to min {high} 3"
        return f"for {name} = {ends} do {body} done", run

    def branch(self, vectors, counters, depth):
        (left, left_of), limit = self.number([*NUMBERS, *counters, *counters]), self.rng.randint(0, 2)
        then, run_then = self.block(vectors, counters, depth + 1)
        other, run_other = self.block(vectors, counters, depth + 1) if self.rng.random() < 0.5 else ("()", lambda _: 0)
        text = f"(if {left} > {limit} then {then} else {other})"
        return text, lambda env: (run_then if left_of(env) > limit else run_other)(env)

    def launch(self, vectors, counters, _depth):
        # The latest temporaries are the likeliest, since only a chain through one keeps it in a register.
        u, v = self.rng.sample(self.rng.choice([vectors, vectors[-2:]]), 2)
        k, k_of = self.number([*NUMBERS, *counters, *counters], may_divide=self.rng.random() < 0.3)
        shortest = f"(min (Vector.length {u}) (Vector.length {v}))"

        def bump(env):
            env[v][:] = 3 * env[v] + k_of(env)

        def natural(env):
            require(k_of(env) >= 0)
            env[v] -= k_of(env)

        def first_blocks(env):
            require(k_of(env) >= 0)
            env[v][: 256 * k_of(env)] = 1 - env[v][: 256 * k_of(env)]

        def both(env):
            add(env[u], env[v])
            add(env[v], env[u])

        def doubled(env):
            require(k_of(env) < 5)
            env[v] *= 2 ** max(k_of(env), 0)

        def scaled(env):
            n = min(len(env[u]), len(env[v]))
            env[v][:n] += env[u][:n] * k_of(env)

        def mirrored(env):
            n = min(len(env[u]), len(env[v]))
            env[v][:n] ^= env[u][:n][::-1]

        def part(env):
            require(0 <= k_of(env) <= len(env[v]) - 2)
            env[v][k_of(env) : k_of(env) + 2] += 5

        mirror = f"(fun i -> {v}.(i) <- {v}.(i) lxor {u}.(n - 1 - i))"
        return self.rng.choice(
            [
                (f"bump {v} {k}", bump),
                (f"add {u} {v}", lambda env: add(env[u], env[v])),
                (f"both {u} {v}", both),
                (f"(let by = {k} in Device.iter {shortest} (fun i -> {v}.(i) <- {v}.(i) + by * {u}.(i)))", scaled),
                (f"(let n = {shortest} in Device.iter n {mirror})", mirrored),
            ]
            * 2
            + [
                (f"natural {v} {k}", natural),
                (f"first_blocks {v} {k}", first_blocks),
                (f"doubled {v} {k}", doubled),
                (f"(let w = Vector.sub {v} {k} 2 in Device.iter 2 (fun i -> w.(i) <- w.(i) + 5))", part),
            ]
        )


def random_pipeline(seed):
    """The text of the pipeline `pSEED`, and a function that does the same to a list of its arguments."""
    body, run = Maker(seed).block(VECTORS, [], 0)
    text = f"let%pipeline p{seed} {SIGNATURE} =\n  {body}\n"
    return text, lambda arguments: run(dict(zip(VECTORS + NUMBERS, arguments, strict=True)))


def random_arguments(seed, trial):
    rng = np.random.default_rng([seed, trial])
    lengths = rng.choice([0, 3, 256, 300, 600], 3) if trial else [300] * 3
    numbers = rng.integers(-1 if trial % 3 == 2 else 0, 4, 2)
    return [*(rng.integers(-999, 999, length).astype(np.int32) for length in lengths), *map(int, numbers)]
