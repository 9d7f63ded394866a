"""A value that advances with a loop and wraps round. NVIDIA's compilers would widen it as if it never wrapped."""

from functools import cache

import numpy as np
import pytest

from tests.backends.building import text_of

START, STRIDE, ROUNDS = 2**31 - 50, 2**30 + 1, 100
PRELUDE = f"""
type pair = {{ low : int32; high : int32 }}
let start = {START}
let stride = {STRIDE}
let plus (x : int32) y = x + y
let widened (x : int32) = 3L * Int64.of_int32 x
let note (o : int64 vector) x = o.(0) <- (o.(0) * 31L) + (3L * Int64.of_int32 x)
"""
HEAD = "(o : int64 vector) (cell : int32 vector) (c : int32) (n : int32)"
UPWARDS = [START + h for h in range(1, ROUNDS + 1)]
WIDENED = {
    "for h = 1 to 100 do note o (h + start) done": UPWARDS,
    "for h = 1 to n do note o (h + c) done": UPWARDS,
    "for[@unroll 2] h = 100 downto 1 do note o (h + c) done": UPWARDS[::-1],
    "for[@unroll 2] h = max_int - 39 to max_int do note o (h + c) done": [START + 2**31 - 40 + h for h in range(40)],
    "for[@unroll 2] h = min_int + 39 downto min_int do note o (h - c) done": [
        39 - h - 2**31 - START for h in range(40)
    ],
    "for[@unroll 2] h = c + 10 to c + 49 do note o (h + 9) done": [START + 19 + h for h in range(40)],
    "for h = 1 to n do note o (h * stride) done": [h * STRIDE for h in range(1, ROUNDS + 1)],
    "for h = 1 to n do note o (h lsl 27) done": [h << 27 for h in range(1, ROUNDS + 1)],
    "for h = 1 to n do note o (-h - c) done": [-value for value in UPWARDS],
    "for h = 1 to n do note o (lnot (h + c)) done": [~value for value in UPWARDS],
    "for h = 1 to n do note o ((h + c) lxor (-1)) done": [~value for value in UPWARDS],
    "for h = 1 to n do note o ((h + c) land (-2)) done": [value & -2 for value in UPWARDS],
    "for h = 1 to n do note o ((h + c) asr 1) done": [(value - 2**32 * (value >= 2**31)) >> 1 for value in UPWARDS],
    "for h = 1 to n do note o (max (h + c) (-7)) done": [value if value < 2**31 else -7 for value in UPWARDS],
    "for h = 1 to n do note o (plus h c) done": UPWARDS,
    "for h = 1 to n do o.(0) <- (o.(0) * 31L) + widened (h + c) done": UPWARDS,
    "for h = 1 to n do note o (if n > 0 then h + c else 0) done": UPWARDS,
    "for h = 1 to n do let p = { low = h + c; high = h } in note o p.low done": UPWARDS,
    "for h = 1 to n do let t = [| h + c; h |] in note o t.(0) done": UPWARDS,
    "for h = 1u to 100u do note o (Int32.of_uint32 (h + Uint32.of_int32 c)) done": UPWARDS,
    "for h = 1L to 100L do note o (Int32.of_int64 (h + Int64.of_int32 c)) done": UPWARDS,
    "let x = mut c in for _h = 1 to n do x := x + 1; note o x done": UPWARDS,
    "cell.(0) <- c; for _h = 1 to n do cell.(0) <- cell.(0) + 1; note o cell.(0) done": UPWARDS,
    "let rec go x left = if left > 0 then (note o x; go (x + 1) (left - 1)) in go (c + 1) n": UPWARDS,
    "for h = 1 to n do note o (Int32.of_int8 (Int8.of_int32 (h * 3))) done": [
        (3 * h + 128) % 256 - 128 for h in range(1, ROUNDS + 1)
    ],
}
# Every fourth round comes back into range, at the index `h`.
INDEXED = [
    "for h = 0 to n do o.(h * stride) <- 1L done [@@bounds all]",
    "for h = 0 to n do let j = h * stride in cell.(0) <- j; if 0 <= j && j <= n then o.(j) <- 1L done",
    "for h = 0 to n do ignore (Atomic.add cell (h * stride) 0); o.(h * stride) <- 1L done [@@bounds all]",
]
NAMES = {body: f"case_{number}" for number, body in enumerate([*WIDENED, *INDEXED])}


def wrapped(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


@cache
def module_on(executor):
    return executor.load(PRELUDE + "\n".join(f"let%kernel {name} {HEAD} = {body}" for body, name in NAMES.items()))


def launch(executor, body):
    o = np.zeros(ROUNDS + 1, np.int64)
    getattr(module_on(executor), NAMES[body])(o, np.zeros(ROUNDS + 1, np.int32), START, ROUNDS, grid=1, block=1)
    return o.tolist()


@pytest.mark.parametrize("body", WIDENED)
def test_a_value_wraps_before_it_is_widened(executor, body):
    total = 0
    for value in WIDENED[body]:
        total = wrapped(31 * total + 3 * wrapped(value, 32), 64)
    assert launch(executor, body)[0] == total


@pytest.mark.parametrize("body", INDEXED)
def test_an_index_wraps_back_into_range(executor, body):
    assert launch(executor, body) == [int(index % 4 == 0) for index in range(ROUNDS + 1)]


@pytest.mark.parametrize("target", ["cuda", "opencl"])
def test_only_what_may_wrap_in_a_loop_goes_through_ptx(target):
    def uses_ptx(body):
        return "cvt.s64.s32" in text_of(f"{PRELUDE}let%kernel k {HEAD} = {body}", target)

    assert uses_ptx("for h = 1 to n do note o (h + c) done")
    assert not uses_ptx("for h = 1 to n do note o h; note o (c + n); note o ((h + c) land 255) done")
