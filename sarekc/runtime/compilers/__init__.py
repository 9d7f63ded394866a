"""Gives generated code to each target's real compiler. A missing compiler, or a refusal, is a `ToolchainError`."""

from typing import assert_never

from sarekc.backends.output import OutputFile
from sarekc.ir.target import Target
from sarekc.runtime.compilers import clang, nvrtc, shaderc


def validate(file: OutputFile, arch: str | None = None) -> str:
    """The compiler's warnings, or the empty string. `arch` is for CUDA."""
    match file.target:
        case Target.CUDA:
            return nvrtc.compile_cuda(file, arch or nvrtc.default_arch(file))[1]
        case Target.OPENCL:
            return clang.check_opencl(file)
        case Target.VULKAN:
            return shaderc.compile_glsl(file)[1]
        case Target.METAL:
            return clang.check_metal(file)
        case _:
            assert_never(file.target)


def to_ptx(file: OutputFile, arch: str | None = None) -> str:
    return nvrtc.compile_cuda(file, arch or nvrtc.default_arch(file))[0].decode()


def to_cubin(file: OutputFile, arch: str) -> bytes:
    return nvrtc.compile_cuda(file, arch, machine_code=True)[0]


def to_spirv(file: OutputFile) -> bytes:
    return shaderc.compile_glsl(file)[0]


def describe_compiler(target: Target) -> str:
    """The name and version of the compiler that `validate` uses."""
    match target:
        case Target.CUDA:
            return nvrtc.describe()
        case Target.OPENCL:
            return clang.describe_opencl()
        case Target.VULKAN:
            return shaderc.describe()
        case Target.METAL:
            return clang.describe_metal()
        case _:
            assert_never(target)
