"""Builds baselines.cu with nvcc, caches the library by its source, and calls its functions on torch tensors."""

import ctypes
import hashlib
import subprocess
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".cu")
BUILT = SOURCE.parent.parent / "build" / "benchmarks"


def build(arch: str) -> Path:
    library = BUILT / f"baselines-{arch}-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]}.so"
    if not library.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        options = ["-O3", f"-arch={arch}", "-shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *options, str(SOURCE), "-o", str(library)], check=True)
    return library


@cache
def _library() -> ctypes.CDLL:
    import torch

    major, minor = torch.cuda.get_device_capability()
    return ctypes.CDLL(str(build(f"sm_{major}{minor}")))


def call(name: str, *arguments) -> None:
    passed = [ctypes.c_size_t(value if isinstance(value, int) else value.data_ptr()) for value in arguments]
    if status := getattr(_library(), name)(*passed):
        raise RuntimeError(f"{name} failed with CUDA error {status}")
