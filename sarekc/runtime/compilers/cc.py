"""Compiles C with the system's compiler, for the processor at hand, and loads the result into this process."""

import ctypes
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

from sarekc import cache as disk_cache
from sarekc.backends.output import OutputFile
from sarekc.runtime import installing
from sarekc.runtime.compilers.tools import first_program, run_tool, version_of
from sarekc.runtime.errors import ToolchainError

WARNINGS = ("-Wall", "-Wextra", "-pedantic")

_PROGRAMS = ("cc", "gcc", "clang")
# An older compiler would take a function that native code has not declared to return an int.
_COMMON = ("-std=c11", "-Werror=implicit-function-declaration", "-O3", "-shared", "-fPIC")
# Without this, a kernel of the same name in the program that embeds Python would be called instead.
_OWN_SYMBOLS = ("-Wl,-Bsymbolic",) if sys.platform == "linux" else ()
# Compilers for Arm and POWER have the second spelling.
_NATIVE = (("-march=native",), ("-mcpu=native",))
_OPENMP = "-fopenmp"
_OPENMP_PROBE = """
#include <omp.h>
int sarek_threads(void) { return omp_get_max_threads(); }
void sarek_use_one_thread(void) { omp_set_num_threads(1); }
"""


class CCompiler:
    """A compiler that takes the options of gcc and clang. What else it can do is found by trying, when first needed."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = tuple(command)
        self.version = version_of(*command)

    @cached_property
    def _processor(self) -> tuple[tuple[str, ...], bytes]:
        """The flags that select this processor, and the macros that the compiler then defines.

        The macros list the processor's instruction sets, so a cache that several machines share stays right. If
        the command itself names a processor, that choice stands.
        """
        is_chosen = any(word.startswith(("-march=", "-mcpu=")) for word in self.command)
        for flags in () if is_chosen else _NATIVE:
            with suppress(ToolchainError):
                return flags, self._macros(flags)
        return (), self._macros(())

    def _macros(self, flags: Sequence[str]) -> bytes:
        failure = f"{shlex.join(self.command)} does not take the options of gcc and clang"
        return run_tool([*self.command, *flags, "-dM", "-E", "-x", "c", "-"], "", failure)[0]

    @cached_property
    def _openmp(self) -> ctypes.CDLL | None:
        """A library that calls the OpenMP runtime. A compiler may take the flag, and still lack that runtime."""
        try:
            probe = load_library(self._cached(_OPENMP_PROBE, (_OPENMP,), "a test of OpenMP"), "a test of OpenMP")
        except ToolchainError:
            return None
        # The runtime's threads do not survive a fork, and libgomp would wait for them in the child for ever.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=probe.sarek_use_one_thread)
        return probe

    @property
    def threads(self) -> int | None:
        """How many threads a launch from this thread would use, or None without OpenMP."""
        return None if self._openmp is None else int(self._openmp.sarek_threads())

    def library(self, file: OutputFile, flags: Sequence[str] = (), *, is_cached: bool = True) -> bytes:
        """The shared library of a file. It comes from the cache if that has it."""
        flags = [*self._flags(file), *flags]
        return self._cached(file.text, flags, file.name) if is_cached else self.build(file.text, flags, file.name)[0]

    def warnings(self, file: OutputFile) -> str:
        return self.build(file.text, [*self._flags(file), *WARNINGS], file.name)[1]

    def _flags(self, file: OutputFile) -> list[str]:
        return [*self._processor[0], *([] if self._openmp is None else [_OPENMP]), *file.options]

    def _cached(self, text: str, flags: Sequence[str], name: str) -> bytes:
        macros = sha256(self._processor[1]).hexdigest()
        key = "\n".join([self.version, macros, shlex.join([*self.command, *_COMMON, *_OWN_SYMBOLS, *flags]), text])
        if (library := disk_cache.load("cpu", key)) is None:
            library, _ = self.build(text, flags, name)
            disk_cache.store("cpu", key, library)
        return library

    def build(self, text: str, flags: Sequence[str], name: str) -> tuple[bytes, str]:
        """Returns a shared library and the warnings. `flags` come after the source, so they may name libraries."""
        try:
            with tempfile.TemporaryDirectory(prefix="sarekc-") as folder:
                path = Path(folder, "kernels.so")
                source = ("-x", "c", "-", "-x", "none")
                command = [*self.command, *_COMMON, *_OWN_SYMBOLS, "-o", str(path), *source, *flags, "-lm"]
                _, messages = run_tool(command, text, f"{Path(self.command[0]).name} refused {name}")
                return path.read_bytes(), messages.replace("<stdin>", name)
        except OSError as problem:
            raise ToolchainError(f"cannot compile {name} in a temporary folder: {problem}") from problem
        except ToolchainError as refusal:
            if "<stdin>" not in refusal.message:
                raise
            raise ToolchainError(refusal.message.replace("<stdin>", name)) from None


def find_compiler() -> CCompiler:
    """The compiler that `CC` names, which may have arguments, or else the first of the usual ones."""
    return _compiler(_command(os.environ.get("CC", "")))


def _command(variable: str) -> tuple[str, ...]:
    try:
        words = shlex.split(variable, posix=os.name == "posix")
    except ValueError as problem:
        raise ToolchainError(f"CC is `{variable}`, which is not a command: {problem}") from None
    if program := shutil.which(words[0]) if words else first_program(_PROGRAMS):
        return program, *words[1:]
    absence = f"CC names `{words[0]}`, which is missing" if words else "a C compiler is missing"
    raise ToolchainError(absence, installing.C_COMPILER.here())


_compiler = cache(CCompiler)


def load_library(library: bytes, name: str) -> ctypes.CDLL:
    """Loads a private copy, so that nothing which happens to the cache can change the code of a running process.

    The copy is made in the cache's folder if the temporary one does not let code run.
    """
    problems = []
    for parent in (None, disk_cache.cache_directory()):
        try:
            with tempfile.TemporaryDirectory(prefix="sarekc-", dir=parent, ignore_cleanup_errors=True) as folder:
                (path := Path(folder, "kernels.so")).write_bytes(library)
                return ctypes.CDLL(str(path.absolute()))
        except OSError as problem:
            problems.append(problem)
    raise ToolchainError(f"cannot load the library that was compiled from {name}: {problems[0]}")


def describe() -> str:
    return find_compiler().version
