"""Devices that run generated CUDA, HIP and Metal on the CPU, compiled by clang against the headers in `stubs/`.

Undefined behaviour, a barrier that some threads miss, and a store just outside a vector or between the rows of a
tensor each raise `StubError`.
"""

import ctypes
import os
import re
import tempfile
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np

from sarekc import cache as disk_cache
from sarekc.backends.output import Feature
from sarekc.host.abi import abi_of, sizes_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.runtime.arguments import argument_block
from sarekc.runtime.compilers import hiprtc
from sarekc.runtime.compilers.clang import INCLUDE_FOLDER, find_clang
from sarekc.runtime.compilers.tools import run_tool, version_of
from sarekc.runtime.device import INT32_MAX, CompiledDevice, Function, Limits, Tensor
from sarekc.runtime.devices.cuda_arguments import ParameterTable
from sarekc.runtime.devices.host_memory import HostDevice
from sarekc.runtime.strides import strided

CHECKOUT = Path(__file__).parents[2]
HEADERS = Path(__file__).parent / "stubs"
COMMON_FLAGS = ("-x", "c++", "-std=c++17", "-O1", "-w", "-fPIC", "-shared", "-fno-exceptions", "-ffp-contract=off")
CHECKS = "signed-integer-overflow,integer-divide-by-zero,shift-exponent,float-cast-overflow,array-bounds,alignment"
KERNEL_FLAGS = (
    *("-fno-strict-aliasing", "-fno-math-errno", "-fvisibility-inlines-hidden", "-Wl,-Bsymbolic"),
    *(f"-fsanitize={CHECKS}", "-fsanitize-minimal-runtime", "-fno-sanitize-link-runtime"),
)
AMD_ARCHITECTURES = {32: ("gfx1100",), 64: ("gfx90a", "gfx942")}
MARGIN_BYTES = 4096
MARGIN_VALUE = 0xA5


class StubError(AssertionError):
    """Generated code did something that a GPU's compiler or hardware need not forgive."""


@cache
def toolchain():
    """What a library depends on besides its text and its flags: clang, and every header that it may include."""
    files = sorted(path for folder in (HEADERS, INCLUDE_FOLDER) for path in folder.rglob("*") if path.is_file())
    return (
        version_of(find_clang())
        + sha256(b"".join(path.name.encode() + path.read_bytes() for path in files)).hexdigest()
    )


def build_library(text, flags, name, mode=ctypes.RTLD_LOCAL):
    """Most changes leave most generated code as it was, so libraries are kept in the cache, for every checkout."""
    flags = [*COMMON_FLAGS, *flags]
    key = sha256("\n".join([toolchain(), " ".join(flags).replace(str(CHECKOUT), ""), text]).encode()).hexdigest()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        if library := disk_cache.load("stub", key):
            path.write_bytes(library)
        else:
            command = [find_clang(), *flags, "-o", str(path), "-", "-lm"]
            run_tool(command, text, f"clang, with stub headers, refused {name}")
            disk_cache.store("stub", key, path.read_bytes())
        return ctypes.CDLL(str(path), mode)


@cache
def launcher():
    source = HEADERS / "threads.cpp"
    launch = build_library(source.read_text(), [f"-I{HEADERS}"], source.name, ctypes.RTLD_GLOBAL).stub_launch
    launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint]
    launch.restype = ctypes.c_char_p
    return launch


class Margins(HostDevice):
    """Surrounds each buffer with margins, so that `stores_checked` can find a store just outside it."""

    def reserve(self, size, stream):
        padded = super().reserve(size + 2 * MARGIN_BYTES, stream)
        padded.base.fill(MARGIN_VALUE)
        return padded[MARGIN_BYTES:-MARGIN_BYTES]

    @contextmanager
    def stores_checked(self, step):
        pairs = zip(step.kernel.parameters, step.arguments, strict=True)
        memories = [pair for pair in pairs if isinstance(pair[0], ir.Memory)]
        gaps = [gaps_of(*pair) for pair in memories]
        yield
        for (parameter, argument), before in zip(memories, gaps, strict=True):
            if not margins_are_intact(argument.handle) or gaps_of(parameter, argument) != before:
                raise StubError(f"`{step.kernel.name}` on {self.name}: a store outside `{parameter.name}`")


class StubDevice(Margins, CompiledDevice):
    """A subclass says how to adapt the text, how to call a kernel from a table of pointers, and how to fill that."""

    warp_size = 32
    features = frozenset(Feature)

    def compile(self, file):
        launcher()
        callers = (
            f'extern "C" void stub_run_{entry.name}(void** stub_table) '
            f"{{ ::{entry.name}({', '.join(self.call_arguments(file, entry))}); }}\n"
            for entry in file.entry_points
        )
        return build_library(self.adapt(file.text) + "\n" + "".join(callers), [*KERNEL_FLAGS, *self.flags], file.name)

    def function(self, module, entry):
        handle = module[f"stub_run_{entry.name}"], entry.kernel
        return Function(handle, entry.kernel.warp or self.warp_size, self.limits.threads)

    def dispatch(self, step):
        caller, kernel = step.function.handle
        shape = (ctypes.c_uint * 6)(*step.grid, *step.block)
        table, _owner = self.table(kernel, step.arguments)
        with self.stores_checked(step):
            if failure := launcher()(ctypes.cast(caller, ctypes.c_void_p), table, shape, step.function.warp_size):
                raise StubError(f"`{kernel.name}` on {self.name}: {failure.decode()}")


def gaps_of(parameter, argument):
    """The bytes of a tensor's buffer, with its own elements left out."""
    if not isinstance(argument, Tensor):
        return None
    memory, dtype = argument.handle.copy(), np.dtype(f"V{layout_of(parameter.element).size}")
    distinct = tuple(slice(None if stride else 1) for stride in argument.strides)
    strided(memory, dtype, argument.shape, argument.strides, argument.offset)[distinct] = np.zeros((), dtype)
    return memory.tobytes()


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
        memories = [each for each in entry.kernel.parameters if isinstance(each, ir.Memory)]
        count = len(entry.kernel.parameters) + sum(len(sizes_of(each, is_buffer=False)) for each in memories)
        return [f"stub::Argument{{stub_table[{index}]}}" for index in range(count)]

    def table(self, kernel, arguments):
        table = ParameterTable(kernel)
        parts = ((each,) if isinstance(each, bytes) else (each.handle.ctypes.data, *each.sizes) for each in arguments)
        table.store(*(value for part in parts for value in part))
        return table.address, table


class HipOnCpu(CudaOnCpu):
    """Wavefronts of 32 or 64 lanes. The halves of one run apart if the kernel's warps have 32, as they may diverge.

    Under `SAREKC_TEST_HIPRTC=1`, hiprtc must also compile each file, for the architectures of that width.
    """

    target = "hip"
    limits = Limits(shared_bytes=64 << 10)

    def __init__(self, warp_size):
        self.name, self.description = f"hip{warp_size}_cpu", f"generated HIP on the CPU, with {warp_size} lanes"
        self.warp_size = warp_size
        self.flags = (f"-I{HEADERS / 'hip'}", "-D__HIP_DEVICE_COMPILE__", f"-D__AMDGCN_WAVEFRONT_SIZE__={warp_size}")

    def warp_sizes(self):
        return sorted({32, self.warp_size})

    def compile(self, file):
        if os.environ.get("SAREKC_TEST_HIPRTC") == "1":
            for arch in AMD_ARCHITECTURES[self.warp_size]:
                hiprtc.compile_hip(file, arch)
        return super().compile(file)


class MetalOnCpu(StubDevice):
    name = "metal_cpu"
    description = "generated Metal on the CPU"
    target = "metal"
    limits = Limits(shared_bytes=32 << 10, tensor_offset=INT32_MAX)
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

    def table(self, kernel, arguments):
        parameters = kernel.parameters
        block = self.upload(np.frombuffer(argument_block(abi_of(parameters), parameters, arguments), np.uint8))
        handles = [*(each.handle for each in arguments if not isinstance(each, bytes)), block.handle]
        return (ctypes.c_void_p * len(handles))(*(handle.ctypes.data for handle in handles)), block
