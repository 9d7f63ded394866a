"""Implements `make bench`: runs the GPU benchmarks if torch finds a GPU, and the CPU benchmarks otherwise."""

import subprocess
import sys


def python(*arguments: str, **options) -> int:
    return subprocess.run([sys.executable, *arguments], check=False, **options).returncode


if python("-c", "import torch; assert torch.cuda.is_available()", capture_output=True) == 0:
    sys.exit(python("-m", "benchmarks.gpu", *(sys.argv[1:] or ["--chart", "docs/performance.svg"])))
print("Skipping the GPU benchmarks: they need an NVIDIA GPU, nvcc, and `.venv/bin/pip install torch`.\n", flush=True)
for name in ("compile_time", "bad_input", "interpreter", "cpu", "editing"):
    if status := python("-m", f"benchmarks.{name}"):
        sys.exit(status)
