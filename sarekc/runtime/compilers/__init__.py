"""Passes generated code to each target's own compiler. A missing compiler or a compile error is a `ToolchainError`."""

from collections.abc import Callable
from typing import NamedTuple

from sarekc.backends.output import OutputFile
from sarekc.backends.target import target_named
from sarekc.ir.target import target_names
from sarekc.runtime.compilers import cc, clang, hiprtc, nvrtc, shaderc, tint
from sarekc.runtime.errors import ToolchainError


class Compiler(NamedTuple):
    """A vendor's compiler. `check` takes a file and an architecture, and gives the warnings."""

    check: Callable[[OutputFile, str | None], str]
    describe: Callable[[], str]


COMPILERS = {
    "nvrtc": Compiler(lambda file, arch: nvrtc.compile_cuda(file, arch or nvrtc.default_arch(file))[1], nvrtc.describe),
    "clang for OpenCL": Compiler(lambda file, _: clang.check_opencl(file), clang.describe_opencl),
    "shaderc": Compiler(lambda file, _: shaderc.compile_glsl(file)[1], shaderc.describe),
    "hiprtc": Compiler(hiprtc.check, hiprtc.describe),
    "Metal": Compiler(lambda file, _: clang.check_metal(file), clang.describe_metal),
    "Tint": Compiler(lambda file, _: tint.check_wgsl(file), tint.describe),
    "cc": Compiler(lambda file, _: cc.find_compiler().warnings(file), cc.describe),
}


def validate(file: OutputFile, arch: str | None = None) -> str:
    """Compiles a file to check it, and returns the warnings or an empty string."""
    return _compiler_of(file.target).check(file, _own_architecture(file, arch))


def to_ptx(file: OutputFile, arch: str | None = None) -> str:
    return nvrtc.compile_cuda(file, _own_architecture(file, arch) or nvrtc.default_arch(file))[0].decode()


def to_cubin(file: OutputFile, arch: str) -> bytes:
    return nvrtc.compile_cuda(file, arch, machine_code=True)[0]


def to_spirv(file: OutputFile) -> bytes:
    return shaderc.compile_glsl(file)[0]


def describe_compiler(target: str) -> str:
    """Returns the name and version of the compiler that `validate` uses."""
    return _compiler_of(target).describe()


def _own_architecture(file: OutputFile, arch: str | None) -> str | None:
    """One `--arch` is given to every target of a build, and a compiler gets it unless it is another target's."""
    if arch is None:
        return None
    targets = (target_named(name, arch) for name in target_names())
    owners = [target.name for target in targets if target.architecture is not target.default_architecture]
    return arch if file.target in owners or not owners else None


def _compiler_of(target: str) -> Compiler:
    if (name := target_named(target).compiler) is None:
        raise ToolchainError(f"sarekc knows no compiler that can check {target} code")
    return COMPILERS[name]
