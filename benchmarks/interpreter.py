"""Times the interpreter with race detection on, and exits with status 1 if it is over a time budget."""

import sys
import time

import numpy as np

from sarekc import driver
from sarekc.interpreter.run import run_kernel
from sarekc.syntax.decode import source_from_text

ADD = """
let%kernel add (a : float32 vector) (b : float32 vector) (c : float32 vector) =
  let i = global_thread_id in
  c.(i) <- a.(i) +. b.(i)
"""

MATMUL = """
let tile = 16

let%kernel matmul (a : float32 vector) (b : float32 vector) (c : float32 vector) (n : int32) =
  let%shared (left : float32) = tile * tile in
  let%shared (right : float32) = tile * tile in
  let x = thread_idx_x and y = thread_idx_y in
  let sum = mut 0.0 in
  for step = 0 to n / tile - 1 do
    left.(y * tile + x) <- a.(global_idx_y * n + step * tile + x);
    right.(y * tile + x) <- b.((step * tile + y) * n + global_idx_x);
    barrier ();
    for k = 0 to tile - 1 do
      sum := sum +. left.(y * tile + k) *. right.(k * tile + x)
    done;
    barrier ()
  done;
  c.(global_idx_y * n + global_idx_x) <- sum
[@@block tile, tile]
"""


def measure(title, budget, text, arguments, grid, block, expected):
    """Times a kernel whose third argument is its result.

    The budget is for CPU time, which other load does not change.
    """
    (kernel,) = driver.analyse(source_from_text("benchmark.sarek", text), driver.Options()).program.kernels
    wall, processor = time.perf_counter(), time.process_time()
    run_kernel(kernel, arguments, grid, block)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    np.testing.assert_allclose(arguments[2], expected, rtol=1e-5)
    print(f"{title:<36} {wall:8.4f} s elapsed {processor:8.4f} s of processor time (budget {budget} s)")
    return processor <= budget


def main():
    rng = np.random.default_rng(0)
    results = []
    for threads, budget in ((256, 0.01), (1 << 20, 1)):
        a, b, c = rng.random((3, threads), np.float32)
        grid = (threads // 256, 1, 1)
        results.append(measure(f"add, {threads:,} threads", budget, ADD, [a, b, c], grid, (256, 1, 1), a + b))
    side = 256
    a, b, c = rng.random((3, side * side), np.float32)
    product = np.einsum("ik,kj->ij", a.reshape(side, side), b.reshape(side, side)).ravel()
    arguments, grid = [a, b, c, np.int32(side)], (side // 16, side // 16, 1)
    results.append(measure(f"matmul, {side} square, 16x16 tiles", 10, MATMUL, arguments, grid, (16, 16, 1), product))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
