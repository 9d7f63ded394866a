"""Passes generated code to each target's own compiler. A missing compiler or a compile error is a `ToolchainError`."""

from sarekc.backends.output import OutputFile
from sarekc.runtime.compilers import clang, nvrtc, shaderc
from sarekc.runtime.errors import ToolchainError


def validate(file: OutputFile, arch: str | None = None) -> str:
    """Compiles a file to check it, and returns the warnings or an empty string. `arch` applies only to CUDA."""
    match file.target:
        case "cuda":
            return nvrtc.compile_cuda(file, arch or nvrtc.default_arch(file))[1]
        case "opencl":
            return clang.check_opencl(file)
        case "vulkan":
            return shaderc.compile_glsl(file)[1]
        case "metal":
            return clang.check_metal(file)
        case _:
            raise _no_compiler(file.target)


def to_ptx(file: OutputFile, arch: str | None = None) -> str:
    return nvrtc.compile_cuda(file, arch or nvrtc.default_arch(file))[0].decode()


def to_cubin(file: OutputFile, arch: str) -> bytes:
    return nvrtc.compile_cuda(file, arch, machine_code=True)[0]


def to_spirv(file: OutputFile) -> bytes:
    return shaderc.compile_glsl(file)[0]


def describe_compiler(target: str) -> str:
    """Returns the name and version of the compiler that `validate` uses."""
    match target:
        case "cuda":
            return nvrtc.describe()
        case "opencl":
            return clang.describe_opencl()
        case "vulkan":
            return shaderc.describe()
        case "metal":
            return clang.describe_metal()
        case _:
            raise _no_compiler(target)


def _no_compiler(target: str) -> ToolchainError:
    return ToolchainError(f"sarekc knows no compiler that can check {target} code")
