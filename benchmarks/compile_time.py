"""Measures the start-up time of `sarekc build`, and how its time and memory grow with the program.

It is compared with `slangc` if that is on the PATH; the `slangtorch` wheel contains one.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.programs import GROWING

SAREKC = str(Path(sys.executable).with_name("sarekc"))
VECTOR_ADD = Path(__file__).parent.parent / "examples" / "vector_add.sarek"
SLANG_VECTOR_ADD = """
[shader("compute")] [numthreads(256, 1, 1)]
void vector_add(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float> a, uniform StructuredBuffer<float> b,
                uniform RWStructuredBuffer<float> c, uniform uint n) {
    if (id.x < n) c[id.x] = a[id.x] + b[id.x];
}
"""


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Returns a command's seconds and peak memory in MiB. Python may cache bytecode, as for an installed package."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def start_up(folder: Path) -> None:
    commands = {
        "`import click, lark, jinja2`": [sys.executable, "-c", "import click, lark, jinja2"],
        "`sarekc build`, four targets": [SAREKC, "build", str(VECTOR_ADD), "--target", "all"],
    }
    if slangc := shutil.which("slangc"):
        (folder / "add.slang").write_text(SLANG_VECTOR_ADD)
        commands["`slangc`, one target"] = [slangc, "add.slang", "-target", "cuda", "-o", "add.cu"]
    rounds = [[measure(command, folder)[0] for command in commands.values()] for _ in range(22)][1:]
    times = [median(column) for column in zip(*rounds, strict=True)]
    print("| Command | Time | Ratio |\n|---|---|---|")
    for name, seconds in zip(commands, times, strict=True):
        print(f"| {name} | {seconds * 1000:.0f} ms | {seconds / times[0]:.2f} |")


def growth(folder: Path) -> None:
    print("\n| Program | A tenth of it | All of it | Time | Memory |\n|---|---|---|---|---|")
    for grow, size in GROWING.items():
        costs = []
        for count in (size // 10, size):
            for name, text in grow(count).items():
                (folder / name).write_text(text)
            runs = [measure([SAREKC, "build", "main.sarek", "--target", "all"], folder) for _ in range(3)]
            costs.append(sorted(runs)[1])
        (small_time, small_memory), (big_time, big_memory) = costs
        shown = " | ".join(f"{seconds:.2f} s, {memory:.0f} MiB" for seconds, memory in costs)
        ratios = f"{big_time / small_time:.1f}x | {big_memory / small_memory:.1f}x"
        print(f"| {size:,} {grow.__name__} | {shown} | {ratios} |", flush=True)


def main() -> None:
    with TemporaryDirectory() as folder:
        start_up(Path(folder))
        growth(Path(folder))


if __name__ == "__main__":
    main()
