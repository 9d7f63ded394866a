"""Checks each benchmarked example against a reference, then times it beside its peer. `make bench` runs this.

It needs an NVIDIA GPU with 24 GB, torch, and nvcc with CUB. It prints the tables of docs/performance.md, and exits with
status 1 if a figure is under its floor.
"""

import sys
from pathlib import Path

import click
import torch

import sarekc
from benchmarks.chart import Bar, chart
from benchmarks.measure import EXAMPLES, Contender, cuda_seconds, tuning
from benchmarks.workloads import ELEMENTS, WORKLOADS, Workload, blank, random
from sarekc.runtime.errors import LaunchError, ToolchainError

_TWIN_FLOOR = 0.98
_PORTABLE_FLOORS = {"matmul": 0.80, "matmul_f16": 0.0}
_MEMORY_BOUND_FLOOR = 0.93
_SMALL = 4096


class Report:
    def __init__(self) -> None:
        self.misses: list[str] = []

    def ratio(self, what: str, value: float, floor: float) -> str:
        if value < floor:
            self.misses.append(f"{what}: {value:.3f}, under {floor}")
        return f"{value:.3f}"

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def table(self, *headings: str) -> None:
        print()
        self.row(*headings)
        print("|---" * len(headings) + "|")


def _check_rival(workload: Workload, job, who: str) -> None:
    workload.output.zero_()
    result = job()
    if who != "copy":
        workload.check(workload.output if result is None else result, who)


def _elsewhere(report: Report, name: str, workload: Workload, device: str, cuda_time: float) -> str:
    try:
        contender = Contender(name, workload, device, tuning(name, device))
        contender.check()
    except sarekc.CompileError:
        if (name, device) == ("matmul_f16", "opencl"):
            return "refused"
        raise
    except (LaunchError, ToolchainError) as failure:
        report.misses.append(f"{workload.title} on {device}: {failure}")
        return "not run"
    floor = _PORTABLE_FLOORS.get(name, _MEMORY_BOUND_FLOOR)
    return report.ratio(f"{workload.title} on {device}", cuda_time / contender.seconds(), floor)


def _kernels(report: Report, names: list[str], ceiling: float) -> list[Bar]:
    bars = []
    report.table("Kernel", "CUDA", "Of a copy", "Peer", "Ratio", "Floor", "Of its twin", "Vulkan", "OpenCL")
    for name in names:
        workload = WORKLOADS[name]()
        ours = Contender(name, workload, "cuda", tuning(name, "cuda"))
        ours.check()
        rivals = {workload.peer_name: workload.peer} | ({"its twin": workload.twin} if workload.twin else {})
        for who, job in rivals.items():
            _check_rival(workload, job, who)
        time, peer_time, *twin_time = cuda_seconds([ours, *rivals.values()])
        rate = workload.rate(time)
        report.row(
            workload.title,
            f"{rate:,.{0 if rate > 100 else 1}f} {workload.unit}",
            f"{rate / ceiling:.2f}" if workload.unit == "GB/s" else "",
            workload.peer_name,
            report.ratio(workload.title, peer_time / time, workload.floor),
            f"{workload.floor:.2f}",
            report.ratio(f"{workload.title}'s twin", twin_time[0] / time, _TWIN_FLOOR) if twin_time else "",
            *(_elsewhere(report, name, workload, device, time) for device in ("vulkan", "opencl")),
        )
        bars.append(Bar(workload.title, workload.peer_name, peer_time / time))
    return bars


def _fusion(report: Report) -> None:
    def compare(title: str, name: str, arguments: list, check, floor: float, **timing: int) -> None:
        jobs = []
        for fuse in (False, True):
            routine = sarekc.load(EXAMPLES / f"fused_{name}.sarek", device="cuda", fuse=fuse)[name]
            jobs.append(lambda routine=routine: routine(*arguments))
            check(jobs[-1])
        apart, fused = cuda_seconds(jobs, **timing)
        report.row(
            title,
            f"{apart * 1e6:,.1f} µs",
            f"{fused * 1e6:,.1f} µs",
            report.ratio(title, apart / fused, floor),
            f"{floor}",
        )

    x, out = random(ELEMENTS), blank(ELEMENTS)
    small = [random(_SMALL, seed).clone() for seed in range(16)]

    def check_chain(job) -> None:
        out.zero_()
        job()
        torch.testing.assert_close(out, (2 * x + 0.5).relu().square())

    def check_batch(job) -> None:
        expected = [weights - 0.125 * gradient for weights, gradient in zip(small[::2], small[1::2], strict=True)]
        job()
        torch.testing.assert_close(small[::2], expected)

    report.table("Pipeline", "Unfused", "Fused", "Ratio", "Floor")
    compare(f"eight launches of {_SMALL:,} elements", "batch", [*small, 0.125], check_batch, 5, repeats=3, batch=16)
    compare("four stages over 2^28 elements", "chain", [x, out, 2.0, 0.5], check_chain, 3, rounds=3)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*WORKLOADS, "fusion"]))
@click.option("--chart", "chart_path", type=click.Path(path_type=Path), help="Draw the ratios in this SVG file.")
def main(names: tuple[str, ...], chart_path: Path | None) -> None:
    report, card = Report(), torch.cuda.get_device_name()
    ceiling = 8 * ELEMENTS / cuda_seconds([lambda: blank(ELEMENTS).copy_(random(ELEMENTS))])[0] / 1e9
    print(f"{card}, torch {torch.__version__}. A device copy moves {ceiling:,.0f} GB/s.")
    bars = _kernels(report, [name for name in WORKLOADS if name in names or not names], ceiling)
    if chart_path:
        chart_path.write_text(chart(bars, card), encoding="utf-8")
    if "fusion" in names or not names:
        _fusion(report)
    for miss in report.misses:
        print(f"Missed: {miss}")
    sys.exit(bool(report.misses))


if __name__ == "__main__":
    main()
