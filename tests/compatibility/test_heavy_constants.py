"""Release 0.1.0 counted only expressions, and built each of these in seconds. They must fit the budget of steps."""

import numpy as np
import pytest

import sarekc


def each(count, text, separator):
    return separator.join(text.format(n=n) for n in range(count))


def settings(width):
    return f"type s = {{ {each(width, 'c{n} : int32', '; ')} }}\nlet p = {{ {each(width, 'c{n} = {n}', '; ')} }}\n"


def table(length, element):
    kernel = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- t.(global_idx_x)"
    return f"let t = Array.init {length} (fun i -> {element})\n{kernel}"


TRUTH_TABLE = " ".join(f"| {tuple(bool(n >> bit & 1) for bit in range(5))} -> {n}".lower() for n in range(32))
CASES = {
    "fields in a kernel": (
        f"""{settings(100)}let f0 v = v.(global_idx_x) <- v.(global_idx_x) + p.c1 + p.c50 + p.c99
{"".join(f"let f{n + 1} v = f{n} v; f{n} v " for n in range(10))}
let%kernel k (v : int32 vector) = f10 v""",
        [150 * 1024] * 4,
    ),
    "fields in a table": (
        settings(48) + table(1024, f"i + {each(48, 'p.c{n}', ' + ')}"),
        [i + sum(range(48)) for i in range(1024)],
    ),
    "record patterns": (
        f"{settings(20)}let f {{ {each(20, 'c{n}', '; ')} }} x = c3 * x + c19\n{table(16384, 'f p i')}",
        [3 * i + 19 for i in range(16384)],
    ),
    "record updates": (
        f"{settings(32)}let f q = q.c0 + q.c31\n{table(12288, 'f { p with c0 = i }')}",
        [i + 31 for i in range(12288)],
    ),
    "literal arms": (
        table(5000, f"match i mod 300 with {each(256, '| {n} -> 2 * {n}', ' ')} | _ -> -1"),
        [2 * (i % 300) if i % 300 < 256 else -1 for i in range(5000)],
    ),
    "pairs as arms": (
        table(6000, f"match (i mod 70, i land 1) with {each(64, '| ({n}, 1) -> {n}', ' ')} | _ -> -1"),
        [i % 70 if i % 70 < 64 and i & 1 else -1 for i in range(6000)],
    ),
    "bools as arms": (
        table(5000, f"match ({each(5, '(i lsr {n}) land 1 = 1', ', ')}) with {TRUTH_TABLE}"),
        [i % 32 for i in range(5000)],
    ),
    "constructors as arms": (
        f"type op = {each(128, 'O{n} of int32', ' | ')}\n"
        + table(8192, f"match (if i < 99 then O5 i else O120 i) with {each(128, '| O{n} x -> x + {n}', ' ')}"),
        [i + (5 if i < 99 else 120) for i in range(8192)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_builds_and_gives_the_right_values(name):
    text, expected = CASES[name]
    sarekc.load_source(text, "interp").k(values := np.zeros(len(expected), np.int32))
    np.testing.assert_array_equal(values, expected)
