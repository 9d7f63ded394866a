"""Compiles HIP with hiprtc, which needs no GPU and no headers. Only the worker process loads it.

If `SAREKC_HIP` names an installation folder, only that installation is used.
"""

import ctypes
import os
import re
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from sarekc.backends.output import OutputFile
from sarekc.runtime import installing
from sarekc.runtime.errors import CrashError, ToolchainError
from sarekc.runtime.worker import call_in_worker

PREFIX_VARIABLE = "SAREKC_HIP"
# Its wavefronts have 64 lanes, so it can run every kernel.
DEFAULT_ARCH = "gfx90a"
RELOCATABLE = "-fgpu-rdc"

_LIBRARY_NAMES = ("libhiprtc.so", "libhiprtc.so.7", "libhiprtc.so.6")
_SMALLEST_PROGRAM = 'extern "C" __global__ void nothing() {}'


def describe() -> str:
    return _describe(_candidates())


def check(file: OutputFile, arch: str | None) -> str:
    return compile_hip(file, arch or DEFAULT_ARCH)[1]


def compile_hip(file: OutputFile, arch: str) -> tuple[bytes, str]:
    """Returns the code object, or LLVM bitcode if the file's options have `RELOCATABLE`, and the warnings."""
    candidates, options = _candidates(), (f"--offload-arch={arch}", "-O3", *file.options)
    _describe(candidates)
    try:
        return call_in_worker(f"hiprtc crashed on {file.name}", _compile, candidates, file.name, file.text, options)
    except ToolchainError as failure:
        # hiprtc 6.3 crashes on an architecture that it does not know, and has no function that lists them.
        if isinstance(failure, CrashError) or file.name not in failure.message.partition("\n")[2]:
            _check_architecture(candidates, arch)
        raise


def _check_architecture(candidates: tuple[str, ...], arch: str) -> None:
    try:
        call_in_worker("hiprtc crashed", _compile, candidates, "k.hip", _SMALLEST_PROGRAM, (f"--offload-arch={arch}",))
    except ToolchainError:
        raise ToolchainError(f"{_describe(candidates)} cannot compile for the architecture {arch}") from None


def _candidates() -> tuple[str, ...]:
    """Where the library may be, in order. A bare name is looked for by the system's loader."""
    chosen = os.environ.get(PREFIX_VARIABLE)
    usual = [*(os.environ.get(name) for name in ("HIP_PATH", "ROCM_PATH", "CONDA_PREFIX")), "/opt/rocm"]
    folders = [Path(folder).absolute() for folder in ([chosen] if chosen else usual) if folder]
    found = [path for folder in folders for name in _LIBRARY_NAMES if (path := folder / "lib" / name).is_file()]
    found += [path for folder in folders for path in sorted(folder.glob("bin/hiprtc[0-9]*.dll"))]
    if chosen and not found:
        raise ToolchainError(f"{PREFIX_VARIABLE} names {chosen}, which has no hiprtc", installing.HIPRTC.here())
    return (*map(str, found), *(() if chosen else _LIBRARY_NAMES))


@cache
def _describe(candidates: tuple[str, ...]) -> str:
    return call_in_worker("hiprtc crashed as it loaded", _read_description, candidates)


def _read_description(candidates: tuple[str, ...]) -> str:
    """`hiprtcVersion` gives 9.0 in every release, so the number comes from the name of the file."""
    release = re.search(r"\.so\.(\d+\.\d+)", os.path.realpath(_library(candidates)._name))
    return f"hiprtc {release[1]}" if release else "hiprtc"


@cache
def _library(candidates: tuple[str, ...]) -> ctypes.CDLL:
    for candidate in candidates:
        with suppress(OSError):
            return ctypes.CDLL(candidate)
    raise ToolchainError("hiprtc, the HIP compiler, is missing", installing.HIPRTC.here())


def _compile(candidates: tuple[str, ...], name: str, text: str, options: tuple[str, ...]) -> tuple[bytes, str]:
    library, program = _library(candidates), c_void_p()

    def checked(status: int) -> None:
        if status:
            raise ToolchainError(f"hiprtc failed on {name}, with the status {status}")

    def fetch(size_of: Any, get: Any) -> bytes:
        size = c_size_t()
        checked(size_of(program, byref(size)))
        data = ctypes.create_string_buffer(size.value + 1)
        if size.value:
            checked(get(program, data))
        return data.raw[: size.value]

    # hiprtc writes the text to a file of this name, in a temporary folder, and its messages have that path.
    checked(library.hiprtcCreateProgram(byref(program), text.encode(), b"source.hip", c_int(0), None, None))
    try:
        words = (c_char_p * len(options))(*map(os.fsencode, options))
        status = library.hiprtcCompileProgram(program, c_int(len(options)), words)
        log = fetch(library.hiprtcGetProgramLogSize, library.hiprtcGetProgramLog).decode(errors="replace")
        log = re.sub(r"(?m)^.*?[/\\]input[/\\]source\.hip", lambda _: name, log.strip("\0\n "))
        if status:
            raise ToolchainError(f"hiprtc refused {name}:\n{log or f'status {status}'}")
        if RELOCATABLE in options:
            return fetch(library.hiprtcGetBitcodeSize, library.hiprtcGetBitcode), log
        return fetch(library.hiprtcGetCodeSize, library.hiprtcGetCode), log
    finally:
        library.hiprtcDestroyProgram(byref(program))
