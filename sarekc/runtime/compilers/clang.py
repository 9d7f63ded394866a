"""Checks OpenCL C with clang's front end, and Metal with Apple's compiler or else with clang and a stub header."""

from functools import cache
from pathlib import Path

from sarekc.backends.output import OutputFile
from sarekc.runtime import installing
from sarekc.runtime.compilers.tools import first_program, run_tool, version_of
from sarekc.runtime.errors import ToolchainError

INCLUDE_FOLDER = Path(__file__).parent / "include"

_VERSIONS = range(24, 14, -1)
_CHECK_ONLY = ("-fsyntax-only", "-target", "spir64", "-fno-color-diagnostics")


def find_clang() -> str:
    if program := first_program([*(f"clang-{version}" for version in _VERSIONS), "clang"]):
        return program
    raise ToolchainError("clang is missing", installing.CLANG.here())


def describe_opencl() -> str:
    return version_of(find_clang())


def describe_metal() -> str:
    if apple := _apple_compiler():
        return version_of(*apple)
    return f"{version_of(find_clang())} with a stub header (not Apple's compiler)"


def check_opencl(file: OutputFile) -> str:
    """Checks an OpenCL file, and returns the warnings."""
    command = [find_clang(), *_CHECK_ONLY, "-x", "cl", "-cl-std=CL1.2", *file.options, "-"]
    return _check(command, file, "clang")


def check_metal(file: OutputFile) -> str:
    """Checks a Metal file, and returns the warnings. The stub header checks only names, types and address spaces."""
    if apple := _apple_compiler():
        return _check([*apple, "-fsyntax-only", "-x", "metal", *file.options, "-"], file, "Apple's Metal compiler")
    language = ["-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-I", str(INCLUDE_FOLDER)]
    return _check([find_clang(), *_CHECK_ONLY, *language, "-"], file, "clang, with a stub for Metal's headers,")


def _check(command: list[str], file: OutputFile, compiler: str) -> str:
    try:
        _, messages = run_tool(command, file.text, f"{compiler} refused {file.name}")
    except ToolchainError as refusal:
        raise ToolchainError(refusal.message.replace("<stdin>", file.name)) from None
    return messages.replace("<stdin>", file.name)


@cache
def _apple_compiler() -> tuple[str, ...] | None:
    """Finds Apple's Metal compiler.

    `xcrun` alone is not enough, because the command line tools have it but no Metal.
    """
    if xcrun := first_program(["xcrun"]):
        try:
            version_of(xcrun, "metal")
        except ToolchainError:
            return None
        return xcrun, "metal"
    return None
