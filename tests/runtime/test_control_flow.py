"""Pipelines with run-time loops, branches and unwritten temporaries, as Python plans and runs them."""

import tracemalloc
from functools import cache

import numpy as np
import pytest

import sarekc
from sarekc import Fault, LaunchError
from sarekc.diagnostics.limits import MAX_PIPELINE_DEPTH
from sarekc.runtime import loops
from sarekc.runtime.interp import InterpreterDevice

# `mix` does not commute, so a round that is lost, doubled or out of order changes the result.
SOURCE = """
type wide = { a : WIDE; last : uint32 }

let%kernel mix (v : uint32 vector) (k : uint32) = v.(global_idx_x) <- (v.(global_idx_x) * 31) + k
let%kernel mix_from (t : uint32 vector) (v : uint32 vector) = v.(0) <- (v.(0) * 31) + t.(0) [@@cover 1]
let%kernel mix_wide (v : uint32 vector) (w : wide) (k : uint32) = v.(0) <- (v.(0) * 31) + w.last + k [@@cover 1]
let%kernel small (v : uint32 vector) (k : int32) = v.(0) <- Uint32.of_int32 k [@@cover 1] [@@requires k < 5]

let%pipeline same (v : uint32 vector) (n : int32) =
  mix v 7;
  for _ = 1 to n do mix v 1; mix v 2; mix v 3 done;
  mix v 8

let%pipeline nested (v : uint32 vector) (n : int32) (m : int32) =
  for i = n downto 1 do
    if i mod 3 = 0 then mix v (Uint32.of_int32 i) else if i mod 3 = 1 then for _ = 1 to m do mix v 5 done;
    for j = 1 to min i 2 do mix v (Uint32.of_int32 (i * j)) done
  done

let%pipeline fresh (v : uint32 vector) (n : int32) =
  let kept = Vector.create Uint32 1 in
  for _ = 1 to n do
    let t = Vector.create Uint32 1 in
    mix t 3; mix kept 1; mix_from t v; mix_from kept v
  done

let%pipeline large_arguments (v : uint32 vector) (w : wide) (n : int32) =
  for i = 1 to n do mix_wide v w (Uint32.of_int32 i) done;
  for _ = 1 to n do mix_wide v w 1; mix_wide v w 2 done

let%pipeline late (v : uint32 vector) (n : int32) (d : int32) =
  mix v 1;
  for i = 1 to n do small v i done;
  if d <> 0 then small v (12 / d);
  for _ = 1 to n - 3 do small v (4 / d) done
""".replace("WIDE", "(" + " * ".join(["int64"] * 40) + ")")


@cache
def loaded(executor):
    return executor.load(SOURCE, fuse=False)


def mixed(numbers):
    total = 0
    for number in numbers:
        total = (31 * total + number) % 2**32
    return total


def result(routine, *arguments):
    routine(v := np.zeros(1, np.uint32), *arguments)
    return v[0]


@pytest.mark.parametrize("n", [-5, 0, 1, 2, 200])
def test_a_loop_runs_each_round_once(executor, n):
    assert result(loaded(executor).same, n) == mixed([7, *[1, 2, 3] * n, 8])


@pytest.mark.parametrize("kept", [None, 5], ids=["kept", "planned again"])
def test_counters_reach_arguments_conditions_and_bounds(executor, kept, monkeypatch):
    if kept:
        monkeypatch.setattr(loops, "_MOST_KEPT_STEPS", kept)
    numbers = []
    for i in range(8, 0, -1):
        numbers += [[i], [5] * 3, []][i % 3] + [i * j for j in range(1, min(i, 2) + 1)]
    assert result(loaded(executor).nested, 8, 3) == mixed(numbers)
    assert len(loaded(executor).nested.entries(np.zeros(1, np.uint32), 8, 3)) == len(numbers)


def test_only_a_temporary_of_the_round_is_cleared_again(executor):
    numbers = [number for n in range(1, 111) for number in (3, mixed([1] * n))]
    assert result(loaded(executor).fresh, 110) == mixed(numbers)


def test_each_round_has_its_own_arguments_where_they_need_a_buffer(executor):
    assert result(loaded(executor).large_arguments, ([0] * 40, 100), 130) == mixed(
        [*range(101, 231), *[101, 102] * 130]
    )


def test_timing_leaves_the_arrays_alone(executor):
    seconds = loaded(executor).same.time(v := np.zeros(1, np.uint32), 30, repeats=2)
    assert (len(seconds), min(seconds) > 0, v[0]) == (2, True, 0)


@pytest.fixture(scope="module")
def interpreted():
    return sarekc.load_source(SOURCE, fuse=False)


@pytest.mark.parametrize(
    ("n", "d", "message"),
    [
        (9, 4, r"`small` requires `k < 5` .* which is false, in the round of kernel.sarek:\d+ where i = 5$"),
        (0, 2, r"`small` requires `k < 5`"),
        (4, 0, "divides by zero"),
    ],
)
def test_a_call_is_refused_before_anything_runs(interpreted, n, d, message):
    with pytest.raises(LaunchError, match=message):
        interpreted.late(v := np.zeros(1, np.uint32), n, d)
    assert v[0] == 0


def test_nothing_is_refused_in_a_step_that_is_not_reached(interpreted):
    assert result(interpreted.late, 3, 0) == 3


def test_a_kernel_that_is_not_reached_is_not_compiled():
    class Choosy(InterpreterDevice):
        def load(self, files):
            link = super().load(files)
            return lambda kernel: pytest.fail("it is compiled") if kernel.name == "small" else link(kernel)

    assert result(sarekc.load_source(SOURCE, Choosy()).late, 0, 0) == 1


def test_a_long_loop_is_planned_in_little_memory(interpreted, monkeypatch):
    monkeypatch.setattr(loops, "_MOST_KEPT_STEPS", 100)
    v, routines = np.zeros(1, np.uint32), (interpreted.same, interpreted.nested)
    tracemalloc.start()
    try:
        plans = routines[0].plan((v, 2**31 - 1), None, None), routines[1].plan((v, 2000, 2**31 - 1), None, None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert plans[0][-1][1].count == 2**31 - 1
    assert peak < 200_000


def test_a_long_loop_of_empty_launches_takes_no_time(interpreted):
    assert interpreted.same.entries(np.zeros(0, np.uint32), 2**31 - 1) == []


KERNELS = SOURCE[SOURCE.index("let%kernel mix ") : SOURCE.index("let%kernel mix_wide")]


@pytest.mark.parametrize("type_", ["int32", "uint32", "int64", "uint64"])
def test_a_counter_may_end_at_either_end_of_its_type(type_):
    routine = sarekc.load_source(f"""{KERNELS}
        let%pipeline p (v : uint32 vector) (a : {type_}) (b : {type_}) =
          for i = a to b do mix v (cast i) done;
          for i = b downto a do mix v (cast i) done""").p
    limits = np.iinfo(type_)
    for first in (limits.min, limits.max - 2):
        numbers = [first, first + 1, first + 2]
        assert result(routine, first, first + 2) == mixed(numbers + numbers[::-1])


def nest(depth, level):
    opening = "".join(level.format(n=n) for n in range(depth))
    closing = " done" * opening.count(" do ")
    text = f"{KERNELS}let%pipeline p (v : uint32 vector) (n : int32) = {opening} mix v 1 {closing}"
    return sarekc.load_source(text).p


def test_deep_nesting_is_not_limited_by_python_s_blocks():
    chain = nest(MAX_PIPELINE_DEPTH, "if n = {n} then mix v {n} else ")
    assert [result(chain, n) for n in (7, MAX_PIPELINE_DEPTH - 1, -1)] == [7, MAX_PIPELINE_DEPTH - 1, 1]
    assert result(nest(MAX_PIPELINE_DEPTH, "for i{n} = n to n + (n / 9) do "), 1) == 1
    assert result(nest(MAX_PIPELINE_DEPTH // 2, "for i{n} = 1 to n do if i{n} > 0 then "), 1) == 1


UNWRITTEN = """
type pair = { x : int32; y : int32 }

let%kernel set (t : int32 vector) (n : int32) = t.(global_idx_x) <- 1 [@@cover n]
let%kernel read (t : int32 vector) (out : int32 vector) = out.(0) <- t.(7) [@@grid 1] [@@block 1]
let%kernel count (t : int32 vector) = ignore (Atomic.add t 7 1) [@@grid 1] [@@block 1]
let%kernel wide (t : int32 vector) (out : int32 vector) = Array.blit_aligned t 4 out 0 4 [@@grid 1] [@@block 1]
let%kernel corner (m : int32 matrix) (out : int32 vector) = out.(0) <- m.{0, 1} [@@grid 1] [@@block 1]
let%kernel tile (m : int32 matrix) (out : int32 vector) =
  out.(0) <- Tile.reduce ( + ) (Tile.load m 0 0 16 16) [@@grid 1]
let%kernel set_x (t : pair vector) = t.(0).x <- 1 [@@grid 1] [@@block 1]
let%kernel set_y (t : pair vector) = t.(0).y <- 1 [@@grid 1] [@@block 1]
let%kernel sum (t : pair vector) (out : int32 vector) = out.(0) <- t.(0).x + t.(0).y [@@grid 1] [@@block 1]

let%pipeline p (out : int32 vector) (n : int32) =
  let t = Vector.unwritten 8 0 in
  set t n;
"""
READS = {
    "read t out": r"t\.\(7\)",
    "count t": r"t\.\(7\)",
    "wide t out": r"t\.\(7\)",
    "corner (Tensor.narrow (Matrix.of_vector t 4 2) 0 3 1) out": r"m\.\{0, 1\}",
    "tile (Matrix.of_vector t 2 4) out": r"m\.\{1, 3\}",
    "let u = Vector.unwritten 1 { x = 0; y = 0 } in set_x u; if n = 8 then set_y u; sum u out": r"t\.\(0\)\.y",
    "for i = 7 to 8 do let u = Vector.unwritten 8 0 in set u (if i = 7 then 8 else n); read u out done": r"t\.\(7\)",
}


@pytest.mark.parametrize("reading", READS)
def test_the_interpreter_finds_a_read_of_an_unwritten_element(reading):
    routine, out = sarekc.load_source(UNWRITTEN + reading).p, np.zeros(4, np.int32)
    routine(out, 8)
    with pytest.raises(Fault, match=rf"unwritten-read\]: `{READS[reading]}` is read before it is written"):
        routine(out, 7)


def test_a_fault_says_which_launch_and_round_it_is_in():
    body = "for i = n to 2 * n do\n let u = Vector.unwritten 8 0 in set u (15 - i);\n read u out done"
    with pytest.raises(Fault) as raised:
        sarekc.load_source(UNWRITTEN + body).p(np.zeros(4, np.int32), 7)
    assert [(note.message, note.span.text.split()[0]) for note in raised.value.diagnostic.notes] == [
        ("in this launch of `read`", "read"),
        ("in round 2 of this loop, where `i` is 8", "for"),
        ("in the pipeline `p`", "p"),
    ]


def test_a_kernel_that_is_made_on_the_spot_is_not_listed():
    source = "let%pipeline p (v : int32 vector) = Device.launch 1 1 (fun () -> v.(0) <- 1)"
    assert list(sarekc.load_source(source)) == ["p"]
