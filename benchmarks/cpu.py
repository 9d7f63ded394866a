"""Times the examples on the `cpu` device, beside PoCL and Numba. It exits with status 1 if a threshold is missed.

PoCL runs the same Sarek source, on buffers that it already holds. The thresholds apply to its portable entries, and its
better time with or without fast entries is shown too. Numba's better time with or without `fastmath` counts.
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import sarekc
from benchmarks.report import Report
from sarekc.runtime.devices import list_devices, open_device

if TYPE_CHECKING:
    from benchmarks.cpu_workloads import Workload

EXAMPLES = Path(__file__).parent.parent / "examples"
OVER_NUMBA = 0.95
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}

Job = Callable[[], object]


def checked_in_place(workload: "Workload", job: Job, who: str) -> Job:
    """No expected result is all zeros, so an unwritten output is detected."""
    workload.output.fill(0)
    job()
    workload.check(workload.output, who)
    return job


def on_cpu(example: str, workload: "Workload") -> list[Job]:
    routine = sarekc.load(EXAMPLES / f"{example}.sarek", "cpu")[example]
    return [checked_in_place(workload, partial(routine, *workload.arguments), "cpu")]


def on_pocl(example: str, workload: "Workload", device) -> list[list[Job]]:
    """The portable entry, and then the fast one if there is one."""
    arguments = [device.upload(each) if isinstance(each, np.ndarray) else each for each in workload.arguments]
    (output,) = (placed for placed, own in zip(arguments, workload.arguments, strict=True) if own is workload.output)
    jobs = {}
    for optimise in (False, True):
        routine = sarekc.load(EXAMPLES / f"{example}.sarek", device, optimise=optimise)[example]
        output.zero()
        routine(*arguments)
        workload.check(output.read(), "PoCL")
        jobs[tuple(routine.entries(*arguments))] = partial(routine, *arguments)
    return [[job] for job in jobs.values()]


def on_numba(workload: "Workload") -> list[Job]:
    from benchmarks.cpu_numba import compiled

    versions = [compiled(workload.loops, fastmath=fastmath) for fastmath in {False, workload.tolerance > 0}]
    return [checked_in_place(workload, partial(each, *workload.loop_arguments), "Numba") for each in versions]


def least_seconds(contenders: Sequence[Sequence[Job]], rounds: int) -> dict[str, list[float]]:
    """For each clock, the least time of any job of each contender.

    The jobs take turns, so that other load affects all alike. Each runs twice in its turn, and so once on warm caches.
    Every other round is in reverse, since a job gains a fifth from following one that used the same arrays.
    """
    least = {name: [float("inf")] * len(contenders) for name in CLOCKS}
    for number in range(rounds):
        for place, jobs in sorted(enumerate(contenders), reverse=number % 2 == 1):
            for job in (job for job in jobs for _ in range(2)):
                starts = {name: clock() for name, clock in CLOCKS.items()}
                job()
                for name, clock in CLOCKS.items():
                    least[name][place] = min(least[name][place], clock() - starts[name])
    return least


def find_pocl():
    devices = [open_device(each.name) for each in list_devices() if each.is_present and each.name.startswith("opencl")]
    return next((each for each in devices if "Portable Computing Language" in each.description), None)


def main() -> None:
    # Idle threads that spin would be counted as CPU time, and would slow down the contender that comes next.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if find_spec("numba") is None or (pocl := find_pocl()) is None:
        print("Skipping the benchmarks of the cpu device: they need PoCL, and `.venv/bin/pip install -e '.[bench]'`.")
        return
    import numba

    from benchmarks.cpu_workloads import WORKLOADS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", metavar="EXAMPLE", help=f"some of: {', '.join(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument(
        "--clock", choices=CLOCKS, default="wall", help="what the thresholds apply to; cpu suits a busy machine"
    )
    options = parser.parse_args()
    if unknown := set(options.examples) - set(WORKLOADS):
        parser.error(f"there is no example {min(unknown)}")
    print(f"cpu: {open_device('cpu').description}\nPoCL: {pocl.description}")
    print(f"Numba: {numba.__version__}, with {numba.get_num_threads()} threads from {numba.threading_layer()}")

    report, measured = Report(), []
    for example in options.examples or WORKLOADS:
        for workload in (make() for make in WORKLOADS[example]):
            contenders = on_cpu(example, workload), on_numba(workload), *on_pocl(example, workload, pocl)
            measured.append((workload, least_seconds(contenders, options.rounds)))
    for clock, heading in (("wall", "Wall time, ms"), ("cpu", "CPU time of all threads, ms")):
        report.table(heading, "`cpu`", "PoCL", "PoCL, `-O`", "Numba", "Over PoCL", "Over PoCL, `-O`", "Over Numba")
        for workload, least in measured:
            own, by_numba, by_pocl, *fast = least[clock]
            by_either = min([by_pocl, *fast])
            is_judged = clock == options.clock and workload.over_pocl is not None
            report.row(
                workload.title,
                *(f"{1000 * seconds:.2f}" for seconds in (own, by_pocl, by_either, by_numba)),
                report.ratio(f"{workload.title}, over PoCL", by_pocl / own, workload.over_pocl if is_judged else 0),
                report.ratio(f"{workload.title}, over PoCL with -O", by_either / own, 0),
                report.ratio(f"{workload.title}, over Numba", by_numba / own, OVER_NUMBA if is_judged else 0),
            )
    report.finish()


if __name__ == "__main__":
    main()
