"""A compiler from Sarek to CUDA, OpenCL, Vulkan GLSL, Metal, HIP, WGSL and C for CPUs.

The names below come from `sarekc.api` on first use, so that importing one stage does not load all of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sarekc.api import (
        CompileError,
        Fault,
        LaunchError,
        Registry,
        ToolchainError,
        compile_file,
        compile_source,
        custom_op,
        load,
        load_source,
    )

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Fault",
    "LaunchError",
    "Registry",
    "ToolchainError",
    "compile_file",
    "compile_source",
    "custom_op",
    "load",
    "load_source",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("sarekc.api"), name)
    raise AttributeError(f"module 'sarekc' has no attribute {name!r}")
