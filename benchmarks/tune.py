"""Times an example under several sets of `-D` values, to fill in tuning.toml.

    python -m benchmarks.tune sum cuda,vulkan threads=256,512 chunks=4,8 + threads=1024 chunks=2

Every combination of the values is tried, and `+` starts another group of them. With no arguments, each line of
standard input is one such command.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product

import sarekc
from benchmarks.measure import Contender
from benchmarks.workloads import WORKLOADS
from sarekc.runtime.errors import LaunchError, ToolchainError


def combinations(words: list[str]) -> Iterator[dict[str, int]]:
    for group in " ".join(words).split("+"):
        choices = dict(word.split("=") for word in group.split())
        for values in product(*(listed.split(",") for listed in choices.values())):
            yield dict(zip(choices, map(int, values), strict=True))


def tune(example: str, devices: str, *words: str) -> None:
    workload = WORKLOADS[example]()
    trials = list(product(devices.split(","), combinations(list(words))))

    def compiled(contender: Contender) -> Contender:
        contender()
        return contender

    # A target's compiler runs at the first launch. These launches run in parallel, and all finish before timing starts.
    with ThreadPoolExecutor() as pool:
        pending = []
        for device, defines in trials:
            try:
                pending.append(pool.submit(compiled, Contender(example, workload, device, defines)))
            except sarekc.CompileError as refusal:
                pending.append(Future())
                pending[-1].set_exception(refusal)
    for (device, defines), future in zip(trials, pending, strict=True):
        try:
            contender = future.result()
            if device == "cuda" or workload.unit != "GB/s":
                contender.check()
            result = f"{workload.rate(contender.seconds(rounds=1)):7.1f}"
        except (AssertionError, sarekc.CompileError, LaunchError, ToolchainError) as failure:
            result = str(failure).strip().partition("\n")[0][-160:]
        print(example, device, *(f"{name}={value}" for name, value in defines.items()), result, flush=True)


if __name__ == "__main__":
    for command in [sys.argv[1:]] if sys.argv[1:] else filter(None, map(str.split, sys.stdin)):
        tune(*command)
