"""Defines the examples that are timed on the CPU: their inputs, NumPy's results, and the thresholds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks import cpu_numba

VEC = np.dtype([(axis, np.float32) for axis in "xyz"])
BODY = np.dtype([("position", VEC), ("velocity", VEC), ("mass", np.float32)])


@dataclass(frozen=True)
class Workload:
    """One call of an example, which leaves `expected` in `output`.

    `over_pocl` is the lowest acceptable speed relative to PoCL; a row without one has no thresholds. A `tolerance` of
    zero asks for the exact result, which also rules out Numba's `fastmath`.
    """

    title: str
    arguments: tuple
    output: np.ndarray
    expected: np.ndarray
    loops: Callable
    loop_arguments: tuple
    over_pocl: float | None
    tolerance: float = 1e-4

    def check(self, result: np.ndarray, who: str) -> None:
        """Checks the largest error of any element, relative to the root mean square of the expected result."""
        numbers = result.view(np.float32) if result.dtype == BODY else result
        expected = self.expected.reshape(-1).astype(np.float64)
        error = np.abs(numbers.reshape(-1) - expected).max() / np.sqrt(np.square(expected).mean())
        if not error <= self.tolerance:
            raise AssertionError(f"{self.title} by {who} is wrong: its error is {error:.3g}")


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).random(shape, np.float32)


def _sum_of(millions: int, over_pocl: float | None) -> Workload:
    a, b, c = _random(3, millions << 20)
    return Workload(f"vector add, {millions}M", (a, b, c), c, a + b, cpu_numba.vector_add, (a, b, c), over_pocl)


def vector_add() -> Workload:
    return _sum_of(32, 1.5)


def short_vector_add() -> Workload:
    """Python's part of the launch is a tenth of this one, since each run leaves that code out of the caches."""
    return _sum_of(4, None)


def stencil() -> Workload:
    (heat, following), rate = _random(2, 2048, 2048), np.float32(0.2)
    edged = np.pad(heat.astype(np.float64), 1, "edge")
    flow = edged[1:-1, :-2] + edged[1:-1, 2:] + edged[:-2, 1:-1] + edged[2:, 1:-1] - 4.0 * heat
    arguments = (heat, following, rate)
    return Workload("stencil, 2048²", arguments, following, heat + rate * flow, cpu_numba.stencil, arguments, 2)


def mandelbrot() -> Workload:
    side, limit = 1024, 256
    left, top, pixel = np.float32([-2, -1.5, 3 / side])
    offsets, expected = pixel * np.arange(side, dtype=np.float32), np.zeros(side * side, np.int32)
    c_re, c_im = (each.ravel() for each in np.meshgrid(left + offsets, top + offsets))
    alive, (re, im) = np.arange(side * side), np.zeros((2, side * side), np.float32)
    for _ in range(limit):
        if not (stays := re * re + im * im <= 4).all():
            alive, re, im, c_re, c_im = (each[stays] for each in (alive, re, im, c_re, c_im))
        re, im = re * re - im * im + c_re, 2 * re * im + c_im
        expected[alive] += 1
    steps = np.zeros((side, side), np.int32)
    own, flat = (steps, {"re": left, "im": top}, pixel, limit), (steps, left, top, pixel, limit)
    return Workload("Mandelbrot, 1024², 256 steps", own, steps, expected, cpu_numba.mandelbrot, flat, 5, tolerance=0)


def _product(title: str, over_pocl: float | None) -> Workload:
    a, b, c = _random(3, 512, 512) - np.float32(0.5)
    expected = np.einsum("ik,kj->ij", a.astype(np.float64), b.astype(np.float64))
    return Workload(title, (a, b, c), c, expected, cpu_numba.matmul, (a, b, c), over_pocl)


def matmul_threads() -> Workload:
    return _product("tiled matmul, 512³", 8)


def matmul() -> Workload:
    return _product("matmul with `Tile`, 512³", None)


def nbody() -> Workload:
    (rows, following), dt = _random(2, 4096, 7), np.float32(0.001)
    expected = rows.astype(np.float64)
    positions, masses = expected[:, :3].copy(), expected[:, 6]
    for body in expected:
        apart = positions - body[:3]
        body[3:6] += dt * (masses * (np.square(apart).sum(1) + 0.01) ** -1.5) @ apart
        body[:3] += dt * body[3:6]
    bodies, output = rows.view(BODY).ravel(), following.view(BODY).ravel()
    return Workload("n-body, 4096", (bodies, output, dt), output, expected, cpu_numba.nbody, (rows, following, dt), 4)


WORKLOADS = {
    "vector_add": (vector_add, short_vector_add),
    **{each.__name__: (each,) for each in (stencil, mandelbrot, matmul_threads, matmul, nbody)},
}
"""Under the name of each example's file and kernel."""
