"""Compiles GLSL to SPIR-V with libshaderc, which only the worker process loads, or else with the `glslc` program.

If `SAREKC_SHADERC` names an installation folder, only that installation is used.
"""

import ctypes
import os
from contextlib import suppress
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path

from sarekc.backends.output import OutputFile
from sarekc.runtime import installing
from sarekc.runtime.compilers.tools import first_program, run_tool, version_of
from sarekc.runtime.errors import ToolchainError
from sarekc.runtime.worker import call_in_worker

PREFIX_VARIABLE = "SAREKC_SHADERC"

_LIBRARY_NAMES = ("libshaderc_shared.so.1", "libshaderc.so.1", "libshaderc_shared.dylib", "shaderc_shared.dll")
_COMPUTE_STAGE = 2
_VULKAN_ENVIRONMENT = 0
_BASE_OPTIONS = ("-fshader-stage=compute", "--target-env=vulkan1.1")
_VULKAN_VERSIONS = {f"--target-env=vulkan1.{minor}": 1 << 22 | minor << 12 for minor in (1, 2, 3)}
_SIGNATURES = {
    "compiler_initialize": (c_void_p,),
    "compile_options_initialize": (c_void_p,),
    "compile_options_set_target_env": (None, c_void_p, c_int, c_uint32),
    "compile_options_add_macro_definition": (None, c_void_p, c_char_p, c_size_t, c_char_p, c_size_t),
    "compile_options_release": (None, c_void_p),
    "compile_into_spv": (c_void_p, c_void_p, c_char_p, c_size_t, c_int, c_char_p, c_char_p, c_void_p),
    "result_get_compilation_status": (c_int, c_void_p),
    "result_get_error_message": (c_char_p, c_void_p),
    "result_get_length": (c_size_t, c_void_p),
    "result_get_bytes": (c_void_p, c_void_p),
    "result_release": (None, c_void_p),
}


class _Library:
    """A loaded libshaderc.

    It keeps one compiler object alive, because glslang parses its built-in declarations again after the last one is
    released.
    """

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        for name, (result, *parameters) in _SIGNATURES.items():
            function = getattr(self._library, f"shaderc_{name}")
            function.restype, function.argtypes = result, parameters
        self._compiler = self._library.shaderc_compiler_initialize()

    def compile(self, name: str, source: str, flags: tuple[str, ...]) -> tuple[bytes, str]:
        library, text = self._library, source.encode()
        version = max(_VULKAN_VERSIONS.get(option, 0) for option in (*_BASE_OPTIONS, *flags))
        options = library.shaderc_compile_options_initialize()
        library.shaderc_compile_options_set_target_env(options, _VULKAN_ENVIRONMENT, version)
        for option in flags:
            if option.startswith("-D"):
                macro, _, value = option[2:].encode().partition(b"=")
                library.shaderc_compile_options_add_macro_definition(options, macro, len(macro), value, len(value))
        result = library.shaderc_compile_into_spv(
            self._compiler, text, len(text), _COMPUTE_STAGE, os.fsencode(name), b"main", options
        )
        try:
            messages = library.shaderc_result_get_error_message(result).decode(errors="replace").strip()
            if library.shaderc_result_get_compilation_status(result):
                raise ToolchainError(f"shaderc refused {name}:\n{messages}")
            code = ctypes.string_at(library.shaderc_result_get_bytes(result), library.shaderc_result_get_length(result))
            return code, messages
        finally:
            library.shaderc_result_release(result)
            library.shaderc_compile_options_release(options)


def describe() -> str:
    library = _library_path(_prefix())
    return f"libshaderc ({library})" if library else f"glslc ({version_of(_glslc())})"


def compile_glsl(file: OutputFile) -> tuple[bytes, str]:
    """Compiles a shader, and returns the SPIR-V and the warnings."""
    if library := _library_path(_prefix()):
        return call_in_worker(f"shaderc crashed on {file.name}", _compile, library, file.name, file.text, file.options)
    command = [_glslc(), *_BASE_OPTIONS, *file.options, "-o", "-", "-"]
    code, messages = run_tool(command, file.text, f"glslc refused {file.name}")
    return code, messages.replace("<stdin>", file.name)


def _prefix() -> str:
    return os.environ.get(PREFIX_VARIABLE, "")


@cache
def _library_path(prefix: str) -> str | None:
    paths = [str(Path(prefix, "lib", name).absolute()) if prefix else name for name in _LIBRARY_NAMES]
    return call_in_worker("shaderc crashed as it loaded", _first_that_loads, paths)


def _first_that_loads(paths: list[str]) -> str | None:
    for path in paths:
        with suppress(OSError, AttributeError):
            _load(path)
            return path
    return None


@cache
def _load(path: str) -> _Library:
    return _Library(path)


def _compile(path: str, name: str, source: str, flags: tuple[str, ...]) -> tuple[bytes, str]:
    return _load(path).compile(name, source, flags)


def _glslc() -> str:
    prefix = _prefix()
    if program := first_program([str(Path(prefix, "bin", "glslc")) if prefix else "glslc"]):
        return program
    place = f" from {prefix}, which {PREFIX_VARIABLE} names" if prefix else ""
    raise ToolchainError(f"shaderc, the GLSL compiler, is missing{place}", installing.SHADERC.here())
