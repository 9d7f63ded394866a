"""`Warp` and `Block`, with an operator that shows any mistake of order."""

import itertools

import numpy as np
import pytest

from tests.support.executors import executor_named

ROUNDS, BLOCKS = 2, 2
LINE = np.dtype([("slope", np.uint32), ("offset", np.uint32)])
IDENTITY = (1, 0)
RESULTS = ("reduce", "scan", "exclusive_scan", "prefix", "total", "broadcast")

# The loop has no barrier of its own, and the conditions compile only if the results are known to be uniform.
KERNEL = """
type line = { slope : uint32; offset : uint32 }

let compose f g = { slope = f.slope * g.slope; offset = (f.offset * g.slope) + g.offset }
let identity = { slope = 1; offset = 0 }

let%kernel k (lines : line vector) (out : line vector) (rounds : int32) (chosen : int32) =
  let threads = block_dim_x * block_dim_y in
  for round = 0 to rounds - 1 do
    let i = (((round * grid_dim_x) + block_idx_x) * threads) + (thread_idx_y * block_dim_x) + thread_idx_x in
    let put k line = out.((k * Vector.length lines) + i) <- line in
    let x = lines.(i) in
    let reduced = MODULE.reduce compose x in
    put 0 reduced;
    put 1 (MODULE.scan compose x);
    put 2 (MODULE.exclusive_scan compose identity x);
    let prefix, total = MODULE.scan_with_total compose identity x in
    put 3 prefix;
    put 4 total;
    let one = MODULE.broadcast x chosen in
    put 5 one;
    UNIFORM
  done
"""
UNIFORM = "if reduced.slope = 0 || total.slope = 0 || one.slope = 0 then {} ()"


def compose(f, g):
    return (f[0] * g[0] % 2**32, (f[1] * g[0] + g[1]) % 2**32)


def check(executor, module, block, width, *, is_fixed, **options):
    threads = block[0] * block[1]
    group = width if module == "Warp" else threads
    lines = (np.random.default_rng(threads).integers(0, 2**32, 2 * ROUNDS * BLOCKS * threads, np.uint32) | 1).view(LINE)
    chosen, expected = group * 2 // 3, {name: [] for name in RESULTS}
    for values in lines.reshape(-1, group).tolist():
        *before, total = itertools.accumulate(values, compose, initial=IDENTITY)
        columns = ([total] * group, [*before[1:], total], before, before, [total] * group, [values[chosen]] * group)
        for name, column in zip(RESULTS, columns, strict=True):
            expected[name] += column
    # Emulated warps, and all of WGSL's, can wait only under block-uniform control.
    wait = "barrier" if module == "Block" else "ignore" if executor.target in ("opencl", "wgsl") else "warp_barrier"
    text = KERNEL.replace("MODULE", module).replace("UNIFORM", UNIFORM.format(wait))
    out = np.zeros((len(RESULTS), len(lines)), LINE)
    program = executor.load(text + (f"[@@block {block[0]}, {block[1]}]" if is_fixed else ""), **options)
    program.k(lines, out.ravel(), ROUNDS, chosen, grid=BLOCKS, block=block)
    assert dict(zip(RESULTS, out.tolist(), strict=True)) == expected


def test_warp(executor):
    check(executor, "Warp", (64, 2), executor.warp_size, is_fixed=False)


@pytest.mark.parametrize(("block", "is_fixed"), [((32, 3), False), ((16, 20), True)], ids=["any shape", "fixed"])
def test_block(executor, block, is_fixed):
    block = block if is_fixed else (max(block[0], executor.warp_size), block[1])
    if executor.name.startswith("chromium"):
        # SwiftShader has at most 256 threads in a block.
        block = (block[0], min(block[1], 14))
    check(executor, "Block", block, executor.warp_size, is_fixed=is_fixed)


@pytest.mark.parametrize("width", [1, 2, 4, 16, 64])
@pytest.mark.parametrize("module", ["Warp", "Block"])
def test_every_width(module, width):
    check(executor_named("interp"), module, (8, 24), width, is_fixed=width % 16 == 0, warp_size=width)


@pytest.mark.parametrize("block", [(32, 1), (1024, 1)])
def test_one_warp_and_as_many_warps_as_lanes(block):
    check(executor_named("interp"), "Block", block, 32, is_fixed=False)
