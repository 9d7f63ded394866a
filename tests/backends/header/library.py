"""Builds a C host for all the pipelines of a program as a shared library, and calls them on NumPy's arrays."""

import ctypes
from typing import NamedTuple

import numpy as np

from sarekc import driver
from sarekc.backends.entry_names import host_stub_name
from sarekc.outputs.artifacts import Compilation, Kind
from sarekc.runtime.compilers.nvrtc import include_folders
from tests.backends.header.test_header import HERE, C, run
from tests.backends.header.test_tensors import write_code
from tests.backends.launcher.test_cpu_launcher import write_code as write_cpu_launcher
from tests.support import cpu
from tests.support.executors import executor_named, executor_names
from tests.support.hip_on_cuda import shimmed
from tests.support.tools import require

NEEDS = {
    "cpu": [],
    "metal_cpu": ["clang"],
    "cuda_cpu": ["clang", "nvrtc"],
    "opencl": ["opencl", "CL/cl.h"],
    "cuda": ["nvrtc", "nvcc"],
    "hip32_cpu": ["clang"],
    "hip64_cpu": ["clang"],
    "hip_cuda": ["nvrtc", "nvcc"],
}
HIP_DEVICES = ["hip64_cpu", *{"hip_cuda"}.intersection(executor_names())]
TENSOR_OFFSET = 4


class Noted(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_long) for name in ("launches", "clears", "cleared_bytes", "prepared")),
        ("entries", ctypes.c_char * 2**16),
    )


class Outcome(NamedTuple):
    """`status` is `done`, or the kind of refusal: `value` or `shape`. `unmet` is the result of `NAME_unmet`."""

    status: str
    unmet: str | None
    noted: Noted

    @property
    def entries(self):
        return self.noted.entries.decode().split()


class Library:
    """`device` is a key of `NEEDS`. Each workspace starts full of rubbish, and each tensor lies at an offset.

    `more` is a file of C to add to the host.
    """

    def __init__(self, analysed, device, folder, more=None):
        require(*NEEDS[device])
        self.device, target = device, executor_named(device).target
        self.pipelines = {each["name"]: each for each in driver.manifest(analysed)["pipelines"]}
        if target == "cpu":
            write_cpu_launcher(analysed, folder)
        write_code(analysed, target, folder)
        header, (file,) = (folder / "program.h").read_text(), driver.generate(analysed, target)
        lines = [
            f'#include "{target}_library.h"',
            *(_wrappers(each, target, header) for each in self.pipelines.values()),
        ]
        flags = ["-O1", "-fPIC", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", "-I.", f"-I{HERE}"]
        width = 64 if device == "hip64_cpu" else 32
        if "cuda" in device:
            flags += [f"-isystem{each}" for each in include_folders()]
        if target == "hip":
            write_hip_launcher(analysed, folder)
            flags += [f"-I{cpu.HEADERS / 'hip'}", f"-DWAVEFRONT={width}"]
        if device == "hip_cuda":
            flags.append("-D__HIP_PLATFORM_NVIDIA__")
            (folder / "program.cu").write_text(shimmed(file).text)
        if device.endswith("_cpu") and target != "metal":
            flags.append("-DRUNS_ON_STUBS")
            for number, point in enumerate(file.entry_points):
                name, lanes = point.name, point.kernel.warp or width
                lines.append(f'SAREK_KERNEL_SYMBOL(stub_{number}, "{host_stub_name(name)}");')
                lines.append(f'void stub_{number}(void) {{ named = "{name}", stub_lanes = {lanes}; }}')
        lines += [f'#include "{more}"'] if more else []
        (folder / "host.c").write_text("\n".join(lines) + "\n")
        run(*C, *flags, "-c", "host.c", cwd=folder)
        if device.endswith("cuda"):
            linker = ["nvcc", "-arch=native", "-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic", "host.o", "program.cu"]
        elif device == "cpu":
            linker = ["gcc", "-std=c11", "-fPIC", *file.options, "-Wl,-Bsymbolic", "host.o", file.name, "-lm"]
        else:
            linker = ["gcc", "-Wl,-Bsymbolic", "host.o", "-lOpenCL" if device == "opencl" else "-ldl"]
        run(*linker, "-shared", "-o", "host.so", cwd=folder)
        self.host = ctypes.CDLL(str(folder / "host.so"))
        self.host.upload.restype = ctypes.c_void_p
        if device.endswith("_cpu"):
            self._module = executor_named(device).device.compile(file)
            self.host.start(ctypes.c_void_p(self._module._handle), cpu.launcher())
        else:
            self.host.start()

    def call(self, name, *arguments):
        numbers, stores = [], []
        for parameter, given in zip(self.pipelines[name]["params"], arguments, strict=True):
            if not parameter["access"]:
                numbers.append(np.array([given], parameter["type"]).tobytes().ljust(8, b"\0"))
                continue
            offset = TENSOR_OFFSET * (given.ndim > 1)
            strides = [stride // given.itemsize for stride in given.strides]
            sizes = [*given.shape, *strides[:-1], *[offset] * (given.ndim > 1)]
            numbers.append(np.array(sizes, np.uint64).tobytes())
            span = given.size and int(np.dot(np.subtract(given.shape, 1), strides)) + 1
            stores.append(np.zeros(offset + span, given.dtype))
            _inside(stores[-1], given)[...] = given
        packed = b"".join(numbers)
        stores.append(np.full(self.host[f"size_of_{name}"](packed), 0xA5, np.uint8))
        places = [(ctypes.c_void_p(store.ctypes.data), ctypes.c_size_t(store.nbytes)) for store in stores]
        buffers = (ctypes.c_void_p * len(stores))(*(self.host.upload(*place) for place in places))
        sizes = (ctypes.c_size_t * len(stores))(*(store.nbytes for store in stores))
        noted, unmet = Noted.in_dll(self.host, "noted"), ctypes.c_char_p()
        ctypes.memset(ctypes.byref(noted), 0, ctypes.sizeof(noted))
        status = self.host[f"call_{name}"](packed, buffers, sizes, len(stores), ctypes.byref(unmet))
        for buffer, place in zip(buffers, places, strict=True):
            self.host.download(ctypes.c_void_p(buffer), *place)
        for given, store in zip((each for each in arguments if isinstance(each, np.ndarray)), stores, strict=False):
            given[...] = _inside(store, given)
        text = unmet.value and unmet.value.decode()
        return Outcome(("done", "value", "shape")[status], text, Noted.from_buffer_copy(noted))


def write_hip_launcher(analysed, folder):
    (artifact,) = Compilation(analysed, ["hip"]).artifacts(Kind.LAUNCHER)
    (folder / artifact.name).write_bytes(artifact.content())


def _inside(store, array):
    return np.lib.stride_tricks.as_strided(store[TENSOR_OFFSET * (array.ndim > 1) :], array.shape, array.strides)


def _wrappers(pipeline, target, header):
    """Two functions, which take the pipeline's sizes and values as 8 bytes each. A tensor's elements have 4 bytes."""
    name, packed, passed, buffer = pipeline["name"], [], [], 0
    for parameter in pipeline["params"]:
        if not parameter["access"]:
            type_ = "float" if parameter["type"] == "float32" else parameter["type"] + "_t"
            packed.append(f"*(const {type_}*)(const void*)&n[{len(packed)}]")
            passed.append(packed[-1])
            continue
        sizes = [f"n[{len(packed) + each}]" for each in range(2 * parameter["rank"] if "rank" in parameter else 1)]
        packed += sizes
        if target in ("cuda", "hip", "cpu") and "rank" in parameter:
            passed += [f"(void*)((int32_t*)buffers[{buffer}] + {sizes[-1]})", *sizes[:-1]]
        else:
            passed += [f"buffers[{buffer}]", *sizes]
        buffer += 1
    return f"""
        int size_of_{name}(const uint64_t* n) {{ return (int){name}_workspace_size({", ".join(packed)}); }}
        int call_{name}(const uint64_t* n, void** buffers, const size_t* bytes, int count, const char** unmet) {{
            const {name}_args args = {name}_pack({", ".join(packed)});
            *unmet = {f"{name}_unmet(&args)" if f" {name}_unmet(" in header else "((void)args, NULL)"};
            CALL({name}, {", ".join(passed)});
        }}
    """
