"""`Device.iter`, `reduce`, `scan`, `exclusive_scan` and `filter`, against plain Python and NumPy."""

import itertools
import os
from functools import cache

import numpy as np
import pytest

import sarekc
from sarekc.interpreter.settings import Settings
from sarekc.runtime.interp import InterpreterDevice
from tests.support.library_constants import library_with

LINE = np.dtype([("slope", np.uint32), ("offset", np.uint32)])
IDENTITY, UNTOUCHED = (1, 0), (7, 7)

# Composing these maps shows any mistake of order. `lines` has exactly n elements, so a stray call of `f` is a fault.
LINES = """
type line = { slope : uint32; offset : uint32 }

let compose f g = { slope = f.slope * g.slope; offset = (f.offset * g.slope) + g.offset }
let identity = { slope = 1; offset = 0 }

let%pipeline reduce (lines : line vector) (n : int32) (out : line vector) =
  Device.reduce compose identity n (fun i -> lines.(i)) out

let%pipeline scan (lines : line vector) (n : int32) (out : line vector) =
  Device.scan compose identity n (fun i -> lines.(i)) out

let%pipeline filter (lines : line vector) (n : int32) (out : line vector) (count : int32 vector) (limit : uint32) =
  Device.filter (fun line -> line.offset mod 4 < limit) n (fun i -> lines.(i)) out count
"""

# With these, a thousand elements cross every boundary. A tile has 24 elements, a slice 48, and a window 384. A block
# takes a second slice beyond 960. In a reduction, a thread has a second total beyond 192 and a second batch of them
# beyond 384, and a block has a second tile beyond 480.
SMALL = {
    "Device_tile.most_items": 3,
    "Device_reduce.most_threads": 8,
    "Device_reduce.most_blocks": 20,
    "Device_reduce.batch_bytes": 16,
    "Device_scan.most_threads": 8,
    "Device_scan.most_tiles": 2,
    "Device_look_back.most_polls": 4,
    "Device_tile.longest_grid": 20,
}
# The real sizes, for a `line`.
REDUCED_TILE, TILE, SLICE, WINDOW = 256 * 5, 128 * 13, 3 * 128 * 13, 128 * 3 * 128 * 13
IS_THOROUGH = os.environ.get("SAREKC_LONG_SCANS") == "1"


def small(text, device):
    with library_with(SMALL):
        return sarekc.load_source(text, device, optimise=False)


def around(*boundaries):
    return [boundary + step for boundary in boundaries for step in (-1, 0, 1)]


def compose(f, g):
    return f[0] * g[0] % 2**32, (f[1] * g[0] + g[1]) % 2**32


@cache
def lines_and_prefixes(n):
    """Odd slopes never multiply to zero, so every element affects every later prefix."""
    lines = (np.random.default_rng(n).integers(2**32, size=(n, 2), dtype=np.uint32) | np.uint32([1, 0])).view(LINE)
    return lines.ravel(), np.array(list(itertools.accumulate(lines.ravel().tolist(), compose)), LINE)


def filled(n):
    return np.full(n, np.array(UNTOUCHED, LINE))


def check_lines(program, lengths, limits=(2,)):
    everything, all_prefixes = lines_and_prefixes(max(lengths))
    for n in lengths:
        lines, prefixes = everything[: max(n, 0)], all_prefixes[: max(n, 0)]
        program.reduce(lines, n, out := filled(2))
        assert out.tolist() == [prefixes[-1].item() if n > 0 else IDENTITY, UNTOUCHED], n
        program.scan(lines, n, out := filled(len(lines) + 2))
        assert np.array_equal(out, np.concatenate([prefixes, filled(2)])), n
        for limit in limits:
            kept = lines[lines["offset"] % 4 < limit]
            program.filter(lines, n, out := filled(len(kept) + 2), count := np.int32([-1, -1]), limit)
            assert count.tolist() == [len(kept), -1], n
            assert np.array_equal(out, np.concatenate([kept, filled(2)])), n


def unfair(**settings):
    return InterpreterDevice(Settings(later_blocks_first=True, **settings))


def test_lengths_around_every_boundary(executor):
    program = small(LINES, executor.device)
    check_lines(program, [-(2**31), -1, 0, 1, 3, 4, *around(24, 48), 193, 7 * 48 + 1, *around(384), 481, 961, 1200])
    check_lines(program, [100], limits=(0, 4))


def test_lengths_around_the_real_boundaries(executor):
    if executor.name != "cuda_cpu" and not IS_THOROUGH:
        pytest.skip("set SAREKC_LONG_SCANS=1")
    lengths = [0, 1, 13, 14, *around(32, 128, 16 * 13, 256, REDUCED_TILE, TILE, SLICE), 3 * SLICE + 5]
    check_lines(executor.load(LINES), lengths + IS_THOROUGH * around(256 * REDUCED_TILE, WINDOW))


def test_a_block_does_the_work_of_stalled_ones():
    check_lines(small(LINES, unfair()), [49, 384, 17 * 48 + 1])
    check_lines(sarekc.load_source(LINES, unfair()), [SLICE + 1])


def test_a_block_that_only_waited_would_never_finish():
    """So the schedule of the test above does reach the code that helps."""
    with library_with(SMALL | {"Device_look_back.most_polls": 2**30}):
        program = sarekc.load_source(LINES, unfair(max_steps=20_000))
    with pytest.raises(sarekc.Fault, match="still running"):
        program.scan(filled(49), 49, filled(49))


LONGEST = """
let%pipeline longest (sum : int64 vector) (last : int32 vector) (count : int32 vector) =
  Device.reduce ( + ) 0L max_int Int64.of_int32 sum;
  Device.filter (fun i -> i land 0xFFFFFF = 0xFFFFFE) max_int (fun i -> i) last count
"""


def test_the_greatest_length(executor):
    if executor.name == "interp" or not IS_THOROUGH:
        pytest.skip("set SAREKC_LONG_SCANS=1, and use a compiled device")
    executor.load(LONGEST).longest(total := np.int64([0]), last := np.zeros(128, np.int32), count := np.int32([0]))
    assert (total[0], count[0]) == ((2**31 - 1) * (2**30 - 1), 128)
    assert last.tolist() == list(range(2**24 - 2, 2**31, 2**24))


FLOATS = """
let%pipeline sums (x : float32 vector) (total : float32 vector) (out : float32 vector) =
  Device.reduce ( +. ) 0.0 (Vector.length x) (fun i -> x.(i)) total;
  Device.scan ( +. ) 0.0 (Vector.length x) (fun i -> x.(i)) out
"""


def float_sums(program, n):
    x = np.random.default_rng(0).random(n, np.float32)
    program.sums(x, total := np.zeros(1, np.float32), out := np.zeros_like(x))
    np.testing.assert_allclose(np.append(out, total), np.append(x, 0).astype(np.float64).cumsum(), rtol=1e-5)
    return np.append(out, total).tobytes()


@cache
def interpreted_float_sums(n):
    return float_sums(sarekc.load_source(FLOATS), n)


def test_float_sums_have_the_same_bits_on_every_device(executor):
    assert float_sums(executor.load(FLOATS), 12000) == interpreted_float_sums(12000)


def test_float_sums_depend_on_neither_the_schedule_nor_the_warp_size():
    devices = [unfair(), InterpreterDevice(Settings(warp_size=4)), InterpreterDevice(Settings(warp_size=64))]
    assert len({float_sums(small(FLOATS, device), 450) for device in devices}) == 1


# `latest` keeps the last value that is not `Nothing`, so every part of such a value has to pass between blocks.
MIXED = """
type reading = Nothing | Narrow of int8 * bool * float16 | Wide of int64 * int32 option

let reading i =
  if i mod 100 = 7 then Narrow (Int8.of_int32 (-i), i mod 200 = 7, Float16.of_int32 i)
  else if i mod 100 = 57 then Wide (Int64.of_int32 (-i) * 0x100000001L, if i < 200 then None else Some i)
  else Nothing

let latest a b = if b = Nothing then a else b

let number = function
  | Nothing -> 0L
  | Narrow (small, flag, half) -> Int64.cast small + (if flag then 1000L else 0L) + (10000L * Int64.cast half)
  | Wide (large, extra) -> large + (match extra with Some i -> Int64.cast i | None -> 1L)

let%pipeline carry (out : int64 vector) =
  let n = Vector.length out in
  let carried = Vector.unwritten n Nothing in
  Device.exclusive_scan latest Nothing n reading carried;
  Device.iter n (fun i -> out.(i) <- number carried.(i))
"""


def test_variants_tuples_and_narrow_types_pass_between_blocks(executor):
    expected, latest = [], 0
    for i in range(500):
        expected.append(latest)
        if i % 100 == 7:
            latest = (128 - i) % 256 - 128 + 1000 * (i % 200 == 7) + 10000 * i
        elif i % 100 == 57:
            latest = -i * 0x100000001 + (1 if i < 200 else i)
    small(MIXED, executor.device).carry(out := np.zeros(500, np.int64))
    assert out.tolist() == expected


def matrices(side):
    """A program that multiplies square matrices, each of which is one record."""
    cells = [(i, j) for i in range(side) for j in range(side)]

    def record(value):
        return "{ " + "; ".join(f"m{i}_{j} = {value(i, j)}" for i, j in cells) + " }"

    return f"""
type square = {{ {"; ".join(f"m{i}_{j} : uint32" for i, j in cells)} }}
let times a b = {record(lambda i, j: " + ".join(f"a.m{i}_{k} * b.m{k}_{j}" for k in range(side)))}
let%pipeline products (x : square vector) (out : square vector) =
  Device.scan times {record(lambda i, j: int(i == j))} (Vector.length x) (fun i -> x.(i)) out
"""


def test_large_records(executor):
    # A matrix that is the identity modulo 2 is invertible, so the products never decay to zero.
    x = 2 * np.random.default_rng(0).integers(2**31, size=(400, 4, 4), dtype=np.uint32) + np.eye(4, dtype=np.uint32)
    square = np.dtype([(f"m{i}_{j}", np.uint32) for i in range(4) for j in range(4)])
    out = np.zeros_like(x)
    executor.load(matrices(4)).products(x.reshape(-1).view(square), out.reshape(-1).view(square))
    assert np.array_equal(out, list(itertools.accumulate(x, np.matmul)))


LOOP = """
let%pipeline rounds (table : int32 matrix) (odd : int32 vector) (counts : int32 vector) (sums : int32 vector) =
  let n = Matrix.cols table in
  for row = 1 to Matrix.rows table - 1 do
    let above = Vector.unwritten n 0 in
    Device.iter n (fun i -> above.(i) <- table.{row - 1, i});
    Device.exclusive_scan ( + ) 0 n (fun i -> above.(i) + row) (Matrix.row table row);
    Device.filter (fun x -> x land 1 = 1) n (fun i -> above.(i)) (Vector.sub odd 1 n) (Vector.sub counts row 1);
    Device.reduce ( + ) 0 n (fun i -> above.(i)) (Vector.sub sums row 1)
  done
"""


def test_views_in_a_run_time_loop(executor):
    table = np.random.default_rng(0).integers(100, size=(4, 75), dtype=np.int32)
    odd, counts, sums = np.zeros(76, np.int32), np.zeros(4, np.int32), np.zeros(4, np.int32)
    expected, expected_odd = table.copy(), odd.copy()
    for row in (1, 2, 3):
        above = expected[row - 1]
        expected[row] = np.cumsum(above + row) - (above + row)
        expected_odd[1 : 1 + np.sum(above & 1)] = above[above & 1 == 1]
    small(LOOP, executor.device).rounds(table, odd, counts, sums)
    assert np.array_equal(table, expected)
    assert np.array_equal(odd, expected_odd)
    assert counts.tolist() == [0, *(expected[:3] & 1).sum(axis=1)]
    assert sums.tolist() == [0, *expected[:3].sum(axis=1)]


def test_iter_runs_each_index_once(executor):
    program = executor.load(
        "let%pipeline tally (v : int32 vector) (n : int32) = Device.iter n (fun i -> ignore (Atomic.add v i (i + 1)))"
    )
    for n in (-1, 0, 1, *around(256)):
        program.tally(v := np.zeros(300, np.int32), n)
        assert v.tolist() == [i + 1 if i < n else 0 for i in range(300)]


@pytest.mark.parametrize("n", [1, 200])
def test_too_short_an_output_is_a_fault(n):
    program, (lines, _) = sarekc.load_source(LINES), lines_and_prefixes(n)
    for call in (
        lambda: program.reduce(lines, n, filled(0)),
        lambda: program.scan(lines, n, filled(n - 1)),
        lambda: program.filter(lines, n, filled(n - 1), np.int32([0]), 4),
        lambda: program.filter(lines, n, filled(n), np.int32([]), 4),
    ):
        with pytest.raises(sarekc.Fault, match="out of range"):
            call()
