"""Loops that lanes leave in different rounds. Lavapipe 22.3 would lose a value that is carried out of one."""

from itertools import product
from string import Template

import numpy as np
import pytest

DATA = [0, 7, 0, 9, 0, 0, 0, 4]
FIRST_POSITIVE = [7, 7, 9, 9, 4, 4, 4, 4]
CASES = {
    "let rec first i = let y = a.(i) in if y > 0 then y else first (i + 1) in first t": FIRST_POSITIVE,
    "let x = mut 0 and i = mut t in while x := a.(i); x <= 0 do i := i + 1 done; x": FIRST_POSITIVE,
    "let i = mut t in while a.(i) <= 0 do i := i + 1 done; a.(i)": FIRST_POSITIVE,
    "let rec first i = let y = 2 * a.(i) in if y > 0 then y + 1 else first (i + 1) in first t / 2": FIRST_POSITIVE,
    "let x = mut 0 and i = mut t in while i < 8 do x := a.(i); i := i + 3 done; x": [0, 4, 0, 0, 4, 0, 0, 4],
    "let rec first i = if i >= 8 then 0 else let y = a.(i) in if y > 0 then y else first (i + 1) in first t": (
        FIRST_POSITIVE
    ),
    "let x = mut 0 in for i = max_int - (t land 1) to max_int do x := x + a.(7) + (i land 0) done; x": [4, 8] * 4,
}


@pytest.mark.parametrize("body", CASES)
def test_each_lane_keeps_the_value_that_it_left_with(executor, body):
    text = f"let%kernel k (a : int32 vector) (o : int32 vector) = let t = thread_idx_x in o.(t) <- ({body})"
    o = np.zeros(len(DATA), np.int32)
    executor.load(text).k(np.array(DATA, np.int32), o, grid=1, block=len(DATA))
    assert o.tolist() == CASES[body]


# Each runs `$inside` at every `$i` from `$start` up to the next that is 3 modulo 4, and gives the element at that one.
SEARCHES = {
    "recursive": """let rec next $i =
        let y = a.($i land 31) in if $i land 3 = 3 then y else ($inside; next ($i + 1)) in
      next $start""",
    "while": """let $i = mut $start and y = mut 0 in
      while y := a.($i land 31); $i land 3 <> 3 do $inside; $i := $i + 1 done; y""",
}


@pytest.mark.parametrize(("outer", "inner"), list(product(SEARCHES, repeat=2)))
def test_each_lane_keeps_the_value_that_it_left_an_inner_loop_with(executor, outer, inner):
    found = Template(SEARCHES[inner]).substitute(i="j", start="(t * 3)", inside="()")
    last = Template(SEARCHES[outer]).substitute(i="i", start="t", inside=f"total := total * 3 + ({found})")
    text = f"""let%kernel k (a : int32 vector) (o : int32 vector) =
      let t = thread_idx_x and total = mut 0 in
      let last = ({last}) in
      o.(t) <- total * 100 + last"""
    a, o = np.arange(10, 42, dtype=np.int32), np.zeros(16, np.int32)
    executor.load(text).k(a, o, grid=1, block=16)
    weights = [9 + 3 + 1, 3 + 1, 1, 0]
    assert o.tolist() == [weights[t % 4] * a[(t * 3 | 3) % 32] * 100 + a[t | 3] for t in range(16)]


def test_the_workaround_keeps_the_meaning_of_a_loop_in_native_code(executor):
    text = """let%kernel k (o : int32 vector) =
      let t = thread_idx_x and x = mut 0 in
      [%native { vulkan = "while (${x} += 1, ${x} < ${t}) {}"; default = (x := max t 1) }];
      [%native { vulkan = "while (${x} > 9) if (${t} > 0) { ${x} = 0; }"; default = () }];
      while x < 3 do x := x + 2 done;
      o.(t) <- x"""
    o = np.zeros(6, np.int32)
    executor.load(text).k(o, grid=1, block=6)
    assert o.tolist() == [3, 3, 4, 3, 4, 5]


NATIVE_LOOPS = [
    "while ((${x} = ${a}[${i}]) <= 0) ${i}++;",
    "while ((${x} = ${a}[${i}]) <= 0) ++${i};",
    "while ((${x} = ${a}[${i}++]) <= 0);",
    r"while /* c */ ((${x} = ${a}[${i}]) <= 0) // skip\n{ ${i}++; }",
    "do {} while (false); while ((${x} = ${a}[${i}]) <= 0) /* skip */ ++${i};",
    r"#define EMPTY(v) ((v) <= 0)\nwhile (EMPTY(${x} = ${a}[${i}])) ${i}++;",
    r"#define STEP(v) do { v++; } while (false)\nwhile ((${x} = ${a}[${i}]) <= 0) STEP(${i});",
    "${x} = 0; while(true /* ) */) { ${x} = ${a}[${i}]; if (${x} > 0) break; ${i}++; }",
    "for (;;) { ${x} = ${a}[${i}++]; if (${x} > 0) break; }",
    # The workaround must leave the rest as they are.
    "while (bool go = ${a}[${i}] <= 0) ${i}++; ${x} = ${a}[${i}];",
    "while (bool /* a flag */ go = ${a}[${i}] <= 0) ${i}++; ${x} = ${a}[${i}];",
    "${i}--; do { ${i}++; } while (${a}[${i}] <= 0) /* the end */; ${x} = ${a}[${i}];",
    r"while (${a}[${i}] <= 0\n#ifdef SHORT\n&& ${i} < 4)\n#else\n&& ${i} < 8)\n#endif\n${i}++; ${x} = ${a}[${i}];",
    r"#define LOOP while\n(${x}) = 0; LOOP (${a}[${i}] <= 0) ${i}++; ${x} = ${a}[${i}];",
    r"#define END ;\n${i}--; do { ${i}++; } while (${a}[${i}] <= 0) END ${x} = ${a}[${i}];",
    r"#define GO bool go = ${a}[${i}] <= 0\nwhile (GO) ${i}++; ${x} = ${a}[${i}];",
    r"#define SAME(code) code\nSAME(while (${a}[${i}] <= 0) ${i}++;;) ${x} = ${a}[${i}];",
]


@pytest.mark.parametrize("loop", NATIVE_LOOPS)
def test_each_lane_keeps_the_value_that_it_left_a_native_loop_with(executor, loop):
    text = f"""let%kernel k (a : int32 vector) (o : int32 vector) =
      let t = thread_idx_x in
      let i = mut t and x = mut 0 in
      [%native {{ vulkan = "{loop}"; default = (while a.(i) <= 0 do i := i + 1 done; x := a.(i)) }}];
      o.(t) <- x"""
    o = np.zeros(len(DATA), np.int32)
    executor.load(text).k(np.array(DATA, np.int32), o, grid=1, block=len(DATA))
    assert o.tolist() == FIRST_POSITIVE


def test_a_short_loop_runs_its_last_round(executor):
    """Intel's OpenCL would unroll the outer loop to two rounds, although an even thread needs three."""
    text = """let%kernel k (o : int32 vector) =
      let t = thread_idx_x and total = mut 0 and i = mut 0 and y = mut 0 in
      while (let j = mut 0 in y := 0; while y := t; j land 3 <> 3 do j := j + 1 done); (i land 3) + (y land 1) < 3 do
        let j = mut (y land 63) in
        while j land 3 <> 3 do total := total * 3 + 5; j := j + 1 done;
        i := i + 1
      done;
      o.(t) <- total [@@block 32]"""
    o = np.zeros(32, np.int32)
    executor.load(text).k(o, grid=1)
    steps = [3 * 3, 2 * 2, 3 * 1, 0]
    assert o.tolist() == [5 * (3 ** steps[t % 4] - 1) // 2 for t in range(32)]
