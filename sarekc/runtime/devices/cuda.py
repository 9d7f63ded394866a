"""Runs CUDA kernels through the driver API, in the primary context, which torch and CuPy also use."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any
from weakref import finalize

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.runtime import installing
from sarekc.runtime.compilers import nvrtc
from sarekc.runtime.device import CompiledDevice, Function, Limits, Step
from sarekc.runtime.devices.cuda_arguments import ParameterTable
from sarekc.runtime.devices.cuda_context import Context, checked
from sarekc.runtime.devices.cuda_queue import Queue
from sarekc.runtime.errors import ToolchainError, UnsupportedError
from sarekc.runtime.worker import rehearse

_DEFAULT_STREAM = 0
_BFLOAT16_MATRIX_CAPABILITY = 80
# Code for one of these may use instructions that no other GPU has, not even a later one.
_OWN_ARCHITECTURES = {90: "sm_90a"}
_NUMBERING = ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES")
_OLDEST_DRIVERS = {13: "driver 580"}


def find_devices() -> list["CudaDevice"]:
    try:
        from cuda.bindings import driver
    except ImportError as problem:
        raise ToolchainError("cuda-bindings is missing", installing.NVRTC.here()) from problem
    try:
        checked(driver.cuInit(0))
    except Exception as problem:  # The bindings raise their own exception for a library that they cannot find.
        detail = f" ({problem})" if isinstance(problem, ToolchainError) else ""
        message = f"no NVIDIA GPU with a driver was found{detail}"
        raise ToolchainError(message, installing.NVIDIA_DRIVER.here()) from problem
    return [CudaDevice(driver, ordinal) for ordinal in range(checked(driver.cuDeviceGetCount()))]


def check_support(capability: int, driver_version: int) -> None:
    """Rejects a GPU or driver that is too old for NVRTC. `driver_version` is a CUDA version, such as 12040 for 12.4."""
    oldest, (major, _) = min(nvrtc.architectures()), nvrtc.version()
    if capability < oldest:
        raise UnsupportedError(f"the GPU is sm_{capability}, but {nvrtc.describe()} needs sm_{oldest} or later")
    if driver_version < 1000 * major:
        raise UnsupportedError(
            f"the NVIDIA driver runs CUDA {driver_version // 1000}.{driver_version % 1000 // 10}, but the code of "
            f"{nvrtc.describe()} needs {_OLDEST_DRIVERS.get(major, f'a driver for CUDA {major}')} or later",
            installing.NEWER_NVIDIA_DRIVER,
        )


class _Module:
    def __init__(self, context: Context, queue: Queue, image: bytes) -> None:
        with context as driver:
            self.handle = checked(driver.cuModuleLoadData(image))
        finalize(self, _unload, context, queue, self.handle).atexit = False


def _unload(context: Context, queue: Queue, module: Any) -> None:
    """Unloads a module after its queued launches have finished. Errors from a failed context are ignored."""
    with suppress(ToolchainError), context as driver:
        driver.cuCtxSynchronize()
        queue.forget_graphs()
        driver.cuModuleUnload(module)


class CudaDevice(CompiledDevice):
    """An NVIDIA GPU, used through the CUDA driver API. A buffer's handle is its device address."""

    name = "cuda"
    target = "cuda"
    is_gpu = True

    def __init__(self, driver: Any, ordinal: int) -> None:
        device = checked(driver.cuDeviceGet(ordinal))

        def attribute(name: str) -> int:
            key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(checked(driver.cuDeviceGetAttribute(key, device)))

        def shape(name: str) -> ir.Shape:
            return attribute(f"{name}_X"), attribute(f"{name}_Y"), attribute(f"{name}_Z")

        self.cuda_ordinal = ordinal
        # These variables decide which GPU an ordinal means, and a running worker may have different values.
        self._numbering = tuple((name, os.environ[name]) for name in _NUMBERING if name in os.environ)
        self._driver_version = checked(driver.cuDriverGetVersion())
        self.description = checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
        self.capability = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        self.architecture = _OWN_ARCHITECTURES.get(self.capability, f"sm_{self.capability}")
        self.warp_size, self.multiprocessors = attribute("WARP_SIZE"), attribute("MULTIPROCESSOR_COUNT")
        self.limits = Limits(
            threads=attribute("MAX_THREADS_PER_BLOCK"),
            block=shape("MAX_BLOCK_DIM"),
            grid=shape("MAX_GRID_DIM"),
            shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        self.features = frozenset(Feature)
        if self.capability < _BFLOAT16_MATRIX_CAPABILITY:
            self.features -= {Feature.BFLOAT16_MATRIX_UNITS}
        self._driver, self._context = driver, Context(driver, device)
        self._queue = Queue(driver, self._context)

    @property
    def uses_graphs(self) -> bool:
        """Whether a pipeline's loops may be replayed as CUDA graphs."""
        return self._queue.uses_graphs

    @uses_graphs.setter
    def uses_graphs(self, wanted: bool) -> None:
        self._queue.uses_graphs = wanted

    def compile(self, file: OutputFile) -> _Module:
        """Compiles to machine code if NVRTC supports the GPU, because a driver rejects PTX from a newer NVRTC."""
        check_support(self.capability, self._driver_version)
        arch = max(known for known in nvrtc.architectures() if known <= self.capability)
        is_known = arch == self.capability
        wanted = _OWN_ARCHITECTURES.get(arch, str(arch)) if is_known else str(arch)
        image, _ = nvrtc.compile_cuda(file, wanted, machine_code=is_known)
        image += b"\0"
        if not is_known:
            # Create the context before the worker does, in case the GPU allows only one process.
            with self._context:
                crash = f"the CUDA driver's compiler crashed on {file.name}"
                rehearse(crash, _load_once, self.cuda_ordinal, image, variables=self._numbering)
        return _Module(self._context, self._queue, image)

    def function(self, module: _Module, entry: EntryPoint) -> Function:
        with self._context as driver:
            names = driver.CUfunction_attribute
            handle = checked(driver.cuModuleGetFunction(module.handle, entry.name.encode()))
            if entry.dynamic_shared_bytes:
                most_shared = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                checked(driver.cuFuncSetAttribute(handle, most_shared, entry.dynamic_shared_bytes))
            threads = checked(driver.cuFuncGetAttribute(names.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle))
        # The module is included only to keep it loaded.
        parts = handle, ParameterTable(entry.kernel, self._driver), entry.dynamic_shared_bytes, module
        return Function(parts, self.warp_size, threads)

    def reserve(self, size: int, stream: int | None) -> int:
        with self._context as driver:
            return int(checked(driver.cuMemAlloc(size) if stream is None else driver.cuMemAllocAsync(size, stream)))

    def free(self, handle: int, stream: int | None) -> None:
        """Frees memory. This can fail only in a failed context, whose error the caller is already getting."""
        with suppress(ToolchainError), self._context as driver:
            checked(driver.cuMemFree(handle) if stream is None else driver.cuMemFreeAsync(handle, stream))

    def copy_in(self, handle: int, data: Array) -> None:
        with self._context as driver:
            checked(driver.cuMemcpyHtoD(handle, data.ctypes.data, data.size))
            # The copy may still be in progress, and the caller's stream need not wait for the default one.
            checked(driver.cuStreamSynchronize(_DEFAULT_STREAM))

    def copy_out(self, handle: int, data: Array) -> None:
        with self._context as driver:
            checked(driver.cuMemcpyDtoH(data.ctypes.data, handle, data.size))

    def wait(self, stream: int) -> None:
        with self._context as driver:
            checked(driver.cuStreamSynchronize(stream))

    def run(self, steps: Sequence[Step], stream: int | None = None) -> None:
        with self._context.unless_current():
            self._queue.add(steps, stream or _DEFAULT_STREAM)
            if stream is None:
                checked(self._driver.cuStreamSynchronize(_DEFAULT_STREAM))

    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        stream = stream or _DEFAULT_STREAM
        with self._context as driver:
            events = [checked(driver.cuEventCreate(0)) for _ in range(repeats + 1)]
            try:
                checked(driver.cuEventRecord(events[0], stream))
                for event in events[1:]:
                    self._queue.add(steps, stream)
                    checked(driver.cuEventRecord(event, stream))
                checked(driver.cuEventSynchronize(events[-1]))
                return [checked(driver.cuEventElapsedTime(start, end)) / 1000 for start, end in pairwise(events)]
            finally:
                for event in events:
                    driver.cuEventDestroy(event)


def _load_once(ordinal: int, ptx: bytes) -> None:
    """Does a trial compilation in the worker, by loading the PTX, which makes the driver compile it.

    The context is not kept, because it uses hundreds of megabytes of GPU memory.
    """
    device = find_devices()[ordinal]
    _Module(device._context, device._queue, ptx)
