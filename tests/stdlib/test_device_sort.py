"""`Device.sort_by`, against NumPy's stable sort.

Compiling a sort takes seconds on the CPU executors, so most cases run only on the interpreter. With
`SAREKC_ALL_SORTS=1` they run on every executor, and a GPU also sorts 2^31 - 1 elements.
"""

import os

import numpy as np
import pytest

import sarekc
from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.interpreter.settings import Settings
from sarekc.ir.target import FloatMode, target_names
from sarekc.runtime.interp import InterpreterDevice
from sarekc.syntax.decode import source_from_text
from tests.support.capabilities import skip_without
from tests.support.cpu import MetalOnCpu
from tests.support.executors import executor_named, executor_names
from tests.support.library_constants import library_with
from tests.support.tools import require

EVERYWHERE = os.environ.get("SAREKC_ALL_SORTS") == "1"
LONGEST_MERGED, PAIR_TILE, PAIR_WINDOW = 16384, 2560, 512

# With these, a short vector takes the radix sort. A tile has 512 elements, a chunk has a second tile beyond 2 of them,
# and a pass has a second batch beyond 3.
SHORT_TILES = {
    "Device_sort.longest_merged": 300,
    "Device_sort_tile.most_items": 2,
    "Device_sort_radix.most_chunks": 2,
    "Device_tile.longest_grid": 3,
}

# `index` shows any loss of stability.
PAIRS = """
type pair = { key : KEY; index : int32 }

let%pipeline sort (v : pair vector) (first : int32) (n : int32) =
  Device.sort_by (fun pair -> pair.key) (Vector.sub v first n)
"""


@pytest.fixture(params=executor_names() if EVERYWHERE else ["interp"])
def chosen(request):
    return executor_named(request.param)


def special_keys(dtype):
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        edges = [sign * 2**bit + step for bit in (0, 8, 31, 32, 63) for sign in (1, -1) for step in (-1, 0, 1)]
        return np.array([limits.min, limits.max, *(each for each in edges if limits.min <= each <= limits.max)], dtype)
    limits, unsigned = np.finfo(dtype), np.dtype(f"u{dtype.itemsize}")
    numbers = np.array(
        [0, limits.smallest_subnormal, limits.tiny, 1, 1 + limits.eps, limits.max, np.inf, np.nan], dtype
    )
    other_nans = np.array([numbers[-2].view(unsigned) + 1, np.iinfo(unsigned).max >> 1], unsigned)
    magnitudes = np.concatenate([numbers.view(unsigned), other_nans])
    return np.concatenate([magnitudes, magnitudes | unsigned.type(1 << (8 * dtype.itemsize - 1))]).view(dtype)


def mixed_keys(type_, n):
    """Half are special values, which repeat, and half are any bits."""
    dtype, random = np.dtype(type_), np.random.default_rng(n)
    keys = random.integers(256, size=n * dtype.itemsize, dtype=np.uint8).view(dtype)
    return np.where(random.random(n) < 0.5, keys, random.choice(special_keys(dtype), n))


def check_pairs(program, keys, margin=3):
    n = len(keys)
    pairs = np.zeros(n + 2 * margin, np.dtype([("key", keys.dtype), ("index", np.int32)], align=True))
    pairs["index"], pairs["key"][margin : margin + n] = np.arange(len(pairs)), keys
    order = np.arange(len(pairs))
    order[margin : margin + n] = margin + np.argsort(keys, kind="stable")
    expected_keys = pairs["key"][order]
    program.sort(pairs, margin, n)
    np.testing.assert_array_equal(pairs["index"], order, f"of {n} elements")
    assert pairs["key"].tobytes() == expected_keys.tobytes()


def with_short_tiles(load, text, **options):
    with library_with(SHORT_TILES):
        return load(text, **options)


def test_a_view_of_records(executor):
    program = executor.load(PAIRS.replace("KEY", "float32"))
    for n in (0, 1, 1000, 7 * PAIR_TILE + PAIR_WINDOW + 1):
        check_pairs(program, mixed_keys("float32", n))


@pytest.mark.parametrize("type_", ["int32", "uint32", "int64", "uint64", "float64"])
def test_other_key_types(chosen, type_):
    if type_ == "float64":
        skip_without(chosen.target, "float64")
    program = with_short_tiles(chosen.load, PAIRS.replace("KEY", type_))
    for n in (300, 700):
        check_pairs(program, mixed_keys(type_, n))


def test_boundaries_of_runs_tiles_chunks_and_batches(chosen):
    program = with_short_tiles(chosen.load, PAIRS.replace("KEY", "uint32"))
    for boundary in (1, 32, 256, 300, 512, 2 * 512, 3 * 512):
        for n in (boundary - 1, boundary, boundary + 1):
            check_pairs(program, mixed_keys("uint32", n))


def test_boundaries_of_windows_and_merging(chosen):
    program = chosen.load(PAIRS.replace("KEY", "int32"))
    for n in (8 * 256, 8 * 256 + 1, LONGEST_MERGED, LONGEST_MERGED + 1, 7 * PAIR_TILE, 7 * PAIR_TILE + PAIR_WINDOW - 1):
        check_pairs(program, mixed_keys("int32", n))


def test_skewed_keys(chosen):
    """The greatest key has the digits that the missing elements of a short tile are given."""
    program = with_short_tiles(chosen.load, PAIRS.replace("KEY", "uint32"))
    for n in (290, 1100):
        ascending, skewed = np.arange(n), np.random.default_rng(n).zipf(1.5, n)
        for keys in (np.zeros(n), np.full(n, 2**32 - 1), ascending, ascending[::-1] // 3, skewed):
            check_pairs(program, keys.astype(np.uint32))


@pytest.mark.parametrize("width", [4, 16, 64])
def test_warp_sizes_when_later_blocks_run_first(width):
    device = InterpreterDevice(Settings(warp_size=width, later_blocks_first=True))
    program = with_short_tiles(sarekc.load_source, PAIRS.replace("KEY", "int32"), device=device)
    check_pairs(program, mixed_keys("int32", 1100))


def test_bare_narrow_elements_with_keys_in_another_vector(chosen):
    program = chosen.load(
        "let%pipeline sort (v : uint8 vector) (weights : float32 vector) =\n"
        "  Device.sort_by (fun x -> weights.(Int32.cast x)) v"
    )
    weights = mixed_keys("float32", 256)
    for n in (500, LONGEST_MERGED + 1):
        v = np.random.default_rng(n).integers(256, size=n, dtype=np.uint8)
        expected = v[np.argsort(weights[v], kind="stable")]
        program.sort(v, weights)
        np.testing.assert_array_equal(v, expected)


# The first fills a window, and the second is too large for one.
@pytest.mark.parametrize("words", [1, 40])
def test_records_with_variants(chosen, words):
    fields = [f"w{k}" for k in range(words)]
    text = f"""
    type item = {{ key : int32 option; small : int16; is_odd : bool; {" : int32; ".join(fields)} : int32 }}
    let%pipeline sort (v : item vector) =
      Device.sort_by (fun item -> match item.key with Some key -> key | None -> -1) v
    """
    program = with_short_tiles(chosen.load, text)
    option = [("tag", "i4"), ("payload", "u1", 4)]
    dtype = np.dtype([("key", option), ("small", "i2"), *((name, "i4") for name in ["is_odd", *fields])], align=True)
    for n in (200, 2100):
        v, index = np.zeros(n, dtype), np.arange(n)
        keys = np.random.default_rng(n).integers(-1, 600, n, np.int32)
        v["key"]["tag"], v["key"]["payload"] = keys >= 0, np.maximum(keys, 0).view(np.uint8).reshape(n, 4)
        v["small"], v["is_odd"] = -index, index % 2
        for k, name in enumerate(fields):
            v[name] = index * words + k
        expected = v[np.argsort(keys, kind="stable")]
        program.sort(v)
        np.testing.assert_array_equal(v, expected)


def test_a_key_whose_type_only_a_literal_decides():
    v = np.array([True, False, True, False])
    sarekc.load_source("let%pipeline k (v : bool vector) = Device.sort_by (fun x -> if x then 1 else 0) v").k(v)
    assert v.tolist() == [False, False, True, True]


def test_in_a_time_loop(chosen):
    text = """
    let%pipeline sort (v : int32 vector) (steps : int32) =
      for step = 0 to steps - 1 do Device.sort_by (fun x -> x mod (step + 5)) v done
    """
    program = with_short_tiles(chosen.load, text)
    for n in (250, 600):
        v, expected = np.arange(n, dtype=np.int32), np.arange(n)
        for step in range(3):
            expected = expected[np.argsort(expected % (step + 5), kind="stable")]
        program.sort(v, 3)
        np.testing.assert_array_equal(v, expected)
    assert len(program.sort.entries(v[:250], 3)) == 2 * 3


def test_every_target_needs_only_warps_and_16_kib():
    text = "let%pipeline sort (v : (float32 * (int32 * int32 * int32 * int32)) vector) = Device.sort_by fst v"
    analysed = driver.analyse(source_from_text("sort.sarek", text), driver.Options())
    entries = [
        entry for target in target_names() for file in driver.generate(analysed, target) for entry in file.entry_points
    ]
    assert len(entries) == 5 * len(target_names())
    assert max(entry.shared_bytes for entry in entries) <= 16384
    assert set().union(*(entry.features for entry in entries)) == {Feature.WARPS}


MATCH = """
let%kernel k (bytes : int32 vector) (peers : uint32 vector) =
  peers.(global_idx_x) <- Sarek_raw.match_byte bytes.(global_idx_x)
[@@block 128]
"""


def check_match(program, width):
    random = np.random.default_rng(width)
    values = random.choice(np.int32([0, 255, *(1 << bit for bit in range(8))]), 256)
    peers, part = np.zeros(256, np.uint32), min(width, 32)
    program.k(values, peers)
    parts = values.reshape(-1, part).tolist()
    assert peers.tolist() == [sum(1 << k for k, x in enumerate(row) if x == mine) for row in parts for mine in row]


def test_matching_lanes(executor):
    check_match(executor.load(MATCH), executor.warp_size)


def test_matching_lanes_of_a_wide_warp():
    require("clang")
    check_match(sarekc.load_source(MATCH, MetalOnCpu(64)), 64)
    check_match(executor_named("opencl").load(MATCH + "[@@warp 64]"), 64)


def test_the_greatest_length(chosen):
    if not chosen.device.is_gpu:
        pytest.skip("it needs a GPU, and SAREKC_ALL_SORTS=1")
    program = chosen.load("let%pipeline sort (v : uint8 vector) = Device.sort_by (fun x -> Int32.cast x land 3) v")
    pattern, n = np.arange(251, dtype=np.uint8), 2**31 - 1
    v = np.tile(pattern, n // 251 + 1)[:n]
    program.sort(v)
    for key in range(4):
        alike = pattern[pattern & 3 == key]
        count = n // 251 * len(alike) + np.count_nonzero(alike < n % 251)
        assert np.array_equal(v[:count], np.tile(alike, n // 251 + 1)[:count])
        v = v[count:]
    assert len(v) == 0


@pytest.mark.parametrize("fp", ["contract", "fast"])
def test_every_kernel_rounds_a_key_alike(chosen, fp):
    """A GPU's compiler may contract this sum in either way, and would choose differently from place to place."""
    text = """let%pipeline p (v : float32 vector) (a : float32) (b : float32) =
      Device.sort_by (fun x -> (a *. b) +. (x *. a)) v"""
    kernels = driver.analyse(source_from_text("p.sarek", text), driver.Options(fp=FloatMode(fp))).program.kernels
    takes_keys = [kernel for kernel in kernels if "a" in [each.name for each in kernel.parameters]]
    assert {kernel.modes.fp for kernel in takes_keys} == {FloatMode.STRICT}
    a, b = np.float32(1.7), np.float32(-0.3)
    v = np.random.default_rng(5).standard_normal(100_000 if chosen.device.is_gpu else 300).astype(np.float32)
    expected = v[np.argsort(a * b + v * a, kind="stable")]
    chosen.load(text, fp=fp).p(v, a, b)
    np.testing.assert_array_equal(v, expected)
