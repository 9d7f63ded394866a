"""Asks the real compilers which of the words in their headers cannot name a kernel."""

import re
import subprocess

from sarekc.runtime.compilers.clang import INCLUDE_FOLDER, find_clang
from sarekc.runtime.compilers.nvrtc import include_folders

CUDA_INCLUDES = "".join(f"#include <{name}.h>\n" for name in ("cuda_fp16", "cuda_bf16", "mma", "assert", "stdio"))


def _run(command, text):
    done = subprocess.run([*command, "-"], input=text, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def cuda():
    """The host's side of nvcc, whose headers bring in most of the C library, and the probe that clashes in it."""
    folders = [f"-I{folder}" for folder in include_folders()]
    command = [find_clang(), "-x", "c++", "-std=c++17", "-w", "-D__CUDACC__", "-D__CUDA_ARCH__=800", *folders]
    return command, "#include <cuda_runtime.h>\n" + CUDA_INCLUDES, 'extern "C" void {0}(struct Probe*, struct Probe*);'


def opencl():
    command = [find_clang(), "-x", "cl", "-cl-std=CL3.0", "-target", "spir64", "-w", "-cl-no-stdinc"]
    return command, "#include <opencl-c.h>\n", "__constant struct Probe {0} = {{0}};"


def metal():
    command = [find_clang(), "-x", "c++", "-w", f"-I{INCLUDE_FOLDER}", "-Dhalf=_Float16"]
    command += ["-Ddevice=", "-Dthread=", "-Dthreadgroup="]
    return command, "#include <metal_stdlib>\nusing namespace metal;\n", "Probe {0}; static_assert(sizeof {0});"


def words_of(command, prologue):
    """The macros, and every other word, that the headers leave for the compiler."""
    macros = set(re.findall(r"^#define ([A-Za-z]\w*)", _run([*command, "-E", "-dM"], prologue), re.MULTILINE))
    return macros, set(re.findall(r"\b[A-Za-z]\w*", _run([*command, "-E", "-P"], prologue))) - macros


def refused(command, prologue, probe, names):
    names = sorted(names)
    text = prologue + 'struct Probe { int x; };\n#line 1 "probes"\n' + "\n".join(probe.format(name) for name in names)
    messages = _run([*command, "-fsyntax-only", "-ferror-limit=0", "-fno-spell-checking"], text)
    return {names[int(line) - 1] for line in re.findall(r"^probes:(\d+):\d+: error", messages, re.MULTILINE)}
