"""Fast entries give the right values, by NumPy, at the edges of their data too."""

from pathlib import Path

import numpy as np
import pytest

import sarekc
from sarekc.runtime.device import Limits
from tests.support.capabilities import skip_without
from tests.support.executors import executor_named
from tests.support.fast_entries import FastEntriesInterpreted, device_for_fast_entries

KERNELS = Path(__file__).parents[3] / "benchmarks" / "kernels"
LENGTHS = (1, 3, 4, 15, 16, 17, 255, 1024, 1027, 4099)
rng = np.random.default_rng(0)


@pytest.fixture
def load(executor):
    """Like `sarekc.load_source`. The interpreter runs fast entries too."""
    skip_without(executor.target, "fast entries")
    device = device_for_fast_entries(executor)
    return lambda text, **options: sarekc.load_source(text, device=device, fp="strict", **options)


def run(routine, entry, *arguments):
    assert routine.entries(*arguments) == [entry]
    routine(*arguments)


def floats(*shape, dtype=np.float32):
    return rng.uniform(-4, 4, shape).astype(dtype)


def test_ragged_ends_and_unequal_lengths(load):
    program = load((KERNELS / "simple.sarek").read_text())
    for length in LENGTHS:
        for spare in (0, 0, 0), (5, 0, 300), (0, 2, 1):
            a, b, c = (floats(length + each, dtype=np.float16) for each in spare)
            expected = np.concatenate([a[:length] + b[:length], c[length:]])
            run(program.add_half, "add_half_widened", a, b, c)
            assert c.tobytes() == expected.tobytes()
        pixels, out = rng.integers(0, 256, length, np.uint8), np.zeros(length + 20, np.uint8)
        run(program.invert, "invert_widened", pixels, out)
        assert out.tolist() == [*(255 - pixels).tolist(), *[0] * 20]


def test_an_update_in_place_keeps_the_stores_before_a_guard(load):
    adamw = load((KERNELS / "adamw.sarek").read_text()).adamw
    p, g, m, v = floats(21), floats(1030), floats(1030), np.abs(floats(1030))
    new_m, new_v = 0.5 * m + 0.5 * g, 0.75 * v + 0.25 * g * g
    new_p = p * 0.9375 - 0.125 * (new_m / 0.5)[:21] / (np.sqrt(new_v / 0.25)[:21] + 1)
    run(adamw, "adamw_widened", p, g, m, v, 0.125, 0.5, 0.75, 1.0, 0.5, 0.5, 0.25)
    assert (m.tobytes(), v.tobytes()) == (new_m.tobytes(), new_v.tobytes())
    np.testing.assert_allclose(p, new_p, rtol=1e-5, atol=1e-6)


def test_rope(load):
    x, cosines, sines = floats(2, 5, 3, 128, dtype=np.float16), floats(5, 1, 64), floats(5, 1, 64)
    (a, b), out = np.split(x.astype(np.float32), 2, -1), np.zeros_like(x)
    run(load((KERNELS / "rope.sarek").read_text()).rope, "rope_widened", x, cosines, sines, out, 5, 3)
    expected = np.concatenate([a * cosines - b * sines, b * cosines + a * sines], -1).astype(np.float16)
    assert out.tobytes() == expected.tobytes()


def test_strides_quotients_rows_and_neighbours(load):
    program = load((KERNELS / "patterns.sarek").read_text())
    rgb, grey = rng.integers(0, 256, (1003, 3), np.uint8), np.zeros(1003, np.uint8)
    run(program.grey, "grey_widened", rgb, grey)
    assert grey.tolist() == (rgb @ np.array([77, 150, 29]) // 256).tolist()

    packed, scales, out = rng.integers(0, 256, 45, np.uint8), floats(3, dtype=np.float16), np.zeros(89, np.float16)
    run(program.dequantise, "dequantise_widened", packed, scales, out)
    weights = np.stack([packed & 15, packed >> 4], -1).ravel()[:89].astype(np.float32) - 8
    assert out.tobytes() == (weights * scales.repeat(32)[:89]).astype(np.float16).tobytes()

    for width, entry in (24, "embed_widened"), (21, "embed_widened_2"):
        ids, table = rng.integers(0, 9, 50, np.int32), floats(9, width, dtype=np.float16)
        rows = np.zeros((50, width), np.float16)
        run(program.embed, entry, ids, table, rows, width)
        assert rows.tobytes() == table[ids].tobytes()

    for width, entry in (128, "laplacian"), (268, "laplacian_widened"), (269, "laplacian"):
        v, out = floats(11, width), floats(11, width)
        expected = out.copy()
        expected[1:-1, 1:-1] = v[1:-1, :-2] + v[1:-1, 2:] + v[:-2, 1:-1] + v[2:, 1:-1] - 4 * v[1:-1, 1:-1]
        run(program.laplacian, entry, v, out, width, 11)
        assert out.tobytes() == expected.tobytes()


def test_offsets_that_wrap(load):
    program = load("""
        let%kernel falling (out : uint32 vector) = out.(global_idx_x) <- (let r = 7u - cast thread_idx_x in max r 2u)
        [@@block 8]

        let%kernel extended (out : int64 vector) (a : int32) (b : int32) (c : int32) (d : int32) (e : int32) =
          let x = Int64.of_int32 (((a + b + c + d) * (b + c + d + e + 1)) + global_idx_x) in
          out.(global_idx_x) <- x
    """)
    run(program.falling, "falling_widened", out := np.zeros(8, np.uint32))
    assert out.tolist() == [7, 6, 5, 4, 3, 2, 2, 2]
    run(program.extended, "extended_widened", out := np.zeros(4, np.int64), 1, 0, 0, 0, 2**31 - 2)
    assert out.tolist() == [2**31 - 1, -(2**31), 1 - 2**31, 2 - 2**31]


def test_a_ring_wraps_round_at_its_ends(load):
    k = load("""
        let%kernel k (v : int32 vector) (out : int32 vector) (n : int32) =
          let i = global_idx_x in
          out.(i) <- (1000 * v.((i + 1) mod n)) + v.((i + n - 2) mod n)
        [@@cover Vector.length out]
    """).k
    for ring in 2, 37, 64, 100:
        run(k, "k_widened", v := np.arange(ring, dtype=np.int32), out := np.zeros(100, np.int32), ring)
        i = np.arange(100)
        assert out.tolist() == (1000 * v[(i + 1) % ring] + v[(i + ring - 2) % ring]).tolist()


def test_a_short_cycle_is_not_taken_for_a_ring(load):
    k = load("""
        let%kernel k (cycle : int32 vector) (out : int32 vector) =
          out.(global_idx_x) <- cycle.((global_idx_x + 1) mod Vector.length cycle)
    """).k
    for period, entry in (7, "k_widened_2"), (1000, "k_widened"):
        run(k, entry, np.arange(period, dtype=np.int32), out := np.zeros(1000, np.int32))
        assert out.tolist() == (np.arange(1, 1001) % period).tolist()


def test_positions_keep_their_portable_values_and_no_other_thread_runs(load):
    k = load("""
        let%kernel k (out : int32 vector) (blocks : int32) =
          let at = (((global_idx_z * global_size_y) + global_idx_y) * global_size_x) + global_idx_x in
          let digits =
            [| thread_idx_x; thread_idx_y; block_idx_x; block_idx_y; block_idx_z; grid_dim_x; block_dim_y |] in
          out.(at) <- Array.fold_left (fun number digit -> (16 * number) + digit) 0 digits
        [@@block 12, 3] [@@grid blocks, 2, blocks + 1]
    """).k
    out = np.full(4 * 6 * 36 + 500, -1, np.int32)
    run(k, "k_widened", out, 3)
    z, y, x = np.indices((4, 6, 36)).reshape(3, -1)
    expected = sum(digit << 4 * place for place, digit in enumerate([3, 3, z, y // 3, x // 12, y % 3, x % 12]))
    assert out.tolist() == [*expected.tolist(), *[-1] * 500]


def test_a_kernel_with_a_loop_is_widened_only_if_the_device_stays_busy():
    text = "let%kernel k (v : int32 vector) (n : int32) = for j = 1 to n do v.(global_idx) <- v.(global_idx) + j done"
    k = sarekc.load_source(text, device=FastEntriesInterpreted()).k
    run(k, "k", np.zeros(4096, np.int32), 3)
    run(k, "k_widened", large := np.zeros(1 << 20, np.int32), 3)
    assert np.all(large == 6)


FOLDED = """
let%kernel swap (v : int32 vector) =
  let%shared (s : int32) = 2 in
  s.(thread_idx_x) <- global_idx_x + grid_dim_x;
  barrier ();
  v.(global_idx_x) <- s.(1 - thread_idx_x)
[@@block 2]

let%kernel rows (v : int32 vector) (height : int32) =
  v.((3 * global_idx_y) + global_idx_x) <- block_idx_y + global_size_y
[@@block 1] [@@grid 3, height]
"""


@pytest.fixture(params=["interp", "driver"])
def limited(request):
    """A program on a device that may allow only 65,535 blocks along an axis."""
    if request.param == "driver":
        return executor_named("vulkan").load(FOLDED, optimise=True)
    device = FastEntriesInterpreted("vulkan")
    device.limits = Limits(grid=(65535,) * 3)
    return sarekc.load_source(FOLDED, device=device)


def test_a_grid_is_carried_past_65535_blocks(limited):
    v = np.zeros(2 * 65537, np.int32)
    run(limited.swap, "swap_folded", v)
    assert v.tolist() == ((np.arange(len(v)) ^ 1) + 65537).tolist()
    assert limited.swap.entries(v[: 2 * 65535]) == ["swap"]

    v = np.full(3 * 70001 + 9, -1, np.int32)
    run(limited.rows, "rows_folded", v, 70001)
    assert v.tolist() == [*(np.arange(70001).repeat(3) + 70001).tolist(), *[-1] * 9]


def test_a_widened_grid_is_folded_too():
    program = executor_named("vulkan").load(
        "let%kernel k (v : uint16 vector) = v.(global_idx_x) <- cast global_idx_x [@@block 2]", optimise=True
    )
    v = np.zeros(2 * 128 * 65535 + 7, np.uint16)
    run(program.k, "k_widened", v)
    assert np.array_equal(v, np.arange(len(v), dtype=np.uint32).astype(np.uint16))


def test_a_kernel_with_atomics_keeps_its_grid():
    text = "let%kernel k (v : int32 vector) = ignore (Atomic.add v 0 1)"
    assert list(sarekc.compile_source(text, "vulkan", optimise=True).files) == ["kernel.comp"]
