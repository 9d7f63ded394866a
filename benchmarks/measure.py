"""Loads an example on a device, and times work with the device's own clock."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch

import sarekc
from benchmarks.workloads import Workload

EXAMPLES = Path(__file__).parent.parent / "examples"
KERNELS = Path(__file__).with_name("kernels")
_TUNINGS = Path(__file__).with_name("tuning")
_HEAD_START_CYCLES = 30_000_000


def tuning(kernel: str, device: str, folder: Path = _TUNINGS) -> Path | None:
    """The tuning file of a kernel on a device. There is one only where the defaults are not the fastest."""
    path = folder / f"{kernel}.{device}.toml"
    return path if path.exists() else None


def cuda_seconds(
    jobs: Sequence[Callable[[], object]], rounds: int = 5, repeats: int = 10, batch: int = 1
) -> list[float]:
    """Returns the median time of each job.

    The jobs are interleaved, so that heat and clock changes affect all equally. The GPU is kept busy while a round is
    queued, so Python's time is never counted.
    """
    samples: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, times in zip(jobs, samples, strict=True):
            events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
            torch.cuda._sleep(_HEAD_START_CYCLES)
            for event in events:
                for _ in range(batch):
                    job()
                event.record()
            torch.cuda.synchronize()
            times += [start.elapsed_time(end) / 1000 / batch for start, end in pairwise(events)]
    return [median(times) for times in samples]


@cache
def _uploaded(device, tensor: torch.Tensor):
    return device.upload(tensor.cpu())


class Contender:
    """A kernel that is compiled for a device, bound to a workload's data, and checked. `options` go to `load`."""

    def __init__(self, path: Path, kernel: str, workload: Workload, device: str, **options) -> None:
        program = sarekc.load(path, device=device, kernel=kernel, **options)
        if device != "cuda" and not program.device.is_gpu:
            raise RuntimeError(f"the {device} device, {program.device.description}, is not a GPU")
        self.device, self.workload, self.routine = device, workload, program[kernel]

        def place(value):
            return _uploaded(program.device, value) if torch.is_tensor(value) and device != "cuda" else value

        self.arguments, self.output = [place(value) for value in workload.arguments], place(workload.output)
        self._check()

    @property
    def entry(self) -> str:
        return self.routine.entries(*self.arguments)[0]

    def __call__(self) -> None:
        self.routine(*self.arguments)

    def _check(self) -> None:
        """Checks the result of one run. No expected result is all zeros, so an unwritten output is detected."""
        self.output.zero_() if self.device == "cuda" else self.output.zero()
        self()
        result = self.output if self.device == "cuda" else torch.from_numpy(self.output.read()).cuda()
        self.workload.check(result, f"sarekc on {self.device}")

    def seconds(self) -> float:
        """The time on a device other than CUDA. A slow kernel gets fewer rounds."""
        times = self.routine.time(*self.arguments, repeats=3)
        for _ in range(min(5, int(0.03 / median(times)))):
            times += self.routine.time(*self.arguments, repeats=10)
        return median(times)
