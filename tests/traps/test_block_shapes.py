"""Warps follow the linear thread id in a block of any shape, though some drivers start a subgroup at each row."""

from math import prod

import numpy as np
import pytest

from sarekc.backends.output import Feature
from sarekc.runtime.errors import LaunchError

SHAPES = [(4, 16, 1), (8, 8, 1), (1, 64, 1), (2, 4, 8), (12, 8, 1), (32, 2, 1)]
GRID = (2, 1, 2)
IDS = """
  let t = thread_idx_x + block_dim_x * (thread_idx_y + block_dim_y * thread_idx_z) in
  let i = t + block_dim_x * block_dim_y * block_dim_z * (block_idx_x + grid_dim_x * block_idx_z) in"""
TOGETHER = f"""let%kernel k (x : int32 vector) (o : int32 vector) = {IDS}
  let%shared (s : int32) = 96 in
  s.(t) <- x.(i);
  warp_barrier ();
  o.(7 * i) <- s.(t lxor 1);
  o.(7 * i + 1) <- Block.scan ( + ) x.(i);
  o.(7 * i + 2) <- warp_size * warp_id + lane_id;
  o.(7 * i + 3) <- Int32.of_uint64 (warp_ballot (t mod 3 = 0) lsr (warp_size - 4));
  o.(7 * i + 4) <- (if warp_vote_any (t = 5) then 1 else 0);
  o.(7 * i + 5) <- global_idx_x + 100 * global_idx_y + 10000 * global_idx_z;
  o.(7 * i + 6) <- global_size_x + 100 * global_size_y + 10000 * global_size_z
"""
ONE_WARP = f"""let%kernel k (x : int32 vector) (o : int32 vector) = {IDS}
  if warp_id = 1 then o.(i) <- Warp.reduce ( + ) x.(i)
"""


def expected_together(x, shape, width):
    rows, (across, down, deep) = [], shape
    for number, values in enumerate(x.reshape(-1, prod(shape)).tolist()):
        for t in range(prod(shape)):
            first = t - t % width
            ballot = sum(1 << bit for bit in range(4) if (first + width - 4 + bit) % 3 == 0)
            at = t % across + across * (number % 2), t // across % down, t // (across * down) + deep * (number // 2)
            sizes = 2 * across + 100 * down + 20000 * deep
            place = at[0] + 100 * at[1] + 10000 * at[2]
            rows.append([values[t ^ 1], sum(values[: t + 1]), t, ballot, first <= 5 < first + width, place, sizes])
    return rows


def check_together(kernel, shape, width):
    x = np.random.default_rng(1).integers(0, 100, prod(shape) * prod(GRID), dtype=np.int32)
    o = np.zeros((len(x), 7), np.int32)
    kernel(x, o.ravel(), grid=GRID, block=shape)
    assert o.tolist() == expected_together(x, shape, width), shape


def test_one_kernel_runs_at_every_shape(executor):
    kernel = executor.load(TOGETHER).k
    for shape in SHAPES:
        if executor.warp_size == 64 and prod(shape) % 64:
            with pytest.raises(LaunchError, match="a whole number of warps of 64"):
                check_together(kernel, shape, 64)
        else:
            check_together(kernel, shape, executor.warp_size)


@pytest.mark.parametrize("shape", [(8, 8, 1), (2, 4, 8)], ids=str)
def test_a_fixed_shape(executor, shape):
    check_together(executor.load(TOGETHER + "[@@block {}, {}, {}]".format(*shape)).k, shape, executor.warp_size)


@pytest.mark.parametrize("attribute", ["", "[@@block 4, 16]"])
def test_one_warp_works_alone_in_short_rows(executor, attribute):
    if executor.target and Feature.NATIVE_WARPS not in executor.device.features:
        pytest.skip(f"{executor.name} emulates warps, which takes the whole block")
    x, o, width = np.arange(64, dtype=np.int32), np.zeros(64, np.int32), executor.warp_size
    executor.load(ONE_WARP + attribute).k(x, o, grid=1, block=(4, 16))
    assert o.tolist() == [sum(range(width, 2 * width)) * (t // width == 1) for t in range(64)]


def test_the_device_reports_the_width_that_kernels_see(executor):
    o = np.zeros(64, np.int32)
    executor.load("let%kernel k (o : int32 vector) = o.(thread_idx_x) <- warp_shuffle warp_size 1").k(o, block=64)
    assert o.tolist() == [executor.warp_size] * 64


def test_a_block_of_32_runs_though_its_only_shuffle_is_dropped(executor):
    """Left alone, Intel's runtime would give this kernel sub-groups of 64."""
    o = np.ones(1, np.int32)
    executor.load("let%kernel k (o : int32 vector) = if warp_shuffle_xor 7 0 > 9 then o.(0) <- 2 [@@block 32]").k(o)
    assert o.tolist() == [1]


def test_the_largest_block_may_use_warps(executor):
    """Lavapipe 26.2 takes a request for a subgroup size only in blocks of up to 32 subgroups."""
    threads = min(executor.device.limits.threads, 1024)
    o = np.zeros(threads, np.int32)
    executor.load("let%kernel k (o : int32 vector) = o.(thread_idx_x) <- Block.reduce ( + ) 1").k(o, block=threads)
    assert o.tolist() == [threads] * threads


@pytest.mark.parametrize("is_fixed", [False, True], ids=["free", "fixed"])
@pytest.mark.parametrize("block", [(1, 8, 1), (1, 1, 8), (1, 3, 2), (1, 1, 1)])
def test_the_first_thread_of_a_column_runs_once_before_a_conditional_barrier(executor, block, is_fixed):
    attribute = f"[@@block {', '.join(map(str, block))}]" * is_fixed
    text = f"""let%kernel k (o : int32 vector) (n : int32) = {IDS}
      o.(i) <- o.(i) + 1;
      if n > 0 then (barrier (); o.(i) <- o.(i) + 10 * t) {attribute}"""
    o = np.zeros(prod(block) * prod(GRID), np.int32)
    executor.load(text).k(o, 1, grid=GRID, block=block)
    assert o.tolist() == [1 + 10 * t for t in range(prod(block))] * prod(GRID)
