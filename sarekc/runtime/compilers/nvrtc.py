"""Compiles CUDA with NVRTC, which needs no driver and no GPU. Only the worker process loads it."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import Any

from sarekc.backends.output import Feature, OutputFile
from sarekc.runtime import installing
from sarekc.runtime.errors import ToolchainError
from sarekc.runtime.worker import call_in_worker

OLDEST_ARCH = "sm_75"
BFLOAT16_MATRIX_ARCH = "sm_80"


def default_arch(file: OutputFile) -> str:
    """Returns the oldest architecture that can run every kernel of the file. Its PTX also runs on newer ones."""
    needs_newer = any(Feature.BFLOAT16_MATRIX_UNITS in entry.features for entry in file.entry_points)
    return BFLOAT16_MATRIX_ARCH if needs_newer else OLDEST_ARCH


def describe() -> str:
    return "NVRTC {}.{}".format(*version())


def version() -> tuple[int, int]:
    return _facts()[0]


def architectures() -> list[int]:
    """Returns the compute capabilities for which this NVRTC can generate machine code, such as 90 for 9.0."""
    return _facts()[1]


def compile_cuda(file: OutputFile, arch: str, *, machine_code: bool = False) -> tuple[bytes, str]:
    """Returns the PTX or the cubin, and the warnings. `arch` may be written `sm_90`, `compute_90` or `90`."""
    number = arch.removeprefix("sm_").removeprefix("compute_")
    options = [f"--gpu-architecture={'sm' if machine_code else 'compute'}_{number}", *file.options]
    options += [f"--include-path={folder.absolute()}" for folder in include_folders()]
    return call_in_worker(f"NVRTC crashed on {file.name}", _compile, file.name, file.text, options, machine_code)


@cache
def _facts() -> tuple[tuple[int, int], list[int]]:
    return call_in_worker("NVRTC crashed as it loaded", _read_facts)


def _read_facts() -> tuple[tuple[int, int], list[int]]:
    (_, major, minor), (_, numbers) = _bindings().nvrtcVersion(), _bindings().nvrtcGetSupportedArchs()
    return (major, minor), list(numbers)


def _compile(name: str, text: str, options: list[str], machine_code: bool) -> tuple[bytes, str]:
    nvrtc = _bindings()

    def checked(status: Any, *results: Any) -> Any:
        if status:
            raise ToolchainError(f"NVRTC failed on {name}: {status.name}")
        return results[0] if results else None

    def fetch(size_of: Any, get: Any) -> bytes:
        data = bytes(checked(*size_of(program)))
        checked(*get(program, data))
        return data

    program = checked(*nvrtc.nvrtcCreateProgram(text.encode(), os.fsencode(name), 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(os.fsencode, options)))
        # Do not fetch an empty log: the bindings write into the `bytes` that they are given, and Python interns every
        # `bytes` of length one.
        log = ""
        if checked(*nvrtc.nvrtcGetProgramLogSize(program)) > 1:
            log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace").strip("\0\n ")
        if status:
            raise ToolchainError(f"NVRTC refused {name}:\n{log or status.name}")
        if machine_code:
            return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), log
        return fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0"), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@cache
def _bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except Exception as problem:  # The bindings raise their own exception for a library that they cannot find.
        raise ToolchainError("NVRTC, the CUDA compiler, is missing", installing.NVRTC.here()) from problem
    return nvrtc


@cache
def include_folders() -> tuple[Path, ...]:
    """Finds the folders of `cuda_fp16.h` and `mma.h`, in NVIDIA's Python packages or else in a CUDA toolkit."""
    roots = [Path(entry, "nvidia", "cu13") for entry in sys.path]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    if nvcc := shutil.which("nvcc"):
        roots.append(Path(nvcc).resolve().parent.parent)
    roots.append(Path("/usr/local/cuda"))
    folders = [root / "include" for root in roots if (root / "include" / "cuda_fp16.h").is_file()]
    # PyTorch installs the runtime's headers without those in `crt`, which `mma.h` includes.
    complete = [folder for folder in folders if (folder / "crt" / "mma.h").is_file()]
    return tuple(path for folder in (complete or folders)[:1] for path in (folder, folder / "cccl") if path.is_dir())
