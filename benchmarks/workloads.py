"""Defines the benchmarked examples: their inputs, expected results, baselines and amounts of work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import torch

from benchmarks import baselines

ELEMENTS = 2**28
SIDE = 16384


@dataclass(frozen=True)
class Workload:
    """One benchmark: an example's arguments, its expected result, and the implementations that it is compared with.

    `baseline` and `hand_written` either return their result or leave it in `output`. `threshold` is the lowest
    acceptable speed relative to the baseline. `work` is in bytes of memory traffic, or in floating-point operations if
    `unit` says so. `rounding` is the relative error that the result's own type allows each element.
    """

    title: str
    arguments: tuple
    output: torch.Tensor
    reference: Callable[[], torch.Tensor]
    work: int
    baseline_name: str
    baseline: Callable[[], object]
    threshold: float
    hand_written: Callable[[], object] | None = None
    tolerance: float = 1e-5
    rounding: float = 0.0
    unit: str = "GB/s"

    def rate(self, seconds: float) -> float:
        return self.work / seconds / (1e9 if self.unit == "GB/s" else 1e12)

    def speed(self, seconds: float) -> str:
        rate = self.rate(seconds)
        return f"{rate:,.{0 if rate > 100 else 1}f} {self.unit}"

    @cached_property
    def _expected(self) -> torch.Tensor:
        return self.reference().reshape(-1).double()

    def check(self, result: torch.Tensor, who: str) -> None:
        """Checks the largest error of any element, relative to the root mean square of the expected result."""
        expected = self._expected
        errors = (result.reshape(-1).double() - expected).abs() - self.rounding * expected.abs()
        error = (errors.max() / expected.square().mean().sqrt()).item()
        if not error <= self.tolerance:
            raise AssertionError(f"{self.title} by {who} is wrong: its error is {error:.3g}")

    def checked(self, job: Callable[[], object], who: str) -> Callable[[], object]:
        """Runs a baseline once, checks its result, and returns it. A copy is only a measure of speed."""
        self.output.zero_()
        result = job()
        if who != "copy":
            self.check(self.output if result is None else result, who)
        return job


@cache
def random(count: int, seed: int = 0, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(count, device="cuda", dtype=dtype, generator=torch.Generator("cuda").manual_seed(seed))


@cache
def uniform() -> torch.Tensor:
    return torch.rand(ELEMENTS, device="cuda", generator=torch.Generator("cuda").manual_seed(2))


@cache
def blank(count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.zeros(count, device="cuda", dtype=dtype)


def _cub(name: str, source: torch.Tensor, output: torch.Tensor) -> Callable[[], None]:
    scratch = blank(2**26, torch.uint8)
    return lambda: baselines.call(name, source, output, ELEMENTS, scratch, len(scratch))


def add() -> Workload:
    a, b, c = random(ELEMENTS), uniform(), blank(ELEMENTS)
    return Workload(
        "add",
        (a, b, c),
        c,
        lambda: a.double() + b,
        12 * ELEMENTS,
        "torch",
        lambda: torch.add(a, b, out=c),
        0.99,
        lambda: baselines.call("hand_written_add", a, b, c, ELEMENTS),
    )


def total() -> Workload:
    x, out = uniform(), blank(1)
    return Workload(
        "sum",
        (x, out),
        out,
        lambda: x.double().sum(),
        4 * ELEMENTS,
        "CUB",
        _cub("cub_sum", x, out),
        0.99,
        lambda: baselines.call("hand_written_sum", x, out, ELEMENTS),
    )


def scan() -> Workload:
    x, out = random(ELEMENTS), blank(ELEMENTS)
    baseline = _cub("cub_scan", x, out)
    return Workload(
        "scan", (x, out), out, lambda: x.double().cumsum(0), 8 * ELEMENTS, "CUB", baseline, 0.95, None, 1e-4
    )


def histogram() -> Workload:
    x, out = uniform(), blank(256, torch.int32)
    baseline = _cub("cub_histogram", x, out)
    return Workload(
        "histogram", (x, out), out, lambda: (x * 256).int().bincount(), 4 * ELEMENTS, "CUB", baseline, 0.97, None, 0.0
    )


def matvec() -> Workload:
    a, x, y = random(ELEMENTS), random(SIDE, 1), blank(SIDE)
    matrix = a.view(SIDE, SIDE)
    return Workload(
        "matrix-vector",
        (a, x, y),
        y,
        lambda: matrix.double() @ x.double(),
        4 * ELEMENTS,
        "cuBLAS",
        lambda: torch.mv(matrix, x, out=y),
        0.99,
    )


# The key is the name of the example, which is also the name of its kernel or pipeline.
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "add": add,
    "sum": total,
    "scan": scan,
    "histogram": histogram,
    "matvec": matvec,
}
