"""Mutates the project's own programs, and holds the compiler to its promise on each result: code that the real
compilers accept, or a diagnostic. `python -m tests.fuzz.mutations SECONDS [SEED]` runs it for long."""

import random
import re
import sys
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path

from sarekc import driver
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir.target import RELEASED_TARGETS, BoundsMode, FloatMode, target_names
from sarekc.runtime.compilers import validate
from sarekc.stack import on_deep_stack
from sarekc.syntax.decode import decode_source

ROOT = Path(__file__).parents[2]
SEEDS = [path for folder in ("examples", "tests/programs") for path in sorted((ROOT / folder).glob("*.sarek"))]
TOKEN = re.compile(r"\(\*.*?\*\)|\s+|\d[\w.]*|[\w']+|[-+*/<>=|&@:.!%]+|.", re.DOTALL)
# A word is often swapped for another of its family, which keeps many mutants well typed, so they reach every stage.
FAMILIES = [
    family.split()
    for family in (
        "+ - * / mod land lor lxor lsl lsr asr",
        "+. -. *. /. **",
        "< <= > >= = <>",
        "&& ||",
        "to downto",
        "min max",
        "int32 uint32 int64 uint64 uint8 int16 bool",
        "float32 float64 float16 bfloat16",
        "sqrt rsqrt exp log tanh abs round floor erf cbrt",
        "thread_idx_x thread_idx_y block_idx_x block_dim_x grid_dim_x global_idx_x lane_id warp_id warp_size",
        "barrier warp_barrier memory_fence_device async_commit",
        "add sub min max exchange logxor",
        "reduce scan",
        "blit blit_aligned blit_async",
        "mut ref",
    )
]
INTEGERS = [*map(str, (0, 1, 2, 3, 4, 7, 16, 31, 32, 33, 64, 1000, 65536, 2**31 - 1, 2**32))]
INTEGERS += ["(-1)", "(-2147483648)", "0xFFFFFFFF"]
FLOATS = ["0.0", "(-0.0)", "1.0", "1e-45", "3e38", "1e39", "nan", "infinity", "0.1G"]
ODDITIES = ["(", ")", "(*", '"', ";", " in ", " let ", " fun x -> ", "[@@", "'", "\0", "\u2212", "\t", "()", " _ ", "|"]


def mutate(text, rng):
    tokens = TOKEN.findall(text)
    words = [at for at, token in enumerate(tokens) if not token.isspace() and not token.startswith("(*")]
    for _ in range(rng.choice((1, 1, 1, 2, 3, 6))):
        place = rng.randrange(len(words))
        at, near = words[place], words[min(max(place + rng.randint(-25, 25), 0), len(words) - 1)]
        token, roll = tokens[at], rng.random()
        family = next((family for family in FAMILIES if token in family), None)
        if roll < 0.05:
            tokens[at] = rng.choice(("", token + " " + token, token + rng.choice(ODDITIES)))
        elif roll < 0.08:
            tokens[at], tokens[near] = tokens[near], token
        elif roll < 0.1:
            tokens[at] = "".join(tokens[near : near + rng.randrange(20)])
        elif family:
            tokens[at] = rng.choice(family)
        elif token[:1].isdigit():
            tokens[at] = rng.choice(FLOATS if "." in token else INTEGERS)
        elif token.isidentifier() and tokens[near].isidentifier():
            tokens[at] = tokens[near]
    lines = "".join(tokens).split("\n")
    if rng.random() < 0.15:
        lines[rng.randrange(len(lines))] = rng.choice(("", rng.choice(lines)))
    return "\n".join(lines)


def mutant(seed):
    rng = random.Random(seed)
    path = rng.choice(SEEDS)
    original = text = path.read_text(encoding="utf-8")
    while text == original:
        text = mutate(original, rng)
    options = {"fp": rng.choice(list(FloatMode)), "bounds": rng.choice(list(BoundsMode)), "debug": rng.random() < 0.2}
    # The later targets take turns, because their compilers are slow to start.
    later = target_names()[len(RELEASED_TARGETS) :]
    return path, text, driver.Options(**options, targets=later[seed % len(later) :][:1] if later else ())


@on_deep_stack
def try_mutant(seed):
    """Says "built" or "refused". Any exception is a bug."""
    path, text, options = mutant(seed)
    try:
        analysed = driver.analyse(decode_source(str(path), text.encode()), options)
    except CompileError as refusal:
        assert re.match(r".+:\d+:\d+: (error|warning)\[[a-z0-9-]+\]: ", str(refusal))
        return "refused"
    for output in driver.generate_all(analysed).values():
        for file in () if isinstance(output, CompileError) else output:
            validate(file)
    return "built"


def main(seconds, first_seed=0):
    tally, start = Counter(), time.monotonic()
    for seed in count(first_seed):
        began = time.monotonic()
        if began - start > seconds:
            break
        try:
            tally[try_mutant(seed)] += 1
        except Exception:
            tally["failed"] += 1
            print(f"Seed {seed}, from {mutant(seed)[0].name}:\n{traceback.format_exc(-3)[-1500:]}", flush=True)
        if time.monotonic() - began > 20:
            print(f"Seed {seed} took {time.monotonic() - began:.0f} s", flush=True)
    print(", ".join(f"{number:,} {result}" for result, number in sorted(tally.items())))
    return bool(tally["failed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
