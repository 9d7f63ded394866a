"""Runs OpenCL kernels through pyopencl."""

import atexit
import os
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache, partial
from math import prod
from tempfile import mkdtemp
from typing import Any, NamedTuple

from sarekc.analysis.facts import is_cooperative
from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.backends.targets.opencl import EXACT_DIVISION
from sarekc.backends.templates import environment
from sarekc.diagnostics.limits import MAX_BLOCK_THREADS
from sarekc.frozen import unique
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.target import DEFAULT_BLOCK
from sarekc.runtime import installing
from sarekc.runtime.arguments import LENGTH
from sarekc.runtime.device import INT32_MAX, Clear, Command, CompiledDevice, Function, Limits, Step
from sarekc.runtime.devices import known_faults
from sarekc.runtime.errors import ToolchainError, UnsupportedError
from sarekc.runtime.loops import Steps, map_commands, unrolled
from sarekc.runtime.shapes import show
from sarekc.runtime.worker import Variables, rehearse, retire

_EMULATED_WARP_SIZE = 32
# By default, Intel's runtime 2026.2 may use sub-groups of 16 for one kernel and 64 for the next. The test is
# tests/traps/test_block_shapes.py.
_INTEL_WARP_SIZE = 16
_EXTENSIONS = {Feature.FLOAT64: "cl_khr_fp64", Feature.INT64_ATOMICS: "cl_khr_int64_base_atomics"}
_NEVER = (Feature.MATRIX_UNITS, Feature.BFLOAT16_MATRIX_UNITS)
# This runtime flattens a block whose rows are not whole sub-groups, so the code needs no emulation for that case.
_WHOLE_ROWS = "-DSAREK_ROWS_ARE_WHOLE_WARPS=1"
_WIDTH_PROBE = (
    "__kernel void probe(__global uint* v) { v[get_global_id(0)] = sub_group_shuffle(v[get_global_id(0)], 1); }"
)
_INTEL_CPU = "Intel(R) OpenCL"
_POCL = "Portable Computing Language"
# PoCL generates machine code at launch time: once for each block shape, and again for a grid with this many threads on
# an axis. Its `basic` device does so when the launch is enqueued, so it can do a trial compilation of a launch that
# never runs. PoCL lists that device first. Without it, only the program build gets a trial. The test is
# tests/runtime/test_rehearsals.py.
_POCL_LARGE_GRID = 65_535
_MOST_HELD_LAUNCHES = 64
# A queue need not make the host wait when it grows, so that of a long loop could take all the memory.
_COMMANDS_PER_WAIT = 1024


def find_devices() -> list["OpenClDevice"]:
    try:
        import pyopencl as cl
    except ImportError as problem:
        raise ToolchainError("pyopencl is missing", installing.extra("opencl").here()) from problem
    devices = []
    # The loader reports an error if it has no platform, and so does a platform with no device.
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += [OpenClDevice(cl, device) for device in platform.get_devices()]
    if not devices:
        raise ToolchainError("no OpenCL driver was found", installing.OPENCL_DRIVER.here())
    return devices


def _pocl_worker_variables() -> Variables:
    """Returns the environment for a PoCL worker.

    With its cache off, PoCL deletes a program's files when the program is released. The worker never releases the
    programs of held launches, so it gets a scratch folder instead.
    """
    variables = {"POCL_DEVICES": "basic pthread"}
    if os.environ.get("POCL_KERNEL_CACHE") == "0":
        with suppress(OSError):
            variables["POCL_CACHE_DIR"] = _scratch_folder()
    return tuple(variables.items())


@cache
def _scratch_folder() -> str:
    folder, owner = mkdtemp(prefix="sarekc-"), os.getpid()

    @atexit.register
    def remove() -> None:
        # A forked child inherits this handler, and must leave the folder for its parent.
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


class _Source(NamedTuple):
    """The source text and build options of an OpenCL program."""

    text: str
    options: tuple[str, ...]


@unique
class _Module:
    source: _Source
    program: Any


class _Build:
    """A built OpenCL kernel. `rehearsed` holds the kinds of launch that have already had a trial compilation."""

    def __init__(self, source: _Source, kernel: Any) -> None:
        self.source, self.kernel = source, kernel
        self.rehearsed: set[tuple[ir.Shape, bool]] = set()
        self._values: dict[int, bytes] = {}

    def launch(
        self, cl: Any, values: Sequence[Any], threads: Sequence[int], block: ir.Shape, queue: Any, *after: Any
    ) -> Any:
        """A kernel keeps its arguments, and pyopencl takes a hundred times as long to set a value as a buffer."""
        for index, value in enumerate(values):
            if type(value) is not bytes:
                self.kernel.set_arg(index, value)
            elif self._values.get(index) != value:
                self._values.pop(index, None)
                self.kernel.set_arg(index, value)
                self._values[index] = value
        return cl.enqueue_nd_range_kernel(queue, self.kernel, threads, block, wait_for=after or None)


@unique
class _Kernel:
    """A kernel and its builds.

    `build` runs the block shapes that `can_run` accepts, and `flattened` caches a build for each other shape.
    """

    entry: EntryPoint
    build: _Build
    row_multiple: int
    fails_in_columns: bool
    flattened: dict[ir.Shape, _Build]

    def can_run(self, block: ir.Shape) -> bool:
        is_column = block[0] == 1 and prod(block) > 1
        return block[0] % self.row_multiple == 0 and not (is_column and self.fails_in_columns)


class OpenClDevice(CompiledDevice):
    """An OpenCL device. A buffer's handle is a `pyopencl.Buffer`."""

    name = "opencl"
    target = "opencl"

    def __init__(self, cl: Any, device: Any) -> None:
        self._cl, self._device = cl, device
        self._lock = threading.RLock()
        extensions = device.extensions.split()
        self._is_nvidia = "cl_nv_device_attribute_query" in extensions
        self._is_pocl = device.platform.name == _POCL
        # This mirrors the preprocessor's choice of warp implementation in templates/opencl/file.jinja.
        major = int(device.version.removeprefix("OpenCL ").partition(".")[0])
        is_eligible = major >= 2 and not self._is_nvidia and not self._is_pocl
        self._has_sub_groups = is_eligible and "cl_khr_subgroup_shuffle" in extensions
        self._can_size_sub_groups = self._has_sub_groups and "cl_intel_required_subgroup_size" in extensions
        # Sub-groups and device-scope fences both need a later version than the default, OpenCL C 1.2.
        self._options = [f"-cl-std=CL{major}.0"] if major >= 2 and not self._is_nvidia else []
        self._options += [f"-DSAREK_SUB_GROUP_SIZE={_INTEL_WARP_SIZE}"] * self._can_size_sub_groups
        self._is_pocl_7 = self._is_pocl and device.driver_version.startswith(("7.0", "7.1"))
        if self._is_pocl_7:
            # Its default method repeats a load after a barrier, when another thread may have overwritten the value.
            os.environ.setdefault("POCL_WORK_GROUP_METHOD", "cbs")
        if device.platform.name == _INTEL_CPU:
            # Version 2026.2 can unroll a loop to an upper bound on its rounds that is too low. The test is in
            # tests/traps/test_loop_exits.py.
            os.environ.setdefault("CL_CONFIG_LLVM_OPTIONS", "-unroll-max-upperbound=0")
        self.description = f"{device.name.strip()}, {device.platform.name.strip()}"
        self.is_gpu = bool(device.type & cl.device_type.GPU)
        self._is_pocl_cpu = self._is_pocl and bool(device.type & cl.device_type.CPU)
        x, y, z = device.max_work_item_sizes[:3]
        self.limits = Limits(
            threads=device.max_work_group_size,
            block=(x, y, z),
            shared_bytes=device.local_mem_size,
            vector_bytes=device.max_mem_alloc_size,
            tensor_offset=INT32_MAX,
        )
        self.multiprocessors = device.max_compute_units
        missing = {*_NEVER, *(feature for feature, name in _EXTENSIONS.items() if name not in extensions)}
        if not (self._is_nvidia or self._has_sub_groups):
            missing.add(Feature.NATIVE_WARPS)
        self.features = frozenset(Feature) - missing

    @cached_property
    def warp_size(self) -> int:  # type: ignore[override]
        """The warp size. If the driver chooses a sub-group size for each kernel, this is that of a small kernel."""
        if not self._has_sub_groups:
            return _EMULATED_WARP_SIZE
        if self._can_size_sub_groups:
            return _INTEL_WARP_SIZE
        with self._using():
            kernel = self._cl.Kernel(self._build(self._source(_WIDTH_PROBE, ())), "probe")
            return self._sub_group_size(kernel, min(prod(DEFAULT_BLOCK), self.limits.threads))

    @cached_property
    def _context(self) -> Any:
        """The context, which must be held here because on Intel's runtime 2026.2 a queue does not keep it alive."""
        return self._cl.Context([self._device])

    @cached_property
    def _queue(self) -> Any:
        profiling = self._cl.command_queue_properties.PROFILING_ENABLE
        return self._cl.CommandQueue(self._context, properties=profiling)

    @contextmanager
    def _using(self) -> Iterator[Any]:
        with self._lock:
            try:
                yield self._queue
            except self._cl.Error as problem:
                raise ToolchainError(f"OpenCL failed on {self.description}: {problem}") from problem

    def warp_sizes(self) -> Sequence[int]:
        return [1 << power for power in range(11)]

    def suspected_faults(self, kernels: Sequence[ir.Kernel]) -> list[str]:
        looping = (each for each in dict.fromkeys(kernels) if self._is_pocl_7 and known_faults.may_loop(each, "opencl"))
        return [f"`{kernel.name}` may loop, and {known_faults.BRANCHING_LOOPS}, a known fault" for kernel in looping]

    def compile(self, file: OutputFile) -> _Module:
        source = self._source(file.text, file.options)
        return _Module(source, self._build(source))

    def _source(self, text: str, wanted: Sequence[str]) -> _Source:
        """Chooses the build options. Exact division is omitted if the device lacks it, since that would be an error."""
        is_exact = self._device.single_fp_config & self._cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        return _Source(text, (*self._options, *(option for option in wanted if is_exact or option != EXACT_DIVISION)))

    def _build(self, source: _Source) -> Any:
        # Create the context before the worker does, in case the GPU allows only one process.
        with self._using():
            self._rehearse("", _build_once, source)
        return self._program(source)

    def _rehearse(self, where: str, function: Callable[..., None], *arguments: object) -> None:
        crash = f"the OpenCL compiler of {self.description} crashed{where}"
        if self._is_pocl_cpu:
            rehearse(crash, function, _POCL, *arguments, variables=_pocl_worker_variables())
        else:
            rehearse(crash, function, self.description, *arguments)

    def _program(self, source: _Source) -> Any:
        text, options = source
        with self._using(), warnings.catch_warnings():
            # pyopencl warns about any build log, and some drivers always write one.
            warnings.simplefilter("ignore", self._cl.CompilerWarning)
            # Without -w, PoCL prints a count of its warnings, such as one for a loop that it did not unroll.
            return self._cl.Program(self._context, text).build([*options, _WHOLE_ROWS, "-w"], cache_dir=False)

    def function(self, module: _Module, entry: EntryPoint) -> Function:
        uses_sub_groups = self._has_sub_groups and Feature.WARPS in entry.features and entry.kernel.warp is None
        with self._using():
            kernel = self._cl.Kernel(module.program, entry.name)
            threads = kernel.get_work_group_info(self._cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
            if uses_sub_groups:
                warp_size = self._sub_group_size(kernel, prod(entry.kernel.block or entry.kernel.default_block))
            else:
                warp_size = self._width_without_sub_groups(entry)
        # NVIDIA's driver reports 256 for every kernel, but runs larger blocks anyway.
        threads = self.limits.threads if self._is_nvidia else threads
        fails_in_columns = self._is_pocl and is_cooperative(entry.kernel)
        build = _Build(module.source, kernel)
        handle = _Kernel(entry, build, warp_size if uses_sub_groups else 1, fails_in_columns, {})
        # Generated code sizes the local memory of emulated warps for at most this many threads.
        return Function(handle, warp_size, min(threads, MAX_BLOCK_THREADS))

    def _sub_group_size(self, kernel: Any, threads: int) -> int:
        question = self._cl.kernel_sub_group_info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        return int(kernel.get_sub_group_info(self._device, question, (threads, 1, 1)))

    def _flattened(self, kernel: _Kernel, block: ir.Shape) -> _Build:
        """Returns a build of the kernel that runs `block` as a single row.

        This works around two driver behaviours. Intel's runtime 2026.2 starts a new sub-group at each row. In a block
        whose x dimension is 1, PoCL 3.1 to 6.0 run the first thread twice up to a conditional barrier. The test is
        tests/traps/test_block_shapes.py.
        """
        if block not in kernel.flattened:
            (text, options), width = kernel.build.source, kernel.row_multiple
            prelude = environment().get_template("opencl/flat_block.jinja").render(block=block)
            source = _Source(prelude + text, options)
            flat = self._cl.Kernel(self._build(source), kernel.entry.name)
            if width > 1 and (prod(block) > self.limits.block[0] or self._sub_group_size(flat, prod(block)) != width):
                raise UnsupportedError(
                    f"`{kernel.entry.kernel.name}` uses warps, so a block of {show(block)} runs as one row, but the "
                    f"opencl device ({self.description}) cannot run that row in warps of {width} lanes"
                )
            kernel.flattened[block] = _Build(source, flat)
        return kernel.flattened[block]

    def _width_without_sub_groups(self, entry: EntryPoint) -> int:
        """Returns the warp size without sub-groups. NVIDIA's native warps have one size, and others are emulated."""
        name, wanted = entry.kernel.name, entry.kernel.warp
        is_native = wanted is None or (self._is_nvidia and wanted == self.warp_size)
        if Feature.NATIVE_WARPS in entry.features and not is_native:
            raise UnsupportedError(
                f"`{name}` has a warp operation under control that is not the same for the whole block, but the opencl "
                f"device ({self.description}) emulates warps of {wanted} lanes, which takes the whole block"
            )
        return wanted or self.warp_size

    def reserve(self, size: int, stream: int | None) -> Any:
        with self._using():
            return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)

    def free(self, handle: Any, stream: int | None) -> None:
        handle.release()

    def copy_in(self, handle: Any, data: Array) -> None:
        with self._using() as queue:
            self._cl.enqueue_copy(queue, handle, data)

    def copy_out(self, handle: Any, data: Array) -> None:
        with self._using() as queue:
            self._cl.enqueue_copy(queue, data, handle)

    def run(self, steps: Sequence[Step], stream: int | None = None) -> None:
        self.time(steps, 1)

    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        with self._using() as queue:
            # Prepare every step before enqueuing any, so that an error leaves nothing running.
            commands = map_commands(steps, self._prepare)
            try:
                runs = [_enqueue(commands, queue) for _ in range(repeats)]
            finally:
                queue.finish()
            return [0.0 if first is None else (last.profile.end - first.profile.start) / 1e9 for first, last in runs]

    def _prepare(self, step: Command) -> Callable[[Any], Any]:
        """Returns a function that enqueues the step and returns its event."""
        if isinstance(step, Clear):
            return lambda queue: self._cl.enqueue_fill_buffer(queue, step.handle, bytes(4), 0, step.size)
        values = [LENGTH.pack(value) if isinstance(value, int) else value for value in step.values]
        handle: _Kernel = step.function.handle
        build, block = handle.build, step.block
        if not handle.can_run(block):
            build, block = self._flattened(handle, block), (prod(block), 1, 1)
        threads = tuple(blocks * size for blocks, size in zip(step.grid, block, strict=True))
        if self._is_pocl_cpu and (kind := (block, max(threads) >= _POCL_LARGE_GRID)) not in build.rehearsed:
            where = f" on `{handle.entry.kernel.name}`, with a block of {show(step.block)}"
            without_buffers = [value if isinstance(value, bytes) else None for value in values]
            self._rehearse(where, _hold_launch, build.source, handle.entry.name, without_buffers, threads, block)
            build.rehearsed.add(kind)
        return partial(build.launch, self._cl, values, threads, block)


def _enqueue(commands: Steps[Callable[[Any], Any]], queue: Any) -> tuple[Any, Any]:
    """Returns the first event and the last, which are None if there is no command."""
    first = last = earlier = None
    for index, enqueue in enumerate(unrolled(commands)):
        last = enqueue(queue)
        if index == 0:
            first = earlier = last
        elif index % _COMMANDS_PER_WAIT == 0:
            assert earlier is not None
            earlier.wait()
            earlier = last
    return first, last


# The rest of this module runs in a worker process.
_held_launches: list[object] = []


@cache
def _device_described(description: str) -> OpenClDevice:
    """Finds a device by its description. A platform's name alone selects the first device of that platform."""
    return next(device for device in find_devices() if device.description.endswith(description))


@lru_cache(maxsize=4)
def _built(description: str, source: _Source) -> Any:
    return _device_described(description)._program(source)


def _build_once(description: str, source: _Source) -> None:
    _built(description, source)


def _hold_launch(
    description: str, source: _Source, name: str, values: Sequence[Any], threads: Sequence[int], block: ir.Shape
) -> None:
    """Enqueues a launch behind an event that never fires, so that PoCL compiles it without running it.

    The launch is held forever, because cancelling it crashes PoCL 3.1, 5.0 and 7.1.
    """
    device = _device_described(description)
    cl, context = device._cl, device._context
    kernel, queue, never = cl.Kernel(_built(description, source), name), cl.CommandQueue(context), cl.UserEvent(context)
    _held_launches.append((kernel, queue, never))
    if len(_held_launches) >= _MOST_HELD_LAUNCHES:
        retire()
    # The real launch is compiled on one of PoCL's threads, whose stack may be smaller than the main thread's.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_Build(source, kernel).launch, cl, values, threads, block, queue, never).result()
