"""Measures the time and memory that `sarekc build` needs to build or reject each of `exploding_programs.py`.

It builds `--target all` with a header and a manifest, and fails if a program takes more than 5 seconds or 1 GiB. It
measures CPU time, so that a busy machine does not cause a failure. Name some programs to measure only those.
"""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.exploding_programs import EXPLODING

MOST_SECONDS, MOST_MEBIBYTES = 5, 1024
BUILD = [sys.executable, "-m", "sarekc", "build", "main.sarek", "--target", "all", "--emit", "source,header,manifest"]


def measure(text: str) -> tuple[float, float, str | None]:
    """Returns seconds, peak memory in MiB and the outcome, which is None unless it built or gave a located error."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with TemporaryDirectory() as folder, Path(folder, "errors").open("w+") as errors:
        Path(folder, "main.sarek").write_text(text)
        process = subprocess.Popen(BUILD, cwd=folder, env=environment, stderr=errors)
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (4 * MOST_SECONDS, 4 * MOST_SECONDS))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        refusal = re.search(r"(?m)^main\.sarek:\d+:\d+: (error.*)", errors.read())
    outcome = {0: "built", 1: refusal and refusal[1]}.get(process.returncode)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, outcome


def main(names: list[str]) -> int:
    print("| Program | Time | Memory | Outcome |\n|---|---|---|---|")
    results = []
    for program in EXPLODING:
        if not names or program.__name__ in names:
            results.append(measure(program()))
            print("| {} | {:.1f} s | {:.0f} MiB | {} |".format(program.__name__, *results[-1]), flush=True)
    times, memories, outcomes = zip(*results, strict=True)
    print(f"\nOf {len(results)} programs, the worst took {max(times):.1f} s and {max(memories):.0f} MiB.")
    return int(max(times) > MOST_SECONDS or max(memories) > MOST_MEBIBYTES or None in outcomes)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
