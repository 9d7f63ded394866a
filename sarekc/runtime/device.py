"""Defines the interface that every device implements, including the interpreter.

A device does not validate its inputs, because `routine.py` checks every launch first.
"""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from operator import index
from typing import Any, Self
from weakref import finalize

import numpy as np
from numpy.typing import DTypeLike

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.frozen import frozen, unique
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, round_up
from sarekc.runtime import torch_arrays
from sarekc.runtime.errors import LaunchError, ToolchainError, UnsupportedError
from sarekc.runtime.loops import Repeat, Rounds

INT32_MAX = 2**31 - 1
MASK_COMPLAINT = "cannot hold masked elements; pass `array.filled(value)`, or `array.data` to ignore the mask"

_INHERITED: list[object] = []
# Every launch asks which process this is, and in a sandbox that system call can cost as much as the launch.
_this_process = os.getpid()


def _note_fork() -> None:
    global _this_process  # noqa: PLW0603
    _this_process = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@frozen
class Limits:
    """A device's maximum sizes. `vectors` is the number of buffers that one kernel may have.

    A tensor starts at most `tensor_offset` elements into its buffer, and ends at most `tensor_span` into it.
    """

    threads: int = 1024
    block: ir.Shape = (1024, 1024, 1024)
    grid: ir.Shape = (INT32_MAX, INT32_MAX, INT32_MAX)
    shared_bytes: int = INT32_MAX
    vector_bytes: int = 2**63
    vectors: int = INT32_MAX
    tensor_offset: int = 2**63
    tensor_span: int = 2**63


@unique
class Function:
    """A compiled kernel on a device. `handle` is device-specific, and `max_threads` may be below the device's limit."""

    handle: Any
    warp_size: int
    max_threads: int


@frozen
class Vector:
    """A vector argument: `length` elements of device memory. `handle` is device-specific; on CUDA it is the address."""

    handle: Any
    length: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.length,)


@frozen
class Tensor:
    """A tensor argument, which starts `offset` elements into device memory. `strides` has the last axis too."""

    handle: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return *self.shape, *self.strides[:-1], self.offset


Argument = Vector | Tensor | bytes


# Every call makes one, and a frozen object is several times slower to make.
@dataclass(slots=True)
class Dispatch:
    """A step that launches the entry of `kernel` on a non-empty grid.

    `values` are the arguments as OpenCL takes them: a value's bytes, or a handle and then the sizes of its vector or
    tensor, as `abi.sizes_of` lists them for a buffer. `source` is the launch in a pipeline that this comes from.
    """

    kernel: ir.Kernel
    function: Function
    grid: ir.Shape
    block: ir.Shape
    values: Sequence[Any]
    source: ir.Launch | None = None

    @property
    def arguments(self) -> list[Argument]:
        """The same arguments, with one item for each parameter."""
        values = iter(self.values)
        return [_argument(parameter, values) for parameter in self.kernel.parameters]


def _argument(parameter: ir.Parameter, values: Iterator[Any]) -> Argument:
    if isinstance(parameter, ir.Var):
        return bytes(next(values))
    if (rank := parameter.rank) == 1:
        return Vector(next(values), next(values))
    return Tensor(next(values), tuple(islice(values, rank)), (*islice(values, rank - 1), 1), next(values))


@dataclass(slots=True)
class Clear:
    """A step that zeroes `size` bytes of device memory.

    Only a device that `finds_unwritten_reads` is given one that `is_unwritten`, after which no element may be read yet.
    """

    handle: Any
    size: int
    is_unwritten: bool = False


Command = Dispatch | Clear
Step = Command | Repeat[Command] | Rounds[Command]


class Buffer:
    """A vector in device memory. It is freed by `release`, at the end of a `with`, or when it is garbage-collected.

    `shape` is the one that it has as a tensor. `holds_bfloat16` tells the bits of a bfloat16 tensor from other uint16
    numbers.
    """

    holds_bfloat16 = False

    def __init__(
        self, device: "Device", dtype: np.dtype[Any], shape: int | Sequence[int], stream: int | None = None
    ) -> None:
        device.check_process()
        self.shape = tuple(map(index, shape if isinstance(shape, Sequence) else [shape]))
        if min(self.shape, default=0) < 0:
            raise LaunchError(f"a buffer cannot have the shape {self.shape}")
        self.device, self.dtype, self.length = device, dtype, prod(self.shape)
        self.nbytes = dtype.itemsize * self.length
        if self.nbytes > device.limits.vector_bytes:
            limit = device.limits.vector_bytes
            raise UnsupportedError(f"a vector of {self.nbytes:,} bytes is too long: {device.name} allows {limit:,}")
        self.capacity = capacity_for(self.nbytes)
        self._handle = device.reserve(self.capacity, stream)
        self._free = finalize(self, _free, device, self._handle, stream)

    @property
    def handle(self) -> Any:
        self.device.check_process()
        if not self._free.alive:
            raise LaunchError("this buffer has been released")
        return self._handle

    def write(self, array: Any) -> None:
        """Copies in a NumPy array or a CPU tensor. NumPy has no bfloat16, so only a tensor says if it holds those."""
        holds_bfloat16 = self.holds_bfloat16
        if torch_arrays.is_tensor(array):
            holds_bfloat16 = torch_arrays.is_bfloat16(array)
            array = torch_arrays.host_array(array, "a buffer")
            if self.dtype.kind == "V" and array.dtype == np.uint8 and array.size == self.nbytes:
                array = np.ascontiguousarray(array).reshape(-1).view(self.dtype)
        if has_masked_elements(array):
            raise LaunchError(f"a buffer {MASK_COMPLAINT}")
        if array.dtype != self.dtype or array.size != self.length:
            raise LaunchError(f"the buffer holds {self.length} of {self.dtype}, not {array.size} of {array.dtype}")
        self.holds_bfloat16 = holds_bfloat16
        if self.nbytes:
            self.device.copy_in(self.handle, bytes_of(np.ascontiguousarray(array)))

    def read(self) -> Array:
        array = np.empty(self.length, self.dtype)
        if self.nbytes:
            self.device.copy_out(self.handle, bytes_of(array))
        return array

    def zero(self) -> None:
        self.device.run([Clear(self.handle, self.capacity)])

    def release(self) -> None:
        self._free()

    def __len__(self) -> int:
        return self.length

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def capacity_for(size: int) -> int:
    """No API allows an empty buffer, and some can clear only whole words."""
    return round_up(max(size, 1), WIDEST_ACCESS_BYTES)


def _free(device: "Device", handle: Any, stream: int | None) -> None:
    if not _keep_if_inherited(device, handle):
        device.free(handle, stream)


def _keep_if_inherited(device: "Device", resource: object) -> bool:
    """Keeps a resource alive in a forked child, and returns whether it did.

    pyopencl releases unreferenced objects, and on NVIDIA a child that does so breaks its parent's queue.
    """
    if device.is_inherited:
        _INHERITED.append(resource)
    return device.is_inherited


def has_masked_elements(array: Array) -> bool:
    """Tests whether an array has a masked element. The mask of a record array has a byte for each field."""
    return type(array) is not np.ndarray and any(np.asarray(np.ma.getmask(array)).tobytes())


def bytes_of(array: Array) -> Array:
    """Returns a byte view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


Linker = Callable[[ir.Kernel], Function]


class Device(ABC):
    """Something that can hold buffers and run kernels: a GPU, a CPU driver or the interpreter.

    `name` is the kind of device, and `description` identifies the particular one. The interpreter has no `target`. A
    `stream` argument is a CUDA stream, on which work is only enqueued. Without one, a call blocks until its work is
    done. Code is generated for `architecture`, if the device has one. One that `shares_host_memory` takes the address
    of a caller's array as a handle.
    """

    name: str
    description: str
    target: str | None
    warp_size: int
    limits: Limits
    is_gpu: bool = False
    cuda_ordinal: int | None = None
    architecture: str | None = None
    multiprocessors: int = 1
    finds_unwritten_reads: bool = False
    traps_nan: bool = False
    simulates_warps: bool = False
    shares_host_memory: bool = False

    @property
    def is_inherited(self) -> bool:
        """Whether the driver was initialised in a parent process, before a `fork`."""
        return False

    def check_process(self) -> None:
        """Rejects use after a `fork`. A driver's threads do not survive it, so a call in the child would hang."""
        if self.is_inherited:
            raise self.fork_refusal()

    def fork_refusal(self) -> LaunchError:
        return LaunchError(
            f"the {self.name} device was opened before this process was forked, and its driver does not work here; "
            'start workers with `multiprocessing.get_context("spawn")`, or open the device only after the fork'
        )

    def allocate(self, dtype: DTypeLike, length: int | Sequence[int]) -> Buffer:
        """Allocates a buffer of zeroed elements. `length` is their number, or a shape."""
        buffer = Buffer(self, np.dtype(dtype), length)
        buffer.zero()
        return buffer

    def upload(self, array: Any) -> Buffer:
        """Copies a NumPy array or a CPU tensor to a new buffer."""
        elements = torch_arrays.host_array(array, "a buffer") if torch_arrays.is_tensor(array) else array
        buffer = Buffer(self, elements.dtype, elements.shape)
        buffer.write(array)
        return buffer

    def shares_buffers_with(self, other: "Device") -> bool:
        return other is self

    def with_warp_size(self, width: int) -> "Device":
        """The device that has warps of this width, if this one `simulates_warps`. Any other has only its own."""
        return self

    def borrow(self, data: Array) -> Any | None:
        """Returns a handle to this host memory if the device can use it in place, and None otherwise."""
        return None

    def suspected_faults(self, kernels: Sequence[ir.Kernel]) -> list[str]:
        """Returns a message for each known driver bug that these kernels may hit without it being detected."""
        return []

    def launched(self, kernel: ir.Kernel, entry: EntryPoint | None) -> ir.Kernel:
        """The form of a kernel that this device runs, whose block the compiler may have chosen."""
        return kernel

    def wait(self, stream: int) -> None:
        raise ToolchainError(f"{self.name} has no streams")

    @abstractmethod
    def load(self, files: Sequence[OutputFile]) -> Linker:
        """Returns a function that looks up a kernel in the files that were generated for `target`."""

    @abstractmethod
    def reserve(self, size: int, stream: int | None) -> Any: ...

    @abstractmethod
    def free(self, handle: Any, stream: int | None) -> None: ...

    @abstractmethod
    def copy_in(self, handle: Any, data: Array) -> None: ...

    @abstractmethod
    def copy_out(self, handle: Any, data: Array) -> None: ...

    @abstractmethod
    def run(self, steps: Sequence[Step], stream: int | None = None) -> None:
        """Runs the steps in order. Each step sees everything that the earlier ones wrote."""

    @abstractmethod
    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        """Runs the steps `repeats` times, and returns the seconds that each repetition took on the device."""


class CompiledDevice(Device):
    """A device that runs generated code. A file is compiled when one of its kernels is first launched."""

    features: frozenset[Feature]
    _process: int

    def __new__(cls, *_: object, **__: object) -> Self:
        device = super().__new__(cls)
        device._process = os.getpid()
        return device

    @property
    def is_inherited(self) -> bool:
        return self._process != _this_process

    def load(self, files: Sequence[OutputFile]) -> Linker:
        entries = {entry.kernel.name: (file, entry) for file in files for entry in file.entry_points}
        modules: dict[OutputFile, Any] = {}
        lock = threading.Lock()

        def link(kernel: ir.Kernel) -> Function:
            file, entry = entries[kernel.name]
            self._check_support(entry)
            with lock:
                if file not in modules:
                    modules[file] = self.compile(file)
            return self.function(modules[file], entry)

        finalize(link, _keep_if_inherited, self, modules)
        return link

    def launched(self, kernel: ir.Kernel, entry: EntryPoint | None) -> ir.Kernel:
        return entry.kernel if entry is not None and kernel.is_one_thread else kernel

    def warp_sizes(self) -> Sequence[int]:
        """Returns the warp sizes that a kernel may request with `[@@warp]`."""
        return (self.warp_size,)

    @abstractmethod
    def compile(self, file: OutputFile) -> Any: ...

    @abstractmethod
    def function(self, module: Any, entry: EntryPoint) -> Function: ...

    def _check_support(self, entry: EntryPoint) -> None:
        kernel, missing = entry.kernel, entry.features - self.features
        if Feature.NATIVE_WARPS in missing:
            need = "has a warp operation under control that is not the same for the whole block"
            lack = "has no shuffles of its own, and emulating warps takes the whole block"
        elif missing:
            need, lack = f"needs {', '.join(sorted(missing))}", "lacks that"
        elif entry.fast is not None and entry.fast.architecture not in (None, self.architecture):
            need, lack = f"is for {entry.fast.architecture}", "is not that"
        elif kernel.warp is not None and kernel.warp not in self.warp_sizes():
            need = f"needs warps of {kernel.warp} lanes"
            lack = f"has warps of {' or '.join(map(str, self.warp_sizes()))}"
        elif entry.shared_bytes > self.limits.shared_bytes:
            need, lack = f"needs {entry.shared_bytes:,} bytes of shared memory", f"has {self.limits.shared_bytes:,}"
        else:
            return
        raise UnsupportedError(f"`{kernel.name}` {need}, but the {self.name} device ({self.description}) {lack}")


class LazilyStartedDevice(CompiledDevice):
    """It starts on first use, not when it is discovered. Its cached property `_device` does that."""

    @property
    def is_inherited(self) -> bool:
        return "_device" in vars(self) and super().is_inherited
