"""Checks and times the examples that use tiles, beside their peers and Triton. `make bench` runs all of it.

To try other constants, name a row and their values, as in `python -m benchmarks.tiles matmul --alone -d cuda -D
tile_n=128,256`. Each row has a process of its own, so that a fault on the GPU loses no other.
"""

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import click

from benchmarks.chart import Bar
from benchmarks.measure import EXAMPLES, KERNELS, Contender, cuda_seconds, tuning
from benchmarks.report import Report
from benchmarks.tile_workloads import TILE_WORKLOADS, Rival, TileWorkload

DEVICES = ("cuda", "vulkan", "opencl")
_HAND_TUNED = KERNELS / "hand_tuned"


@dataclass(frozen=True)
class Choices:
    """Each of `variants` overrides some constants, and gets a line. `is_alone` leaves out all rivals but the peer."""

    devices: tuple[str, ...] = DEVICES
    variants: tuple[dict[str, str], ...] = ({},)
    is_alone: bool = False
    optimise: bool = True
    seconds: int = 300


class _Row:
    def __init__(self, row: TileWorkload, choices: Choices) -> None:
        self.row, self.workload, self.choices = row, row.workload, choices
        self.report, self.bars = Report(), []

    def _checked(self, who: str, make: Callable):
        """What `make` gives, or None if it fails."""
        try:
            return make()
        except Exception as failure:
            traceback.print_exc(limit=-3)
            self.report.misses.append(f"{self.workload.title}, {who}: {str(failure)[:200]!r}")
            return None

    def _ours(self, device: str, defines: dict[str, str], optimise: bool) -> Contender | None:
        path, kernel = EXAMPLES / f"{self.row.example}.sarek", self.row.kernel
        options = {"tuning": tuning(kernel, device), "defines": defines, "optimise": optimise}
        return self._checked(device, partial(Contender, path, kernel, self.workload, device, **options))

    def _hand_tuned(self, device: str) -> Contender | None:
        name = self.row.hand_tuned
        if name is None or self.choices.is_alone or (name, device) == ("matmul_f16", "opencl"):
            return None
        workload = replace(self.workload, arguments=(*self.workload.arguments, *self.row.sizes))
        make = partial(Contender, _HAND_TUNED / f"{name}.sarek", name, workload, device)
        return self._checked(f"hand-tuned on {device}", partial(make, tuning=tuning(name, device, _HAND_TUNED)))

    def _right_jobs(self, rival: Rival) -> Rival:
        checked = (self._checked(rival.name, partial(self.workload.checked, job, rival.name)) for job in rival.jobs)
        return replace(rival, jobs=[job for job in checked if job])

    def _rivals(self) -> list[Rival]:
        """The peer comes first."""
        peer = Rival(self.workload.baseline_name, [self.workload.baseline], self.workload.threshold)
        rivals = [self._right_jobs(each) for each in (peer, *(() if self.choices.is_alone else self.row.rivals))]
        return rivals + [Rival("hand-tuned", [each]) for each in [self._hand_tuned("cuda")] if each]

    def _on_cuda(self, title: str, defines: dict[str, str], rivals: list[Rival]) -> tuple[float | None, list[str]]:
        ours = self._ours("cuda", defines, self.choices.optimise)
        if ours is None:
            return None, ["failed"] + [""] * 6
        is_fast = ours.entry != self.row.kernel
        portable = self._ours("cuda", defines, False) if is_fast and not self.choices.is_alone else None
        jobs = [ours, *([portable] if portable else []), *(job for rival in rivals for job in rival.jobs)]
        times = dict(zip(jobs, cuda_seconds(jobs), strict=True))
        best = [min(map(times.get, rival.jobs), default=float("nan")) for rival in rivals]
        peer = best[0]
        to_peer, *to_others = (
            self.report.ratio(f"{title} against {rival.name}", time / times[ours], rival.threshold)
            for rival, time in zip(rivals, best, strict=True)
        )
        self.bars.append(Bar(title, rivals[0].name, peer / times[ours]))
        return times[ours], [
            self.workload.speed(times[ours]),
            ours.entry,
            rivals[0].name,
            to_peer,
            f"{rivals[0].threshold:.2f}" if rivals[0].threshold else "",
            ", ".join(f"{ratio} of {rival.name}" for ratio, rival in zip(to_others, rivals[1:], strict=True)),
            f"{peer / times[portable]:.3f}" if portable else "",
        ]

    def _elsewhere(self, title: str, device: str, defines: dict[str, str], cuda_time: float | None) -> str:
        if device not in self.choices.devices:
            return ""
        if (ours := self._ours(device, defines, self.choices.optimise)) is None:
            return "failed"
        time, what = ours.seconds(), f"{title} on {device}"
        parts = [self.workload.speed(time)]
        if cuda_time:
            parts.append(f"{self.report.ratio(what, cuda_time / time, self.row.portable_threshold)} of CUDA")
        if hand_tuned := self._hand_tuned(device):
            threshold = float(device == "vulkan" and self.row.example == "matmul")
            ratio = self.report.ratio(f"{what} against hand-tuned", hand_tuned.seconds() / time, threshold)
            parts.append(f"{ratio} of hand-tuned")
        return ", ".join(parts)

    def run(self) -> None:
        rivals = self._rivals() if "cuda" in self.choices.devices else []
        for defines in self.choices.variants:
            title = " ".join([self.workload.title, *(f"{name}={value}" for name, value in defines.items())])
            time, cells = self._on_cuda(title, defines, rivals) if rivals else (None, [""] * 7)
            elsewhere = [self._elsewhere(title, device, defines, time) for device in ("vulkan", "opencl")]
            self.report.row(title, *cells, *elsewhere)


def _run_row(name: str, choices: Choices) -> tuple[list[str], list[Bar]]:
    # A kernel that hangs cannot be interrupted, so the alarm ends the process.
    signal.alarm(choices.seconds)
    row = _Row(TILE_WORKLOADS[name](), choices)
    row.run()
    return row.report.misses, row.bars


def table(report: Report, names: Sequence[str], choices: Choices) -> list[Bar]:
    # The server imports torch once for all rows, and never touches the GPU, so its children can.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.tile_workloads", "benchmarks.measure"])
    report.table(
        "Tile kernel", "CUDA", "Entry", "Peer", "Ratio", "Threshold", "Beside others", "Without -O", "Vulkan", "OpenCL"
    )
    bars = []
    for name in names:
        try:
            with ProcessPoolExecutor(1, context) as child:
                misses, own_bars = child.submit(_run_row, name, choices).result()
        except Exception as failure:
            print(f"{name}: {failure!r}", file=sys.stderr)
            misses, own_bars = [f"{name} did not finish"], []
        report.misses += misses
        bars += own_bars
    return bars


def _variants(context: click.Context, parameter: click.Parameter, defines: Sequence[str]) -> tuple[dict, ...]:
    if not all("=" in each for each in defines):
        raise click.BadParameter("write NAME=VALUE, or NAME=VALUE,VALUE")
    values = {name: listed.split(",") for name, _, listed in (each.partition("=") for each in defines)}
    return tuple(dict(zip(values, chosen, strict=True)) for chosen in product(*values.values()))


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TILE_WORKLOADS)))
@click.option("-d", "--device", "devices", multiple=True, default=DEVICES, type=click.Choice(DEVICES))
@click.option("-D", "variants", multiple=True, callback=_variants, help="NAME=VALUE,... Every combination is timed.")
@click.option("--alone", "is_alone", is_flag=True, help="Time only the example and its peer.")
@click.option("--optimise/--no-optimise", default=True, help="Whether to use fast entries.")
@click.option("--seconds", default=Choices.seconds, show_default=True, help="The time after which a row is given up.")
def main(names: tuple[str, ...], **choices) -> None:
    report = Report()
    table(report, names or list(TILE_WORKLOADS), Choices(**choices))
    report.finish()


if __name__ == "__main__":
    main()
