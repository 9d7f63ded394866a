"""Checks each benchmarked example against a reference, then times it beside its baseline. `make bench` runs this.

It needs a large NVIDIA GPU, torch with its Triton, and nvcc with CUB. It prints the tables of docs/performance.md, and
exits with status 1 if a figure is under its threshold.
"""

from functools import partial
from pathlib import Path

import click
import torch

import sarekc
from benchmarks import device as whole_device
from benchmarks import host_time, launcher_time, tiles
from benchmarks.chart import Bar, chart
from benchmarks.measure import EXAMPLES, Contender, cuda_seconds, tuning
from benchmarks.plain import PLAIN
from benchmarks.report import Report
from benchmarks.tile_workloads import TILE_WORKLOADS
from benchmarks.workloads import ELEMENTS, WORKLOADS, Workload, blank, random
from sarekc.runtime.errors import LaunchError, ToolchainError

_HAND_WRITTEN_THRESHOLD = 0.98
# These kernels are limited by their arithmetic, which differs more between targets than their memory traffic does.
_PORTABLE_THRESHOLDS = {"bias_gelu": 0.50, "dequantise": 0.80}
_MEMORY_BOUND_THRESHOLD = 0.93
_PEER_THRESHOLD = 0.98
_SMALL = 4096
_TABLES = ("plain", "device", "fusion", "host")


def _example(name: str, workload: Workload, device: str) -> Contender:
    return Contender(EXAMPLES / f"{name}.sarek", name, workload, device, tuning=tuning(name, device))


def _elsewhere(report: Report, name: str, workload: Workload, device: str, cuda_time: float) -> str:
    try:
        contender = _example(name, workload, device)
    except (LaunchError, ToolchainError) as failure:
        report.misses.append(f"{workload.title} on {device}: {failure}")
        return "not run"
    return report.ratio(f"{workload.title} on {device}", cuda_time / contender.seconds(), _MEMORY_BOUND_THRESHOLD)


def _against_hand_written(report: Report, workload: Workload, ratio: float) -> str:
    return report.ratio(f"{workload.title} against hand-written CUDA", ratio, _HAND_WRITTEN_THRESHOLD)


def _kernels(report: Report, names: list[str], ceiling: float) -> list[Bar]:
    bars = []
    report.table(
        "Kernel", "CUDA", "vs. copy", "Baseline", "Ratio", "Threshold", "vs. hand-written CUDA", "Vulkan", "OpenCL"
    )
    for name in names:
        workload = WORKLOADS[name]()
        ours = _example(name, workload, "cuda")
        others = {workload.baseline_name: workload.baseline}
        if workload.hand_written:
            others["hand-written CUDA"] = workload.hand_written
        for who, job in others.items():
            workload.checked(job, who)
        time, baseline_time, *hand_written_time = cuda_seconds([ours, *others.values()])
        report.row(
            workload.title,
            workload.speed(time),
            f"{workload.rate(time) / ceiling:.2f}",
            workload.baseline_name,
            report.ratio(workload.title, baseline_time / time, workload.threshold),
            f"{workload.threshold:.2f}",
            _against_hand_written(report, workload, hand_written_time[0] / time) if hand_written_time else "",
            *(_elsewhere(report, name, workload, device, time) for device in ("vulkan", "opencl")),
        )
        bars.append(Bar(workload.title, workload.baseline_name, baseline_time / time))
    return bars


def _plain_kernels(report: Report) -> list[Bar]:
    bars = []
    report.table("Plain kernel", "CUDA", "Peer", "Ratio", "Without -O", "Vulkan", "OpenCL")
    for make in PLAIN:
        plain = make()
        jobs = [plain.load("cuda", optimise)[1] for optimise in (True, False)]
        peers = {"torch": plain.peer, "torch.compile": torch.compile(plain.peer, dynamic=False)}
        expected = plain.results(plain.peer)
        for job in [*jobs, *peers.values()]:
            torch.testing.assert_close(plain.results(job), expected)
        elsewhere = {device: plain.seconds_elsewhere(device, expected) for device in ("vulkan", "opencl")}
        time, portable, *peer_times = cuda_seconds([partial(job, *plain.arguments) for job in [*jobs, *peers.values()]])
        threshold = _PORTABLE_THRESHOLDS.get(plain.kernel, _MEMORY_BOUND_THRESHOLD)
        peer_time, peer = min(zip(peer_times, peers, strict=True))
        report.row(
            plain.title,
            f"{time * 1e6:,.0f} µs",
            peer,
            report.ratio(f"plain {plain.title}", peer_time / time, _PEER_THRESHOLD),
            f"{peer_time / portable:.2f}",
            *(
                report.ratio(f"plain {plain.title} on {device}", time / seconds, threshold)
                for device, seconds in elsewhere.items()
            ),
        )
        bars.append(Bar(f"plain {plain.title}", peer, peer_time / time))
    return bars


def _fusion(report: Report) -> None:
    def compare(title: str, name: str, arguments: list, check, threshold: float, copy=None, **timing: int) -> None:
        jobs = []
        for fuse in (False, True):
            routine = sarekc.load(EXAMPLES / f"fused_{name}.sarek", device="cuda", fuse=fuse)[name]
            jobs.append(lambda routine=routine: routine(*arguments))
            check(jobs[-1])
        apart, fused, *copy_time = cuda_seconds([*jobs, copy] if copy else jobs, **timing)
        report.row(
            title,
            f"{apart * 1e6:,.1f} µs",
            f"{fused * 1e6:,.1f} µs",
            report.ratio(title, apart / fused, threshold),
            f"{threshold}",
            report.ratio(f"{title} against a copy", copy_time[0] / fused, _PEER_THRESHOLD) if copy else "",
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

    report.table("Pipeline", "Unfused", "Fused", "Ratio", "Threshold", "vs. copy")
    compare(f"eight launches of {_SMALL:,} elements", "batch", [*small, 0.125], check_batch, 5, repeats=3, batch=16)
    compare("four stages over 2^28 elements", "chain", [x, out, 2.0, 0.5], check_chain, 3, lambda: out.copy_(x))


def _host_time(report: Report) -> None:
    """A custom op also pays for torch's dispatcher, which a bare Triton launch does not, so it has no threshold."""
    times = host_time.measure()
    report.table("Launch from Python", "Host time", "Triton", "Ratio")
    for case, time in times.items():
        who, _, change = case.partition(", ")
        if who != "Triton":
            peer = times[f"Triton, {change}"]
            ratio = report.ratio(f"host time of a {case}", peer / time, 0 if who == "custom op" else 1)
            report.row(case, f"{time:.1f} µs", f"{peer:.1f} µs", ratio)
    report.table("Each launch of a loop", "Launches", "Host time", "Until done")
    for launches in host_time.LOOP_LAUNCHES:
        for case, (host, whole) in host_time.loop_times(launches).items():
            report.row(case, f"{launches:,}", f"{host:.2f} µs", f"{whole:.2f} µs")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*WORKLOADS, *TILE_WORKLOADS, *_TABLES]))
@click.option("--chart", "chart_path", type=click.Path(path_type=Path), help="Draw the ratios in this SVG file.")
def main(names: tuple[str, ...], chart_path: Path | None) -> None:
    report, card = Report(), torch.cuda.get_device_name()
    ceiling = 8 * ELEMENTS / cuda_seconds([lambda: blank(ELEMENTS).copy_(random(ELEMENTS))])[0] / 1e9
    print(f"{card}, torch {torch.__version__}. A device copy moves {ceiling:,.0f} GB/s.")
    bars = []
    if chosen := [name for name in TILE_WORKLOADS if name in names or not names]:
        bars += tiles.table(report, chosen, tiles.Choices())
    if chosen := [name for name in WORKLOADS if name in names or not names]:
        bars += _kernels(report, chosen, ceiling)
    if "plain" in names or not names:
        bars += _plain_kernels(report)
    if chart_path:
        chart_path.write_text(chart(bars, card), encoding="utf-8")
    if "device" in names or not names:
        whole_device.table(report)
    if "fusion" in names or not names:
        _fusion(report)
    if "host" in names or not names:
        _host_time(report)
        launcher_time.measure(report)
    report.finish()


if __name__ == "__main__":
    main()
