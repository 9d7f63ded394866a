"""Measures the host's time for a launch on torch CUDA tensors, beside a Triton kernel with the same signature.

Run `python -m benchmarks.host_time`. With `--profile` it also shows where our calls spend their time.

The clock covers only the calls. A batch is far shorter than the driver's queue, and the GPU is idle when it starts, so
no call ever waits for the GPU. The cases take turns, so that a slow spell of the machine touches them all alike.

A pipeline's loop of small launches is measured apart, on each API. There the GPU may hold the host back.
"""

import argparse
import cProfile
import pstats
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from statistics import median

import numpy as np
import torch
import triton
import triton.language as tl

import sarekc
from sarekc.runtime.devices import open_device

LENGTH = 8192
ROWS = 32
CALLS_IN_A_BATCH = 200
BATCHES = 25
TRITON_BLOCK = 1024
LOOP_LAUNCHES = (10_000, 100)
LOOP_CALLS = 7

SOURCE = """
let%kernel axpy (a : float32) (x : float32 vector) (y : float32 vector) (out : float32 vector) (n : int32) =
  out.(global_idx_x) <- (a *. x.(global_idx_x)) +. y.(global_idx_x)
[@@cover n] [@@requires n <= Vector.length out && Vector.length x = Vector.length y]

let%kernel generic (a : float32) (x : 'a vector) (y : 'a vector) (out : 'a vector) (n : int32) =
  out.(global_idx_x) <- cast ((a *. Float32.cast x.(global_idx_x)) +. Float32.cast y.(global_idx_x))
[@@cover n] [@@requires n <= Vector.length out && Vector.length x = Vector.length y] [@@types float16, float32]

let%kernel scale (a : float32) (x : float32 vector) (out : float32 vector) = out.(global_idx_x) <- a *. x.(global_idx_x)

let%kernel add (x : float32 vector) (y : float32 vector) (out : float32 vector) =
  out.(global_idx_x) <- x.(global_idx_x) +. y.(global_idx_x)

let%pipeline fused (a : float32) (x : float32 vector) (y : float32 vector) (out : float32 vector) (n : int32) =
  let scaled = Vector.create Float32 (Vector.length x) in
  scale a x scaled;
  add scaled y out
[@@requires n = Vector.length out]

let%kernel matrices (a : float32) (x : float32 matrix) (y : float32 matrix) (out : float32 matrix) (n : int32) =
  let i = global_idx_y and j = global_idx_x in
  out.{i, j} <- (a *. x.{i, j}) +. y.{i, j}
[@@cover Matrix.cols out, n] [@@requires n <= Matrix.rows out && Matrix.cols x = Matrix.cols y]
"""

LOOP_SOURCE = """
let%kernel step (a : int32 vector) (b : int32 vector) (k : int32) =
  b.(global_idx_x) <- a.((global_idx_x + 1) mod Vector.length a) + k

let%pipeline steps (a : int32 vector) (b : int32 vector) (n : int32) (k : int32) =
  for _ = 1 to n / 2 do step a b k; step b a k done

let%pipeline counted (a : int32 vector) (b : int32 vector) (n : int32) (k : int32) =
  for i = 1 to n / 2 do step a b (k + i); step b a (k - i) done
"""


@triton.jit
def triton_axpy(a, x, y, out, n, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, a * tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


def launch_triton(a, x, y, out, n):
    triton_axpy[((n + TRITON_BLOCK - 1) // TRITON_BLOCK,)](a, x, y, out, n, TRITON_BLOCK)


def cases() -> dict[str, tuple[Callable, list[tuple]]]:
    """Each case's function, and the arguments of each of its calls. What is said to be new never repeats in a pass."""
    calls = range(CALLS_IN_A_BATCH * BATCHES)
    x, y, out = (torch.rand(LENGTH, device="cuda") for _ in range(3))
    pools = [torch.rand(LENGTH + 4 * len(calls), device="cuda") for _ in range(3)]
    changes = {
        "same arguments": [(2.0, x, y, out, LENGTH) for _ in calls],
        "new scalar": [(1.0 + call / 64, x, y, out, LENGTH) for call in calls],
        "new tensors": [(2.0, *(pool[4 * call : 4 * call + LENGTH] for pool in pools), LENGTH) for call in calls],
        "new lengths": [(2.0, x[call:], y[call:], out[call:], LENGTH - call) for call in calls],
        "new grid scalar": [(2.0, x, y, out, LENGTH - call) for call in calls],
    }
    slices = [torch.rand(ROWS, 2 * LENGTH // ROWS, device="cuda")[:, : LENGTH // ROWS] for _ in range(3)]
    program = sarekc.load_source(SOURCE, device="cuda")
    operator = sarekc.custom_op("sarek_host_time::axpy", program.axpy)
    return {
        **{f"kernel, {change}": (program.axpy, arguments) for change, arguments in changes.items()},
        "kernel on matrices, new scalar": (program.matrices, [(1.0 + call / 64, *slices, ROWS) for call in calls]),
        "generic kernel, new scalar": (program.generic, changes["new scalar"]),
        "fused pipeline, new scalar": (program.fused, changes["new scalar"]),
        "custom op, new scalar": (operator, changes["new scalar"]),
        **{f"Triton, {change}": (launch_triton, arguments) for change, arguments in changes.items()},
    }


def warm_up(name: str, function: Callable, calls: list[tuple]) -> None:
    """Makes every call once, since Triton compiles again for some values, and then checks the result of one."""
    for arguments in calls:
        function(*arguments)
    a, x, y, out, n = calls[-1]
    out.zero_()
    function(a, x, y, out, n)
    torch.testing.assert_close(out[:n], a * x[:n] + y[:n], msg=f"{name} gave a wrong result")


def microseconds_a_call(function: Callable, calls: list[tuple]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for arguments in calls:
        function(*arguments)
    return (time.perf_counter() - start) / len(calls) * 1e6


def measure() -> dict[str, float]:
    """The microseconds that a call takes on the host in each case, as the median of the batches."""
    prepared = cases()
    for name, (function, calls) in prepared.items():
        warm_up(name, function, calls)
    samples: dict[str, list[float]] = {name: [] for name in prepared}
    for first in range(0, CALLS_IN_A_BATCH * BATCHES, CALLS_IN_A_BATCH):
        for name, (function, calls) in prepared.items():
            samples[name].append(microseconds_a_call(function, calls[first : first + CALLS_IN_A_BATCH]))
    return {name: median(times) for name, times in samples.items()}


def loop_times(launches: int) -> dict[str, tuple[float, float]]:
    """The microseconds for each launch of a loop, until the call returns and until the GPU has finished."""

    def timed(routine: Callable, vectors: list, scalars: Iterable[int]) -> tuple[float, float]:
        samples, total = [], 0
        for k in scalars:
            torch.cuda.synchronize()
            start = time.perf_counter()
            routine(*vectors, launches, k)
            returned = time.perf_counter()
            torch.cuda.synchronize()
            samples.append((returned - start, time.perf_counter() - start))
            total += launches * k
        found = vectors[0].tolist() if torch.is_tensor(vectors[0]) else vectors[0].read().tolist()
        assert found == [total] * LENGTH, "a loop gave a wrong result"
        host, whole = (median(times) / launches * 1e6 for times in zip(*samples, strict=True))
        return host, whole

    def tensors() -> list:
        return [torch.zeros(LENGTH, dtype=torch.int32, device="cuda") for _ in range(2)]

    program, new = sarekc.load_source(LOOP_SOURCE, device="cuda"), range(1, LOOP_CALLS + 1)
    times = {
        "CUDA, same arguments": timed(program.steps, tensors(), [-1] * LOOP_CALLS),
        "CUDA, new scalar": timed(program.steps, tensors(), new),
        "CUDA, counter as an argument": timed(program.counted, tensors(), new),
    }
    program.device.uses_graphs = False
    try:
        times["CUDA, without graphs"] = timed(program.steps, tensors(), new)
    finally:
        program.device.uses_graphs = True
    for name in ("OpenCL", "Vulkan"):
        with suppress(sarekc.ToolchainError):
            if (device := open_device(name.lower())).is_gpu:
                buffers = [device.allocate(np.int32, LENGTH) for _ in range(2)]
                times[name] = timed(sarekc.load_source(LOOP_SOURCE, device).steps, buffers, new)
    return times


def profile() -> None:
    prepared = cases()
    for name in ("kernel, new scalar", "kernel, new grid scalar", "custom op, new scalar"):
        function, calls = prepared[name]
        warm_up(name, function, calls)
        with cProfile.Profile() as profiler:
            microseconds_a_call(function, calls)
        print(f"\n{name}, {len(calls):,} calls")
        pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(14)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--profile", action="store_true", help="also print profiles of our calls")
    wants_profile = parser.parse_args().profile
    times = measure()
    if wants_profile:
        profile()
    for name, microseconds in times.items():
        print(f"{name:32}{microseconds:6.1f} us")
    for launches in LOOP_LAUNCHES:
        print(f"\nEach launch of a loop of {launches:,}: until the call returns, and until the GPU has finished")
        for name, (host, whole) in loop_times(launches).items():
            print(f"{name:32}{host:6.2f} us{whole:8.2f} us")


if __name__ == "__main__":
    main()
