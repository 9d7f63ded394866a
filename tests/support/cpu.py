"""Devices that run generated CUDA and Metal on the CPU, compiled by clang against the headers in `stubs/`.

Undefined behaviour, a barrier that some threads miss, and a store just outside a vector each raise `StubError`.
"""

import ctypes
import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from sarekc.backends.output import Feature
from sarekc.host.abi import abi_of
from sarekc.ir import nodes as ir
from sarekc.runtime.arguments import argument_block
from sarekc.runtime.compilers.clang import INCLUDE_FOLDER, find_clang
from sarekc.runtime.compilers.tools import run_tool
from sarekc.runtime.device import CompiledDevice, Function, Limits, Vector
from sarekc.runtime.devices.cuda import ParameterTable
from sarekc.runtime.devices.host_memory import HostDevice

HEADERS = Path(__file__).parent / "stubs"
COMMON_FLAGS = ("-x", "c++", "-std=c++17", "-O1", "-w", "-fPIC", "-shared", "-fno-exceptions", "-ffp-contract=off")
CHECKS = "signed-integer-overflow,integer-divide-by-zero,shift-exponent,float-cast-overflow,array-bounds,alignment"
KERNEL_FLAGS = (
    *("-fno-strict-aliasing", "-fno-math-errno", "-fvisibility-inlines-hidden", "-Wl,-Bsymbolic"),
    *(f"-fsanitize={CHECKS}", "-fsanitize-minimal-runtime", "-fno-sanitize-link-runtime"),
)
MARGIN_BYTES = 4096
MARGIN_VALUE = 0xA5


class StubError(AssertionError):
    """Generated code did something that a GPU's compiler or hardware need not forgive."""


def build_library(text, flags, name, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "library.so"))
        command = [find_clang(), *COMMON_FLAGS, *flags, "-o", path, "-", "-lm"]
        run_tool(command, text, f"clang, with stub headers, refused {name}")
        return ctypes.CDLL(path, mode)


@cache
def launcher():
    source = HEADERS / "threads.cpp"
    launch = build_library(source.read_text(), [f"-I{HEADERS}"], source.name, ctypes.RTLD_GLOBAL).stub_launch
    launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint]
    launch.restype = ctypes.c_char_p
    return launch


class StubDevice(HostDevice, CompiledDevice):
    """A subclass says how to adapt the text, how to call a kernel from a table of pointers, and how to fill that."""

    warp_size = 32
    features = frozenset(Feature)

    def reserve(self, size, stream):
        padded = super().reserve(size + 2 * MARGIN_BYTES, stream)
        padded.base.fill(MARGIN_VALUE)
        return padded[MARGIN_BYTES:-MARGIN_BYTES]

    def compile(self, file):
        launcher()
        callers = (
            f'extern "C" void stub_run_{entry.name}(void** stub_table) '
            f"{{ ::{entry.name}({', '.join(self.call_arguments(file, entry))}); }}\n"
            for entry in file.entry_points
        )
        return build_library(self.adapt(file.text) + "\n" + "".join(callers), [*KERNEL_FLAGS, *self.flags], file.name)

    def function(self, module, entry):
        return Function((module[f"stub_run_{entry.name}"], entry.kernel), self.warp_size, self.limits.threads)

    def dispatch(self, step):
        caller, kernel = step.function.handle
        shape = (ctypes.c_uint * 6)(*step.grid, *step.block)
        table, _owner = self.table(kernel.parameters, step.arguments)
        if failure := launcher()(ctypes.cast(caller, ctypes.c_void_p), table, shape, self.warp_size):
            raise StubError(f"`{kernel.name}` on {self.name}: {failure.decode()}")
        for parameter, argument in zip(kernel.parameters, step.arguments, strict=True):
            if isinstance(argument, Vector) and not margins_are_intact(argument.handle):
                raise StubError(f"`{kernel.name}` on {self.name}: a store outside `{parameter.name}`")


def margins_are_intact(handle):
    start = handle.ctypes.data - handle.base.ctypes.data
    return all(np.all(margin == MARGIN_VALUE) for margin in (handle.base[:start], handle.base[start + handle.size :]))


class CudaOnCpu(StubDevice):
    name = "cuda_cpu"
    description = "generated CUDA on the CPU"
    target = "cuda"
    limits = Limits(block=(1024, 1024, 64), shared_bytes=227 << 10)
    flags = (f"-I{HEADERS / 'cuda'}", "-include", "cuda_runtime.h")

    def adapt(self, text):
        """Dynamic shared memory becomes an array of the greatest size."""
        return re.sub(r"\bextern (__shared__ .*)\[\];", rf"\1[{self.limits.shared_bytes}];", text)

    def call_arguments(self, file, entry):
        count = sum(2 if isinstance(parameter, ir.Memory) else 1 for parameter in entry.kernel.parameters)
        return [f"stub::Argument{{stub_table[{index}]}}" for index in range(count)]

    def table(self, parameters, arguments):
        table = ParameterTable(parameters)
        parts = ((each.handle.ctypes.data, each.length) if isinstance(each, Vector) else (each,) for each in arguments)
        table.store(*(value for part in parts for value in part))
        return table.address, table


class MetalOnCpu(StubDevice):
    name = "metal_cpu"
    description = "generated Metal on the CPU"
    target = "metal"
    limits = Limits(shared_bytes=32 << 10)
    flags = (f"-I{HEADERS / 'metal'}", f"-I{INCLUDE_FOLDER}")

    def __init__(self, warp_size=32):
        self.warp_size = warp_size

    def adapt(self, text):
        """A `threadgroup` variable must be static to be shared. On a pointer the word means nothing here."""
        aligned = r"(?:alignas\(\d+\) |__attribute__\(\(aligned\(\d+\)\)\) )?"
        return re.sub(
            rf"(?m)^(\s*{aligned}(?:volatile )?)threadgroup (?=[^=*&\n]*[;{{]\s*(?://.*)?$)", r"\1static ", text
        )

    def call_arguments(self, file, entry):
        signature = re.search(rf"\bkernel void {entry.name}\((.*?)\)\s*\{{", file.text, re.DOTALL)[1]
        return [
            f"stub::{'Reference' if '&' in declaration else 'Pointer'}{{stub_table[{index}]}}"
            if attribute == "buffer"
            else f"stub::{attribute}()"
            for declaration, attribute, index in re.findall(r"([^,]*?)\[\[(\w+)(?:\((\d+)\))?\]\]", signature)
        ]

    def table(self, parameters, arguments):
        block = self.upload(np.frombuffer(argument_block(abi_of(parameters), parameters, arguments), np.uint8))
        handles = [*(each.handle for each in arguments if isinstance(each, Vector)), block.handle]
        return (ctypes.c_void_p * len(handles))(*(handle.ctypes.data for handle in handles)), block
