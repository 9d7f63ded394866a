"""Measures the host's time for each launch of a loop of 10,000, through the header's CUDA launcher and written by hand.

Run `python -m benchmarks.launcher_time`. It needs nvcc. With `--no-gpu` it gives only the launcher's own time, which it
finds by making `cudaLaunchKernel` do nothing.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.report import Report
from sarekc import driver
from sarekc.syntax.decode import source_from_text

SOURCE = Path(__file__).with_suffix(".sarek")
LOOPS = {"alike": "Every round alike", "counted": "The counter as an argument", "viewed": "A view at the counter"}
# Of the speed by hand. Two runs of the same loop differ by a few percent.
THRESHOLD = 0.95


def nanoseconds(uses_gpu: bool) -> dict[str, tuple[float, float]]:
    """For each loop, the time of a launch by hand and through the launcher."""
    # Fusion would halve the launches of a round, which the loops by hand do not do.
    options = driver.Options(optimise=True, fuse=False)
    analysed = driver.analyse(source_from_text(SOURCE.name, SOURCE.read_text()), options)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "launcher_time.h").write_text(driver.header(analysed))
        Path(folder, "launcher_time_kernels.cu").write_text(driver.generate(analysed, "cuda")[0].text)
        flags = ["-O2", "-I.", "-arch=native" if uses_gpu else "-DNO_DRIVER"]
        subprocess.run(["nvcc", *flags, str(SOURCE.with_suffix(".cu")), "-o", "host"], cwd=folder, check=True)
        printed = subprocess.run(["./host"], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: (float(by_hand), float(ours)) for name, by_hand, ours in map(str.split, printed.splitlines())}


def measure(report: Report, uses_gpu: bool = True) -> None:
    alone, whole = nanoseconds(False), nanoseconds(True) if uses_gpu else {}
    report.table("Each launch of a loop of 10,000", "The launcher adds", "By hand", "Launcher", "Of the speed by hand")
    for name, title in LOOPS.items():
        cells = ["-"] * 3
        if uses_gpu:
            by_hand, ours = whole[name]
            cells = [f"{by_hand:.0f} ns", f"{ours:.0f} ns", report.ratio(title, by_hand / ours, THRESHOLD)]
        report.row(title, f"{alone[name][1] - alone[name][0]:.0f} ns", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--no-gpu", action="store_true", help="measure only the launcher's own time")
    report = Report()
    measure(report, not parser.parse_args().no_gpu)
    report.finish()


if __name__ == "__main__":
    main()
