"""Random pipelines give the same bits fused and unfused, and through their fast entries.

SAREKC_RANDOM_PIPELINES sets how many each device runs, and SAREKC_RANDOM_SEED where the seeds start.
"""

import os
import random
from pathlib import Path

import numpy as np

import sarekc
from tests.support.capabilities import has
from tests.support.fast_entries import device_for_fast_entries, widening_eagerly

STAGES = Path(__file__).with_name("stages.sarek").read_text()
COUNT = int(os.environ.get("SAREKC_RANDOM_PIPELINES", "6"))
FIRST_SEED = int(os.environ.get("SAREKC_RANDOM_SEED", "0"))
BATCH = 30

# A letter for each parameter: i and f are int32 and float32 vectors, in capitals if written; the rest are values.
ELEMENT_WISE = {
    "copy": "iI", "add": "iiI", "bump": "Ik", "two_stores": "iII", "odd_only": "iII", "looped": "iII", "sizes": "iI",
    "bounded": "iI", "gather": "iiI", "to_float": "iF", "scale": "fFg", "accumulate": "fF", "first_blocks": "iIb",
    "stepped": "iI", "last_thread": "iI", "wide_id": "iI", "helper_id": "iI",
    "covered_copy": "iI", "covered_prefix": "iIn",
}  # fmt: skip
OTHERS = {
    "neighbour": "iI", "histogram": "iI", "reverse": "iI", "rotate": "iI", "swap_pairs": "iI",
    "strided": "Ib", "narrow": "I", "wide_with_barrier": "iI", "covered_counts": "In", "covered_with_barrier": "In",
}  # fmt: skip
VALUES = {"k": ["k", "3", "k * 2 + 1"], "g": ["1.5", "0.3", "gain", "gain *. 0.7"], "b": ["k", "k", "k + 1", "2", "0"]}
VALUES["n"] = ["k * 200 - 100", "257", "0", "-300", "Vector.length a", "ceil_div (Vector.length b) 2"]
PARAMETERS = {"i": ["a", "b", "c", "d", "e"], "f": ["p", "q"]}
LENGTHS = [0, 1, 5, 255, 256, 257, 300, 300, 600, 777]


def random_pipeline(seed):
    rng = random.Random(seed)
    vectors = {kind: list(names) for kind, names in PARAMETERS.items()}
    lines = []
    for number in range(rng.randint(0, 4)):
        kind, other = rng.choice("iif"), rng.choice(vectors["i"])
        length = rng.choice([f"Vector.length {other}"] * 3 + [f"Vector.length {other} / 2", "k * 200", "300"])
        lines.append(f"let t{number} = Vector.create {'Int32' if kind == 'i' else 'Float32'} ({length}) in")
        vectors[kind].append(f"t{number}")
    launches, latest = [], None
    for _ in range(rng.randint(2, 8)):
        name, letters = rng.choice(list((ELEMENT_WISE if rng.random() < 0.65 else OTHERS).items()))
        arguments, written = [], []
        for letter in letters:
            if letter in VALUES:
                arguments.append(f"({rng.choice(VALUES[letter])})")
                continue
            free = [v for v in vectors[letter.lower()] if v not in (arguments if letter.isupper() else written)]
            arguments.append(latest if latest in free and rng.random() < 0.4 else rng.choice(free))
            written += arguments[-1:] * letter.isupper()
        latest = written[-1]
        launches.append(" ".join([name, *arguments]))
    return pipeline_text(seed, "\n  ".join([*lines, ";\n  ".join(launches)]))


def pipeline_text(seed, body):
    signature = [f"({name} : int32 vector)" for name in PARAMETERS["i"]]
    signature += [f"({name} : float32 vector)" for name in PARAMETERS["f"]]
    return f"let%pipeline p{seed} {' '.join(signature)} (k : int32) (gain : float32) =\n  {body}\n"


def random_arguments(seed, trial):
    rng = np.random.default_rng([seed, trial])
    common = rng.choice(LENGTHS[1:])

    def length():
        return common if trial == 0 else rng.choice(LENGTHS)

    integers = [rng.integers(-(2**31), 2**31, length()).astype(np.int32) for _ in PARAMETERS["i"]]
    floats = [rng.uniform(1, 100, length()).astype(np.float32) for _ in PARAMETERS["f"]]
    return [*integers, *floats, int(rng.integers(0, 4)), 1.3]


def results(program, seed, trial):
    arguments = random_arguments(seed, trial)
    program[f"p{seed}"](*arguments)
    return [argument.tobytes() for argument in arguments[:-2]]


def check(executor, pipelines, trials):
    text = "\n".join([STAGES, *pipelines.values()])
    fused, unfused = (executor.load(text, fp="strict", fuse=fuse) for fuse in (True, False))
    assert len(list(fused)) > len(list(unfused)), "nothing was fused"
    with widening_eagerly():
        fast = sarekc.load_source(text, device=device_for_fast_entries(executor), fp="strict")
    taken = [entry for seed in pipelines for entry in fast[f"p{seed}"].entries(*random_arguments(seed, 0))]
    is_widened = any(entry.startswith("p") and entry.endswith("_widened") for entry in taken)
    assert is_widened == has(executor.target, "fast entries")
    for seed, pipeline in pipelines.items():
        for trial in range(trials):
            expected = results(unfused, seed, trial)
            assert results(fused, seed, trial) == expected, f"trial {trial} of\n{pipeline}"
            assert results(fast, seed, trial) == expected, f"trial {trial}, with fast entries, of\n{pipeline}"


def test_random_pipelines_keep_every_bit(executor):
    # The interpreter compiles nothing, so it can afford more.
    seeds = range(FIRST_SEED, FIRST_SEED + (max(COUNT, 90) if executor.name == "interp" else COUNT))
    for start in range(0, len(seeds), BATCH):
        check(executor, {seed: random_pipeline(seed) for seed in seeds[start : start + BATCH]}, trials=3)


def test_pipelines_that_chance_seldom_makes_keep_every_bit(executor):
    bodies = [
        "copy a b; last_thread b c",
        "looped a b c; stepped d c; odd_only c e b",
        "reverse a b; copy a c; rotate a d; swap_pairs a e; scale p q gain",
        "covered_prefix a b (k * 200 - 100); copy b c; covered_prefix c d 257; sizes c d; covered_copy d e",
        "covered_counts a (k * 200 - 300); covered_with_barrier b (k * 200 - 300); covered_prefix c d (-1); bump e 1",
    ]
    check(executor, {seed: pipeline_text(seed, body) for seed, body in enumerate(bodies)}, trials=12)
