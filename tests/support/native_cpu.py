"""Two stricter forms of the `cpu` device. For both, a warning of the C compiler is an error, and nothing is cached."""

import ctypes
import tempfile
from functools import cache
from pathlib import Path

from sarekc.runtime.compilers import cc
from sarekc.runtime.compilers.clang import find_clang
from sarekc.runtime.compilers.tools import run_tool
from sarekc.runtime.devices.cpu import CpuDevice, with_table_entries
from tests.support.cpu import CHECKS, HEADERS, Margins, StubError

STRICT = (*cc.WARNINGS, "-Werror")
SANITISER = (
    f"-fsanitize={CHECKS},shift-base,bool,builtin,vla-bound,unreachable",
    *("-fsanitize-minimal-runtime", "-fno-sanitize-link-runtime"),
)


class StrictCpu(CpuDevice):
    """The system's compiler, with the flags that users get."""

    def __init__(self):
        super().__init__(cc.find_compiler())

    def compile(self, file):
        return cc.load_library(self._compiler.library(with_table_entries(file), STRICT, is_cached=False), file.name)


@cache
def handlers():
    """Returns the object file of the sanitiser's handlers, and the folder that holds it for as long as that lives."""
    folder = tempfile.TemporaryDirectory()
    path = str(Path(folder.name, "handlers.o"))
    source = HEADERS / "undefined_behaviour.c"
    run_tool([find_clang(), "-c", "-fPIC", "-o", path, str(source)], "", f"clang refused {source.name}")
    return path, folder


class SanitisedCpu(Margins, CpuDevice):
    """clang, without OpenMP, under the undefined-behaviour sanitiser. It works on copies, which have margins."""

    name = "cpu_ubsan"
    shares_host_memory = False

    def __init__(self):
        super().__init__(cc.CCompiler([find_clang()]))
        self.description = f"{self._compiler.version} with its sanitiser"

    def borrow(self, data):
        return None

    def compile(self, file):
        flags = ["-O1", *STRICT, *SANITISER, *file.options, handlers()[0]]
        return cc.load_library(self._compiler.build(with_table_entries(file).text, flags, file.name)[0], file.name)

    def entry_function(self, module, entry):
        checked = ctypes.CFUNCTYPE(ctypes.c_char_p, *[ctypes.c_void_p] * 4)(("stub_checked", module))
        address = ctypes.cast(super().entry_function(module, entry), ctypes.c_void_p)

        def call(*addresses):
            if failure := checked(address, *addresses):
                raise StubError(f"`{entry.kernel.name}` on {self.name}: {failure.decode()}")

        return call

    def dispatch(self, step):
        with self.stores_checked(step):
            super().dispatch(step)
