"""A random kernel with tiles, its launches, and what the model says that each leaves in memory."""

import math
import random
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product

import numpy as np

from tests.random_programs.running import has_float64
from tests.random_programs.tiles import products
from tests.random_programs.tiles.elements import (
    BFLOAT16,
    BOOL,
    ELEMENTS,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    OPTION,
    PAIR,
    SUMS,
    TRIO,
    TooLargeError,
)
from tests.random_programs.tiles.maker import Scope
from tests.random_programs.tiles.memory import SPREAD, place
from tests.random_programs.tiles.statements import CELLS, COUNTS, LANES, Statements
from tests.random_programs.trees import bound

_PRELUDE = """type trio = { p : int32; q : float32; r : int32 }
let small (x : int32) = ((x + 7) land 15) - 7
let is_inside m i j = 0 <= i && i < Matrix.rows m && 0 <= j && j < Matrix.cols m
"""
_BLOCKS = ((1,), (7,), (32,), (33,), (48,), (64,), (100,), (128,), (128,), (256,), (16, 4), (32, 4), (5, 3, 2))
# For each style of arrays, the choices of `off`, which moves corners.
_STYLES = {"whole": (0,), "aligned": (0, 16, -16), "misaligned": (-3, 1, 5), "tiny": (0, -1, 2)}
# In turn, so that any ten programs have them all.
FAMILIES = ("free", "matmul", "threads", "free", "attention", "free", "matmul", "threads", "free", "large")


@dataclass(frozen=True)
class Launch:
    """`placed` and `expected` have an array for each parameter."""

    scalars: dict
    placed: dict
    expected: dict


@dataclass(frozen=True)
class Program:
    tree: object
    candidates: tuple
    attributes: str
    most_rounds: int
    seed: str
    is_light: bool
    """Whether the interpreter is quick on its thread code."""

    def with_tree(self, tree):
        changed = replace(self, tree=tree)
        if not changed.launches:
            raise TooLargeError
        return changed

    @cached_property
    def parameters(self):
        words = set(re.findall(r"\w+", str(self.tree)))
        return [each for each in self.candidates if each.name in words]

    @property
    def text(self):
        body = str(self.tree)
        definitions = "".join(each.definitions for each in ELEMENTS if re.search(rf"(make|read)_{each.name}\b", body))
        parameters = " ".join([*map(str, self.parameters), *(f"({name} : int32)" for name in ("gx", "gy", "n", "off"))])
        return f"{_PRELUDE}{definitions}\nlet%kernel k {parameters} =\n{body}\n[@@grid gx, gy]{self.attributes}\n"

    @cached_property
    def launches(self):
        found = []
        for style in _STYLES:
            try:
                found.append(self._launch(style))
            except TooLargeError:
                continue
        return found

    def _launch(self, style):
        def generator(name):
            """One for each parameter, so that its array stays the same while the program shrinks."""
            return np.random.default_rng(list(f"{self.seed}/{style}/{name}".encode()))

        rng = generator("")
        gx, gy = (int(rng.integers(2 if style == "aligned" else 1, SPREAD + 1)) for _ in range(2))
        rounds = {"whole": self.most_rounds, "tiny": rng.integers(2)}.get(style, rng.integers(1, self.most_rounds + 1))
        scalars = {"gx": gx, "gy": gy, "n": int(rounds), "off": int(rng.choice(_STYLES[style]))}
        placed = {each.name: place(generator(each.name), each, style) for each in self.parameters}
        expected = {name: each.around.copy() for name, each in placed.items()}
        env = bound({}, **scalars, **{name: placed[name].within(array) for name, array in expected.items()})
        for x, y in product(range(gx), range(gy)):
            self.tree(bound(env, block_idx_x=x, block_idx_y=y))
        return Launch(scalars, placed, expected)


def _sides(pick, family, threads):
    """For a matmul: rows, columns and depth. For attention: queries, keys and depth."""
    if family == "large":
        return [pick((32, 64, 128)), pick((16, 64, 128)), 1]
    if family in ("free", "threads"):
        fitting = [side for side in (1, 2, 4, 8, 8, 16, 16, 32, 32, 64) if side * side <= 64 * (threads or 64)]
        return [pick(fitting), pick(fitting), pick((1, pick(fitting)))]
    if pick((True, False)):
        return [pick((64, 64, 128)), pick((64, 64, 128, 256 if family == "matmul" else 32)), pick((64, 64, 32, 128))]
    return [pick((2, 8, 16, 16, 32, 32, 64, 128)) for _ in range(3)]


def _attempt(seed, family, allows_float64):
    pick = random.Random(f"{seed}/shape").choice
    block = pick(_BLOCKS) if family == "threads" else pick((None,) * 9 + ((128,),))
    threads = block and math.prod(block)
    usable = [each for each in ELEMENTS if allows_float64 or each is not FLOAT64]
    wide = [FLOAT64] * 4 * allows_float64
    factor = pick([FLOAT16] * 4 + [BFLOAT16] * 2 + [FLOAT32] + [INT8, FLOAT32, *wide] * (family != "attention"))
    palette = [factor, SUMS[factor], SUMS[factor], pick((INT32, FLOAT32) if family == "large" else usable)]
    if family in ("free", "threads") and pick((True, False)):
        palette = [pick((TRIO, PAIR, PAIR, OPTION, BOOL, INT64, INT16))] * 2 + [pick((INT32, FLOAT32, TRIO))]
    sides = _sides(pick, family, threads)
    make = Statements(seed, sides, palette, threads)
    if family in ("matmul", "attention"):
        body, most_rounds = getattr(products, family)(make, *sides), products.MOST_ROUNDS
    else:
        body, most_rounds = (
            make.block(Scope(), 1 + (family != "large"), pick((2, 3) if family == "large" else (3, 4, 5, 6))),
            3,
        )
    attributes = f" [@@block {', '.join(map(str, block))}]" if block else ""
    attributes += pick(("",) * 7 + (" [@@bounds all]", " [@@fp strict]", " [@@fp fast]"))
    is_light = math.prod(sides) * (4 if family == "attention" else 1) <= 2**16
    parameters = (*make.parameters, COUNTS, CELLS, LANES)
    return Program(make.kernel(body), parameters, attributes, most_rounds, seed, is_light)


def numbered_program(seed, number):
    family = FAMILIES[number % len(FAMILIES)]
    attempts = (_attempt(f"tiles/{seed}/{number}/{attempt}", family, has_float64(number)) for attempt in count())
    return next(each for each in attempts if len(str(each.tree)) < 7000 and len(each.launches) >= 3)
