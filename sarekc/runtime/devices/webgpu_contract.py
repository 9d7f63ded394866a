"""Follows the host's side of docs/wgsl.md, for any implementation of WebGPU: limits, warps, constants and bindings."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.backends.printer.tables import table_buffer
from sarekc.frozen import unique
from sarekc.host.abi import Abi, abi_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, WORD_BYTES, layout_of, round_up
from sarekc.runtime.arguments import argument_block
from sarekc.runtime.compilers.tint import with_subgroups
from sarekc.runtime.device import (
    INT32_MAX,
    Buffer,
    Clear,
    Command,
    CompiledDevice,
    Function,
    Limits,
    Step,
    Tensor,
    Vector,
    capacity_for,
)
from sarekc.runtime.devices.webgpu_text import with_table_buffers
from sarekc.runtime.errors import UnsupportedError
from sarekc.runtime.loops import map_commands, unrolled

_EMULATED_WARP_SIZE = 32
_MOST_SUBMITTED = 1024
# The generated code builds these from 32-bit words.
_ALWAYS_THERE = frozenset(
    {
        *(Feature.INT64, Feature.STORAGE_8BIT, Feature.STORAGE_16BIT, Feature.FLOAT16),
        *(Feature.FLOAT32_ATOMIC_ADD, Feature.WARPS),
    }
)


@unique
class Shader:
    """A kernel as one device runs it. `module` is what `create_module` gave.

    `least_sizes` has, for each vector and then each of the `tables`, the size of the smallest buffer that it may have.
    """

    module: Any
    entry: EntryPoint
    abi: Abi
    least_sizes: tuple[int, ...]
    warp_size: int
    tables: tuple[Buffer, ...]

    def constants(self, block: ir.Shape) -> dict[str, int]:
        """The values of the shader's override constants."""
        sides = {f"sarek_block_{axis}": side for axis, side in zip("xyz", block, strict=True)}
        has_any_warp = Feature.WARPS in self.entry.features and self.entry.kernel.warp is None
        return ({} if self.entry.kernel.block else sides) | (
            {"sarek_warp_size": self.warp_size} if has_any_warp else {}
        )


class Launch(NamedTuple):
    """A dispatch in WebGPU's terms. `pipeline` is what `create_pipeline` gave.

    `arguments` are for a uniform buffer after the `buffers`, unless they are empty.
    """

    pipeline: Any
    buffers: tuple[Any, ...]
    arguments: bytes
    grid: ir.Shape


class WebGpuDevice(CompiledDevice):
    """A device that runs WGSL. `limits` are the adapter's, by WebGPU's names. A buffer's handle has a `size`."""

    target = "wgsl"

    def __init__(self, limits: Mapping[str, int], subgroup_size: int | None) -> None:
        """Warps are emulated if there is no `subgroup_size`."""
        self.subgroup_size, self.warp_size = subgroup_size, subgroup_size or _EMULATED_WARP_SIZE
        self.features = _ALWAYS_THERE | {Feature.NATIVE_WARPS} if subgroup_size else _ALWAYS_THERE
        x, y, z = (limits[f"maxComputeWorkgroupSize{axis}"] for axis in "XYZ")
        blocks = limits["maxComputeWorkgroupsPerDimension"]
        largest = min(limits["maxStorageBufferBindingSize"], limits["maxBufferSize"])
        self.limits = Limits(
            threads=limits["maxComputeInvocationsPerWorkgroup"],
            block=(x, y, z),
            grid=(blocks, blocks, blocks),
            shared_bytes=limits["maxComputeWorkgroupStorageSize"],
            vector_bytes=largest - largest % WIDEST_ACCESS_BYTES,
            vectors=limits["maxStorageBuffersPerShaderStage"],
            tensor_offset=INT32_MAX,
            tensor_span=INT32_MAX,
        )
        self._most_argument_bytes = limits["maxUniformBufferBindingSize"]
        self._stand_ins: dict[tuple[int, int], Any] = {}

    @abstractmethod
    def create_module(self, file: OutputFile, text: str) -> Any:
        """Compiles `text`, which is that of the file, with the same lines."""

    @abstractmethod
    def create_pipeline(self, shader: Shader, block: ir.Shape) -> Any: ...

    @abstractmethod
    def submit(self, commands: Sequence[Launch | Clear]) -> None:
        """Returns when the commands are done."""

    def warp_sizes(self) -> Sequence[int]:
        """Any size but the device's own is emulated."""
        return [1 << power for power in range(self.limits.threads.bit_length())]

    def compile(self, file: OutputFile) -> Any:
        (entry,) = file.entry_points
        kernel, abi = entry.kernel, abi_of(entry.kernel.parameters)
        has_subgroups = self._has_subgroups(entry)
        if len(abi.vectors) > self.limits.vectors:
            need, lack = f"takes {len(abi.vectors)} vectors", f"allows {self.limits.vectors} buffers"
            lack += "; turn fusion off to launch its kernels apart" * bool(kernel.members)
        elif abi.block_bytes > self._most_argument_bytes:
            need, lack = f"takes {abi.block_bytes:,} bytes of arguments", f"allows {self._most_argument_bytes:,}"
        elif Feature.NATIVE_WARPS in entry.features and not has_subgroups:
            need = "has a warp operation under control that is not the same for the whole block"
            lack = f"emulates warps of {kernel.warp} lanes, which takes the whole block"
        else:
            text = with_table_buffers(file.text, len(abi.vectors)) if self._binds_tables(entry) else file.text
            return self.create_module(file, with_subgroups(text) if has_subgroups else text)
        raise UnsupportedError(f"`{kernel.name}` {need}, but the {self.name} device ({self.description}) {lack}")

    def _has_subgroups(self, entry: EntryPoint) -> bool:
        return Feature.WARPS in entry.features and self.subgroup_size == (entry.kernel.warp or self.warp_size)

    def _most_threads(self, entry: EntryPoint) -> int:
        """A kernel that uses warps runs as one row. Emulating them takes a word of shared memory for each thread.

        The entry's `shared_bytes` has those words only for its default block, and wgpu does not check the total.
        """
        kernel, limits = entry.kernel, self.limits
        if Feature.WARPS not in entry.features:
            return limits.threads
        most = min(limits.threads, limits.block[0])
        if self._has_subgroups(entry) or not kernel.inventory.has(ir.Shuffle, ir.Vote):
            return most
        counted = math.prod(kernel.block or kernel.default_block)
        return min(most, counted + (limits.shared_bytes - entry.shared_bytes) // WORD_BYTES)

    def _binds_tables(self, entry: EntryPoint) -> bool:
        """Lavapipe and SwiftShader take minutes to compile a table of thousands. A loop watch gets one buffer."""
        return len(abi_of(entry.kernel.parameters).vectors) + len(entry.large_tables) < self.limits.vectors

    def function(self, module: Any, entry: EntryPoint) -> Function:
        abi, warp_size = abi_of(entry.kernel.parameters), entry.kernel.warp or self.warp_size
        contents = [table_buffer([table]) for table in entry.large_tables if self._binds_tables(entry)]
        tables = tuple(self.upload(np.frombuffer(data, np.uint8)) for data in contents)
        sizes = (*(layout_of(vector.element).size for vector in abi.vectors), *map(len, contents))
        shader = Shader(module, entry, abi, tuple(map(capacity_for, sizes)), warp_size, tables)
        return Function((shader, {}), warp_size, self._most_threads(entry))

    def run(self, steps: Sequence[Step], stream: int | None = None) -> None:
        self._submit_all(unrolled(map_commands(steps, self._prepare)))

    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        """The host keeps the time, since wgpu does not say how long a tick of its timestamps is."""
        prepared, seconds = map_commands(steps, self._prepare), []
        for _ in range(repeats):
            start = time.perf_counter()
            self._submit_all(unrolled(prepared))
            seconds.append(time.perf_counter() - start)
        return seconds

    def _submit_all(self, commands: Iterator[Launch | Clear]) -> None:
        while batch := list(islice(commands, _MOST_SUBMITTED)):
            self.submit(batch)

    def _prepare(self, step: Command) -> Launch | Clear:
        if isinstance(step, Clear):
            return step
        (shader, pipelines), arguments = step.function.handle, step.arguments
        if step.block not in pipelines:
            pipelines[step.block] = self.create_pipeline(shader, step.block)
        block = argument_block(shader.abi, shader.entry.kernel.parameters, arguments)
        memories = (each for each in (*arguments, *shader.tables) if not isinstance(each, bytes))
        buffers = (
            self._stand_in(binding, least) if _is_empty(memory) else memory.handle
            for binding, (memory, least) in enumerate(zip(memories, shader.least_sizes, strict=True))
        )
        padded = block.ljust(round_up(len(block), WIDEST_ACCESS_BYTES), b"\0")
        return Launch(pipelines[step.block], tuple(buffers), padded, step.grid)

    def _stand_in(self, binding: int, size: int) -> Any:
        """A buffer for an empty vector. Its own may lack room for an element, or be bound to another vector too."""
        if (binding, size) not in self._stand_ins:
            self._stand_ins[binding, size] = self.reserve(size, None)
        return self._stand_ins[binding, size]


def _is_empty(memory: Vector | Tensor | Buffer) -> bool:
    return 0 in memory.shape if isinstance(memory, Tensor) else memory.length == 0
