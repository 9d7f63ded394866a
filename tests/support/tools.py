"""Says what a test needs from the machine. In CI a missing tool fails the test; elsewhere the test is skipped."""

import os
import shutil
import subprocess

import pytest

from sarekc.runtime.compilers import describe_compiler
from sarekc.runtime.devices import DEVICE_NAMES, open_device
from sarekc.runtime.errors import ToolchainError
from sarekc.runtime.installing import Commands

COMPILERS = {"nvrtc": "cuda", "clang": "opencl", "shaderc": "vulkan", "hiprtc": "hip"}
PACKAGES = {"ocaml": "ocaml-nox", "ninja": "ninja-build", "spirv-val": "spirv-tools", "spirv-dis": "spirv-tools"}
PACKAGES |= dict.fromkeys(["ptxas", "compute-sanitizer"], "nvidia-cuda-toolkit")
PACKAGES |= dict.fromkeys(["llvm-dis-19", "llvm-objdump-19"], "llvm-19")
PACKAGES |= {"clang++-19": "clang-19", "ld.lld-19": "lld-19", "clang-offload-bundler-19": "clang-tools-19"}
FROM_CONDA_FORGE = {"node": "nodejs", "npm": "nodejs", "nvim": "nvim", "code-server": "code-server"}
HEADERS = {"CL/cl.h": "ocl-icd-opencl-dev", "vulkan/vulkan.h": "libvulkan-dev"}
HEADERS |= {"hip/hip_version.h": "libamdhip64-dev"}


def require(*tools):
    """A tool is one of `COMPILERS`, a device such as `opencl` or `vulkan`, one of `HEADERS`, or a program."""
    for tool in tools:
        try:
            find(tool)
        except ToolchainError as absence:
            missing(str(absence))


def require_compiler(target):
    """The real compiler of a target, which `--validate` runs."""
    try:
        describe_compiler(target)
    except ToolchainError as absence:
        missing(str(absence))


def missing(reason):
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def find(tool):
    if tool in COMPILERS:
        describe_compiler(COMPILERS[tool])
    elif tool in DEVICE_NAMES:
        open_device(tool)
        if tool == "vulkan":
            find("shaderc")
    elif tool in HEADERS:
        find("cc")
        probe = subprocess.run(
            ["cc", "-E", "-"], input=f"#include <{tool}>\n".encode(), capture_output=True, check=False
        )
        if probe.returncode != 0:
            raise ToolchainError(f"the header {tool} is missing", package(HEADERS[tool]))
    elif shutil.which(tool) is None:
        if tool in FROM_CONDA_FORGE:
            raise ToolchainError(f"{tool} is missing", f"conda install -c conda-forge {FROM_CONDA_FORGE[tool]}")
        raise ToolchainError(f"{tool} is missing", package(PACKAGES.get(tool, tool)))


def package(name):
    """The tests know only Debian's names for their tools."""
    elsewhere = f"this system's equivalent of Debian's package {name}"
    return Commands(f"apt install {name}", elsewhere, elsewhere, elsewhere).here()
