"""Which lane each shuffle reads, and the votes, at every warp width."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sarekc.ir.operators import ShuffleOp, VoteOp
from tests.support.capabilities import has
from tests.support.executors import executor_named

THREADS = 128
BLOCKS = [(THREADS, 1, 1), (64, 2, 1)]
THREAD = "thread_idx_x + (block_dim_x * thread_idx_y)"


def source_lane(op, lane, x, width):
    if op is ShuffleOp.INDEX:
        return x % width
    source = {ShuffleOp.DOWN: lane + x, ShuffleOp.UP: lane - x, ShuffleOp.XOR: lane ^ x}[op]
    return source if x >= 0 and 0 <= source < width else lane


def check_shuffles(executor, width, block, attribute="", **options):
    """They are all in one kernel, which PoCL 3 would miscompile if it were allowed to vectorise it."""
    listed = [0, 1, width - 1, width, width + 1, -1, 2 * width + 1, -(2**31), 2**31 - 1]
    varying = np.random.default_rng(width).choice([*listed, *range(width)], THREADS).tolist()
    operands = {f"({x})": [x] * THREADS for x in listed}
    operands |= {f"operands.({k})": [x] * THREADS for k, x in enumerate(listed)}
    operands[f"operands.({len(listed)} + t)"] = varying
    expected = {
        f"{op.value} value {text}": [
            1000 + t - t % width + source_lane(op, t % width, x, width) for t, x in enumerate(values)
        ]
        for op in ShuffleOp
        for text, values in operands.items()
    }
    expected |= {"lane_id": [t % width for t in range(THREADS)], "warp_id": [t // width for t in range(THREADS)]}
    expected["warp_size"] = [width] * THREADS
    out = np.zeros((len(expected), THREADS), np.int32)
    executor.load(
        f"let%kernel k (operands : int32 vector) (out : int32 vector) =\n"
        f"  let t = {THREAD} in let value = 1000 + t in\n"
        + ";\n".join(f"  out.({k * THREADS} + t) <- {text}" for k, text in enumerate(expected))
        + attribute,
        **options,
    ).k(np.array(listed + varying, np.int32), out.ravel(), grid=1, block=block)
    assert dict(zip(expected, out.tolist(), strict=True)) == expected


def check_votes(executor, width, **options):
    flags = np.random.default_rng(width).integers(0, 2, (5, THREADS), dtype=np.int32)
    flags[0], flags[1], flags[2] = 0, 1, np.arange(THREADS) == THREADS - 1
    flags[3] = 1 - flags[2]
    warps = flags.reshape(-1, width)
    by_op = {
        VoteOp.ALL: warps.all(axis=1),
        VoteOp.ANY: warps.any(axis=1),
        VoteOp.BALLOT: np.array(
            [sum(int(flag) << lane for lane, flag in enumerate(warp)) for warp in warps], np.uint64
        ),
    }
    outputs = [np.zeros(flags.size, np.uint64 if op is VoteOp.BALLOT else np.int32) for op in by_op]
    executor.load(
        """let%kernel k (flags : bool vector) (all : bool vector) (any : bool vector) (ballot : uint64 vector) =
             let i = global_idx_x in
             all.(i) <- warp_vote_all flags.(i);
             any.(i) <- warp_vote_any flags.(i);
             ballot.(i) <- warp_ballot flags.(i)""",
        **options,
    ).k(flags.ravel(), *outputs, grid=len(flags), block=THREADS)
    for op, out in zip(by_op, outputs, strict=True):
        np.testing.assert_array_equal(out, np.repeat(by_op[op], width), op.value)


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_shuffles(executor, block):
    check_shuffles(executor, executor.warp_size, block)


def test_shuffles_in_a_fixed_block_whose_rows_are_shorter_than_a_warp(executor):
    check_shuffles(executor, executor.warp_size, (2, THREADS // 2, 1), f"\n[@@block 2, {THREADS // 2}]")


def test_votes(executor):
    check_votes(executor, executor.warp_size)


def test_every_value_type_is_shuffled(executor):
    real = "float64" if has(executor.target, "float64") else "float32"
    dtype = np.dtype([("a", "i8"), ("b", real), ("c", "f2"), ("d", "i1"), ("e", "i4"), ("f", "u4")], align=True)
    values, t = np.zeros(THREADS, dtype), np.arange(THREADS)
    for name, column in zip(dtype.names, (-(t << 33) - t, t / 3, t / 4, t - 100, t % 2, 2**31 + t), strict=True):
        values[name] = column
    out, options = np.zeros_like(values), np.zeros(THREADS, np.int32)
    executor.load(
        f"""type mixed = {{ a : int64; b : {real}; c : float16; d : int8; e : bool; f : uint32 }}
        let%kernel k (values : mixed vector) (out : mixed vector) (options : int32 vector) =
          let t = thread_idx_x in
          let value, option = warp_shuffle_xor (values.(t), if t mod 3 = 0 then Some t else None) 1 in
          out.(t) <- value;
          options.(t) <- match option with Some n -> n | None -> -1"""
    ).k(values, out, options, grid=1, block=THREADS)
    assert out.tolist() == values[t ^ 1].tolist()
    np.testing.assert_array_equal(options, np.where((t ^ 1) % 3 == 0, t ^ 1, -1))


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16, 64])
def test_interpreter_widths(width):
    interpreter = executor_named("interp")
    for block in (*BLOCKS, (4, THREADS // 4, 1)):
        check_shuffles(interpreter, width, block, warp_size=width)
    check_votes(interpreter, width, warp_size=width)


@pytest.mark.parametrize("width", [4, 16])
def test_lavapipe_widths(width):
    """Lavapipe reads its width once in a process. On any other driver this runs at the driver's own."""
    vulkan = executor_named("vulkan")
    expected = width if re.search("llvmpipe|lavapipe", vulkan.device.description) else vulkan.warp_size
    result = subprocess.run(
        [sys.executable, "-m", "tests.registry.test_warp_table", str(expected)],
        env={**os.environ, "LP_NATIVE_VECTOR_WIDTH": str(32 * width)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    for shape in BLOCKS:
        check_shuffles(executor_named("vulkan"), int(sys.argv[1]), shape)
    check_votes(executor_named("vulkan"), int(sys.argv[1]))
