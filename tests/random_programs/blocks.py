"""Random kernels that are dense in what the CPU target rearranges: barriers, warps, guards, strides and loops.

The judge is the interpreter, which runs each thread by itself and shows that a kernel has no race. A thread writes
`cells` and `board` only between two barriers, and `lanes` only between two warp barriers, so any code may read them.
"""

import random
from dataclasses import dataclass, replace
from itertools import count
from math import prod

import numpy as np

import sarekc
from tests.random_programs import running
from tests.random_programs.trees import node

THREAD, WARP, BLOCK = range(3)
"""Which threads are known to run some code together, or to have the same value."""

PRELUDE = """type pair = { p : int32; q : int32 }
let mix a b = (a * 31) lxor (b asr 3)
let rec settle x steps = if x land 7 = 0 || steps = 9 then x + steps else settle ((x * 3) + 1) (steps + 1)
let turn s k = if k land 3 = 0 then s else { p = s.q + k; q = s.p }
let triangle n x = let sum = mut 0 in for k = 0 to n do sum := mix sum (k + x) done; sum
"""
_START = """let size = block_dim_x * block_dim_y * block_dim_z in
let t = thread_idx_x + (block_dim_x * (thread_idx_y + (block_dim_y * thread_idx_z))) in
let first = size * (block_idx_x + (grid_dim_x * block_idx_y)) in
let x = global_idx_x and y = global_idx_y and g = first + t in
let a = mut t and b = mut 1 and r = mut { p = x; q = 2 } and own = Array.make 4 y and w = mut 3 and u = mut m in
"""
_SHARED = "let%shared (cells : int32) = 128 in\ncells.(t) <- g; board.(g) <- t; barrier ();\n"
_LANES = "let%shared (lanes : int32) = 128 in\nlanes.(t) <- x; warp_barrier ();\n"
_END = "out.(g) <- mix (mix (mix a b) (r.p - r.q)) (own.(t land 3) + w + u)"
_WHOLE_WARPS = ((64, 1, 1), (128, 1, 1), (16, 4, 1), (8, 4, 2), (32, 4, 1), (1, 64, 1))
_ANY_BLOCKS = (*_WHOLE_WARPS, (1, 1, 1), (7, 1, 1), (5, 3, 1), (100, 1, 1), (1, 1, 9))
_GRID = (3, 2, 1)
_DATA = 512


@dataclass(frozen=True)
class Program:
    tree: object
    block: tuple
    is_fixed: bool

    def with_tree(self, tree):
        return replace(self, tree=tree)


class Maker:
    """`names` has the names of each level of uniformity. `sharing` is 0 for none, 1 for barriers, 2 for warps too."""

    def __init__(self, seed, sharing):
        self.random, self._numbers = random.Random(seed), count()
        self.has_barriers, self.has_warps = sharing >= 1, sharing == 2
        self.pick = self.random.choice

    def value(self, names, level, depth=2):
        """A value that is the same for the threads of `level`."""

        def part():
            return self.value(names, level, depth - 1)

        if depth <= 0 or self.random.random() < 0.25:
            source = self.pick([level, level, *range(level, BLOCK + 1)])
            return node("int32", self.pick(names[source]), None)
        forms = ["($ + $)", "($ - $)", "(mix $ $)", "(min $ $)", "(max $ $)", "($ land 7)", "data.($ land 511)"]
        forms += ["(settle $ 0)", "(triangle ($ land 31) $)", "(if ? then $ else $)"]
        forms += ["cells.(($ land 127) mod size)", "board.(first + (($ land 127) mod size))"] * self.has_barriers
        if level == THREAD:
            forms += ["own.($ land 3)", "out.(g)", "data.(clamp (x - 2) 0 n)", "data.(min (x + 1) n)"]
            forms += ["data.(max (y - 1) 0)", "(if x - 1 >= 0 && x + 2 < n then data.(x - 1) + data.(x + 2) else $)"]
            forms += ["lanes.(t lxor (warp_size - 1))"] * self.has_warps
        return self._filled(
            "int32", self.pick(forms), {"$": part, "?": lambda: self.condition(names, level, depth - 1)}
        )

    def condition(self, names, level, depth=1):
        def position():
            positions = ["x", "x", "y", "thread_idx_x", "thread_idx_y", "t"] + ["lane_id"] * self.has_warps
            return node(None, self.pick(positions) + self.pick(("", "", " + 1", " - 3", " + m", " + big")), None)

        order = self.pick(("<", "<", "<=", ">", ">=", "=", "<>"))
        forms = [f"($ {order} $)", "($ land 1 = 0)"] + [f"(@ {order} #)", f"(@ {order} #)", f"(# {order} @)"] * (
            not level
        )
        forms += ["(? && ?)", "(? && ?)", "(? || ?)"] * (depth > 0)
        holes = {
            "$": lambda: self.value(names, level, depth),
            "#": lambda: self.value(names, BLOCK, self.pick((0, 0, 1))),
            "@": position,
            "?": lambda: self.condition(names, level, depth - 1),
        }
        return self._filled("bool", self.pick(forms), holes)

    def statements(self, names, level, depth):
        """Code that the threads of `level` run together."""
        parts = [self._statement(names, level, depth) for _ in range(self.pick((1, 2, 2, 3)))]
        return node("unit", f"({'; '.join('$' * len(parts))})", None, *parts)

    def _statement(self, names, level, depth):
        k = f"k{next(self._numbers)}"
        inner = self.pick([level, level, *range(level + 1)])
        inner = THREAD if inner == WARP and not self.has_warps else inner
        forms = self._simple(level)
        if depth > 0 and self.random.random() < 0.65:
            forms, inner = self._compound(k, level, inner)
        wider = [[*each, k, k] if number == inner else each for number, each in enumerate(names)]
        holes = {
            "$": lambda: self.value(names, THREAD),
            "%": lambda: self.value(names, WARP, 1),
            "#": lambda: self.value(names, BLOCK, 1),
            "^": lambda: self.value(names, inner, 1),
            "?": lambda: self.condition(names, inner),
            "!": lambda: self.condition(names, THREAD),
            "`": lambda: self.statements(names, min(level, inner), depth - 1),
            "~": lambda: self.statements(wider, min(level, inner), depth - 1),
            "@": lambda: self.value(wider, THREAD),
        }
        return self._filled("unit", f"({self.pick(forms)})\n", holes)

    def _simple(self, level):
        forms = ["a := mix a $", "a := mix a $", "b := b + $", "r := { p = r.q; q = $ }", "own.($ land 3) <- $"]
        forms += ["out.(g) <- $", "ignore (Atomic.add sums ($ land 3) $)"]
        forms += ["if ! && a land 3 = 0 then (out.(g) <- a; return_unit ())"] * (not self.has_barriers)
        forms += ["u := mix u #", "u := u + 1"] * (level == BLOCK)
        if level == BLOCK and self.has_barriers:
            forms += ["barrier ()"]
            for place in ("cells.(t)", "board.(g)"):
                forms += [f"let v = $ in barrier (); {place} <- v; barrier ()"]
                forms += [f"let v = $ in barrier (); if thread_idx_x < u then {place} <- v; barrier ()"]
        if level >= WARP and self.has_warps:
            forms += [f"a := warp_shuffle{kind} $ ($ land 7)" for kind in ("", "_up", "_down", "_xor")]
            forms += ["r := warp_shuffle_xor r 1", "w := mix w %", "w := Warp.reduce ( + ) $", "w := warp_shuffle $ %"]
            forms += ["if warp_vote_any ! then w := w + 5", "if warp_vote_all ! then b := b * 3"]
            forms += ["b := b + Int32.of_uint64 (warp_ballot !)"]
            forms += ["let v = $ in warp_barrier (); lanes.(t) <- v; warp_barrier ()"]
        return forms + ["u := Block.reduce ( + ) $"] * (level == BLOCK and self.has_warps)

    def _compound(self, k, level, inner):
        """The forms, and the level of the name `k`, which a `~` may use."""
        if self.random.random() < 0.25:
            start, step = self.pick(("x", "x + 2", "thread_idx_x", "x - m")), self.pick(("global_size_x", "(m + 40)"))
            return [
                f"let {k} = mut ({start}) in while {k} < n do a := mix a @; {k} := {k} + {step} done; b := b + {k}",
                f"let {k} = mut ({start}) in while {k} < n do ~; {k} := {k} + {step} done",
                f"let {k} = mut $ in while {k} land 15 <> 0 do a := mix a ({k} + x); {k} := {k} + 1 done",
                f"let {k} = mut $ in while {k} land 7 <> 0 do r := turn (turn r {k}) r.p; {k} := {k} + 1 done",
                f"for {k} = 0 to 17 + (# land 7) do a := mix a @ done",
                f"Grid.iter n (fun {k} -> b := b + @)",
            ], THREAD
        return [
            "if ? then `",
            "if ? then `",
            "if ? then ` else `",
            f"let {k} = ^ in ~",
            f"let {k} = ^ in ~",
            f"for {k} = 0 to (^ land 3) - 1 do ~ done",
            f"for {k} = 2 downto (^ land 3) do ~ done",
            f"let {k} = mut (^ land 7) in while {k} > 0 do ~; {k} := {k} / 2 done",
            f"let rec go {k} = ~; if {k} < 2 && ? then go ({k} + 1) in go (^ land 1)",
        ], inner

    def _filled(self, type_, form, holes):
        children = [holes[letter]() for letter in form if letter in holes]
        return node(type_, "".join("$" if letter in holes else letter for letter in form), None, *children)


def numbered_program(seed, number):
    make = Maker(f"blocks/{seed}/{number}", sharing=number % 3)
    names = [
        ["a", "b", "t", "x", "y", "r.p", "r.q", "thread_idx_x"],
        ["w", "warp_id"] if make.has_warps else ["m"],
        ["u", "n", "m", "big", "block_idx_x", "0", "1", "5", "40", "(Vector.length data - 500)"],
    ]
    start = _START + _SHARED * make.has_barriers + _LANES * make.has_warps
    body = [make.statements(names, BLOCK, depth) for depth in (3, 1)]
    block = make.pick(_WHOLE_WARPS if make.has_warps else _ANY_BLOCKS)
    return Program(node(None, f"{start}$;\n$;\n{_END}", None, *body), block, make.random.random() < 0.7)


def file_text(programs, number=0):
    vectors = " ".join(f"({name} : int32 vector)" for name in ("data", "out", "board", "sums"))
    kernels = (
        f"let%kernel k{at} {vectors} (n : int32) (m : int32) (big : int32) =\n{each.tree}\n"
        + f"[@@block {', '.join(map(str, each.block))}]\n" * each.is_fixed
        + f"[@@bounds {'edge' if number // running.BATCH % 4 == 3 else 'none'}]\n"
        for at, each in enumerate(programs)
    )
    return "\n".join([PRELUDE, *kernels])


def _results(routine, program, scalars):
    threads = prod(program.block) * prod(_GRID)
    data = np.random.default_rng(scalars[0]).integers(-99, 99, _DATA, np.int32)
    vectors = {"out": np.arange(threads, dtype=np.int32), "board": np.zeros(threads, np.int32)}
    vectors["sums"] = np.zeros(4, np.int32)
    routine(data, *vectors.values(), *scalars, grid=_GRID, block=program.block)
    return vectors


def first_failure(programs, executors, number=0):
    executor, text = None, file_text(programs, number)
    width = (32, 4, 64, 1, 16)[number // running.BATCH % 5]
    try:
        judge = sarekc.load_source(text, warp_size=width)
        trials = [
            (at, scalars, _results(judge[f"k{at}"], program, scalars))
            for at, program in enumerate(programs)
            for scalars in ((37, 2, 2**31 - 20), (250, 11, -(2**31)))
        ]
        for executor in executors:
            loaded = executor.load(text, warp_size=width)
            for at, scalars, expected in trials:
                for name, got in _results(loaded[f"k{at}"], programs[at], scalars).items():
                    if (wrong := np.flatnonzero(got != expected[name])).size:
                        launch = f"k{at} with n, m, big = {scalars}, a block of {programs[at].block}, {width} lanes"
                        found = f"{name}.({wrong[0]}) is {got[wrong[0]]}, and should be {expected[name][wrong[0]]}"
                        return running.Failure(executor, "wrong value", f"{launch}: {found}")
    except Exception as problem:
        return running.raised(executor, problem)
    return None


KIND = running.Kind(
    "blocks", numbered_program, first_failure, file_text, lambda program: [], lambda number: False, target="cpu"
)
