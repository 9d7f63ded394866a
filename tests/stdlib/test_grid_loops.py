"""`Grid`: every index once, whatever the launch."""

from pathlib import Path

import numpy as np
import pytest

import sarekc
from sarekc.ir.layout import round_up
from tests.support.executors import executor_named

LAUNCHES = [(1, 32), (3, 64)]

MAPS = """
type rgb = { r : float32; g : float32; b : float32 }

let%kernel same (v : float32 vector) = Grid.map (fun x -> x +. 1.0) v v
let%kernel bytes (a : uint8 vector) (out : uint8 vector) = Grid.map (fun x -> Uint8.of_int (Uint8.to_int x + 1)) a out
let%kernel widen (a : float16 vector) (out : int64 vector) = Grid.map Int64.of_float16 a out
let%kernel pick (a : rgb vector) (out : float32 vector) = Grid.map (fun c -> c.g) a out
let%kernel less (a : int32 vector) (b : int32 vector) (out : int32 vector) = Grid.map2 ( - ) a b out
"""
RGB = np.dtype([(name, np.float32) for name in "rgb"])


def test_maps_cover_any_length_on_any_grid(executor):
    program = executor.load(MAPS)
    for n in (1, 3, 16, 1003):
        for grid, block in LAUNCHES:
            values = np.arange(n) % 200
            cases = [
                ("same", [values.astype(np.float32)], values + 1),
                ("bytes", [values.astype(np.uint8), np.zeros(n, np.uint8)], values + 1),
                ("widen", [values.astype(np.float16), np.zeros(n, np.int64)], values),
                ("pick", [np.arange(3 * n, dtype=np.float32).view(RGB), np.zeros(n, np.float32)], 3 * np.arange(n) + 1),
                (
                    "less",
                    [np.full(n + 5, 7, np.int32), values.astype(np.int32), np.zeros(n + 2, np.int32)],
                    [*(7 - values), 0, 0],
                ),
            ]
            for name, arrays, expected in cases:
                program[name](*arrays, grid=grid, block=block)
                np.testing.assert_array_equal(arrays[-1], expected, f"{name} of {n} on {grid} x {block}")


@pytest.mark.parametrize("kernel", ["same", "bytes", "less"])
def test_maps_move_sixteen_bytes_at_once(kernel):
    (text,) = sarekc.compile_source(MAPS, target="cuda", kernel=kernel).files.values()
    assert "float4" in text or "int4" in text


def test_loops_visit_each_index_once(executor):
    is_emulated = executor.target == "opencl" or executor.name.endswith("_emulated")
    warp_count = "ignore warp_size; 1" if is_emulated else "Warp.reduce ( + ) 1 / warp_size"
    program = executor.load(
        f"""let%kernel k (threads : int32 vector) (warps : int32 vector) (blocks : int32 vector) (n : int32) =
              Grid.iter n (fun i -> threads.(i) <- threads.(i) + 1);
              Grid.iter_warps n (fun i ->
                  let one = {warp_count} in
                  if lane_id = 0 then warps.(i) <- warps.(i) + one);
              Grid.iter_blocks n (fun i ->
                  let one = Block.reduce ( + ) 1 / block_dim_x in
                  if thread_idx_x = 0 then blocks.(i) <- blocks.(i) + one)"""
    )
    for n in (-1, 0, 1, 70):
        for grid, block in LAUNCHES:
            counts = [np.zeros(72, np.int32) for _ in range(3)]
            program.k(*counts, n, grid=grid, block=round_up(block, executor.warp_size))
            np.testing.assert_array_equal(counts, [np.arange(72) < n] * 3)


def test_the_last_step_may_pass_max_int():
    """No test can afford such a launch, so this gives `Grid`'s own loop a stride that two steps overflow."""
    grid = (Path(sarekc.__file__).parent / "stdlib" / "grid.sarek").read_text()
    out = np.zeros(3, np.int32)
    executor_named("interp").load(
        grid + "let%kernel k (out : int32 vector) = strided 5 1_500_000_000 max_int (fun i -> out.(i lsr 30) <- i)"
    ).k(out, grid=1, block=1)
    assert out.tolist() == [5, 1_500_000_005, 0]
