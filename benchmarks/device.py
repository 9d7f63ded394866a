"""Checks and times the one-line pipelines of `Device` beside CUB. `make bench` includes this table.

Run it alone with `python -m benchmarks.device`. It exits with status 1 if a figure is under its threshold.
"""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

import click
import numpy as np
import torch

import sarekc
from benchmarks import baselines, workloads
from benchmarks.measure import KERNELS, Contender, cuda_seconds
from benchmarks.report import Report
from benchmarks.workloads import ELEMENTS, Workload, blank, uniform

_ELSEWHERE = ("vulkan", "opencl")
_SORTS_TIMED = 7


class Times(NamedTuple):
    """The seconds that a call takes: by CUB, and by us on CUDA and on each device of `_ELSEWHERE`."""

    cub: float
    cuda: float
    elsewhere: list[float]


def _times(name: str, workload: Workload, check_the_rest: Callable[[Contender], None] = lambda _: None) -> Times:
    ours, *others = (Contender(KERNELS / "whole_device.sarek", name, workload, each) for each in ("cuda", *_ELSEWHERE))
    for contender in (ours, *others):
        check_the_rest(contender)
    cub, cuda = cuda_seconds([workload.checked(workload.baseline, "CUB"), ours])
    return Times(cub, cuda, [other.seconds() for other in others])


def _filter() -> Times:
    x, out, count = uniform(), blank(ELEMENTS), blank(1, torch.int32)
    kept = x[x < 0.5]
    scratch = blank(2**26, torch.uint8)

    def reference() -> torch.Tensor:
        return torch.nn.functional.pad(kept, (0, ELEMENTS - len(kept)))

    def check_count(contender: Contender) -> None:
        found = contender.arguments[-1]
        assert int((found if contender.device == "cuda" else found.read())[0]) == len(kept), contender.device

    cub = partial(baselines.call, "cub_filter", x, out, blank(2, torch.int32), ELEMENTS, scratch, len(scratch))
    workload = Workload("filter", (x, out, count), out, reference, 6 * ELEMENTS, "CUB", cub, 0.90, tolerance=0.0)
    return _times("filter", workload, check_count)


def _sort() -> Times:
    generator = torch.Generator("cuda").manual_seed(3)
    wide = torch.randint(2**32, (ELEMENTS,), device="cuda", generator=generator)
    keys, expected = wide.int(), wide.sort().values.int()
    out, scratch = blank(ELEMENTS, torch.int32), blank(5 * ELEMENTS, torch.uint8)
    cub = partial(baselines.call, "cub_sort", keys, out, ELEMENTS, scratch, len(scratch))
    cub()
    assert torch.equal(out, expected), "the sort by CUB is wrong"
    on_host = keys.cpu().numpy().view(np.uint32)

    def seconds(device: str) -> float:
        program = sarekc.load(KERNELS / "sorting.sarek", device=device)
        fresh, work = program.device.upload(on_host), program.device.upload(on_host)
        times = []
        for _ in range(_SORTS_TIMED):
            program.refill(fresh, work)
            times.append(program.sort.time_once(work))
        result = torch.from_numpy(work.read().view(np.int32)).cuda()
        assert torch.equal(result, expected), f"the sort on {device} is wrong"
        return median(times)

    return Times(cuda_seconds([cub], rounds=2)[0], seconds("cuda"), [seconds(device) for device in _ELSEWHERE])


# Each row has a title, a threshold and a measurement.
_ROWS: dict[str, tuple[str, float, Callable[[], Times]]] = {
    "reduce": ("`Device.reduce`, float32", 0.99, lambda: _times("reduce", workloads.total())),
    "scan": ("`Device.scan`, float32", 0.95, lambda: _times("scan", workloads.scan())),
    "filter": ("`Device.filter`, float32, half kept", 0.90, _filter),
    "sort": ("`Device.sort_by`, uint32", 0.75, _sort),
}


def table(report: Report, names: tuple[str, ...] = ()) -> None:
    """Every ratio is to CUB's speed. The times include clearing the temporaries."""
    report.table("2^28 elements", "CUDA", "CUB", "Ratio", "Threshold", "Vulkan", "OpenCL")
    for name in names or _ROWS:
        title, threshold, measure = _ROWS[name]
        cub, cuda, elsewhere = measure()
        report.row(
            title,
            f"{cuda * 1e6:,.0f} µs",
            f"{cub * 1e6:,.0f} µs",
            report.ratio(title, cub / cuda, threshold),
            f"{threshold:.2f}",
            *(f"{cub / seconds:.3f}" for seconds in elsewhere),
        )


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(_ROWS)))
def main(names: tuple[str, ...]) -> None:
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}.")
    report = Report()
    table(report, names)
    report.finish()


if __name__ == "__main__":
    main()
