"""Measures the CPU time that the Vulkan launcher takes to record a loop of 10,000 launches, beside hand-written C.

Run `python -m benchmarks.vulkan_recording`. It needs a C compiler, shaderc and a Vulkan device. The cases take turns.
"""

import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from sarekc.cli.main import main as sarekc

HERE = Path(__file__).resolve().parent
SOURCE = """
let%kernel step (a : int32 vector) (b : int32 vector) (n : int32) = b.(global_idx_x) <- a.(global_idx_x lxor 1) + n

let%pipeline alike (a : int32 vector) (b : int32 vector) (rounds : int32) =
  for _ = 1 to rounds do step a b 1; step b a 1 done

let%pipeline counted (a : int32 vector) (b : int32 vector) (rounds : int32) =
  for i = 1 to rounds do step a b (2 * i); step b a ((2 * i) + 1) done
"""


def main() -> None:
    with TemporaryDirectory() as folder:
        source, host = Path(folder, "loops.sarek"), Path(folder, "host")
        source.write_text(SOURCE)
        if status := sarekc(["build", str(source), "-t", "vulkan", "--emit", "header,launcher", "--out-dir", folder]):
            raise SystemExit(status)
        includes = [f"-I{folder}", f"-I{HERE.parent / 'tests' / 'backends' / 'launcher'}"]
        subprocess.run(["cc", "-O2", *includes, HERE / "vulkan_recording.c", "-o", host, "-lvulkan"], check=True)
        lines = subprocess.run([host], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    times = defaultdict(list)
    for reads_counter, by_hand, nanoseconds in map(str.split, lines):
        times[int(reads_counter), int(by_hand)].append(float(nanoseconds))
    for reads_counter, title in enumerate(("rounds that are alike", "arguments that read the counter")):
        ours, by_hand = (median(times[reads_counter, each]) for each in (0, 1))
        print(f"{title}: {ours:.0f} ns a launch, and {by_hand:.0f} ns by hand")


if __name__ == "__main__":
    main()
