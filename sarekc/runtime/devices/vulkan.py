"""Runs compute shaders through the `vulkan` package. Vectors are device-local, and copied through a staging buffer."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.backends.printer.tables import table_buffer
from sarekc.frozen import frozen
from sarekc.host.abi import abi_of
from sarekc.host.launchers.vulkan_features import has_shared_64_bit_atomics
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, round_up
from sarekc.runtime import installing
from sarekc.runtime.arguments import argument_block
from sarekc.runtime.compilers import to_spirv
from sarekc.runtime.device import Buffer, Clear, Command, Function, LazilyStartedDevice, Step
from sarekc.runtime.devices import known_faults
from sarekc.runtime.devices.vulkan_adapter import Adapter, api_version
from sarekc.runtime.devices.vulkan_commands import Commands, Recorder
from sarekc.runtime.devices.vulkan_pipeline import Pipelines, Recipe, Shader
from sarekc.runtime.errors import ToolchainError, UnsupportedError
from sarekc.runtime.loops import map_commands
from sarekc.runtime.shapes import show
from sarekc.runtime.worker import rehearse
from sarekc.stack import on_deep_stack

_STAGING_BYTES = 32 << 20
_MOST_UPDATED_BYTES = 65_536
_PORTABILITY = "VK_KHR_portability_enumeration"
_has_shared_64_bit_atomics = on_deep_stack(has_shared_64_bit_atomics)


def find_devices() -> list["VulkanDevice"]:
    """Finds the Vulkan devices. The instance, and each device that is opened, last until the process exits."""
    try:
        import vulkan as vk
    except ImportError as problem:
        raise ToolchainError("the `vulkan` package is missing", installing.extra("vulkan").here()) from problem
    except OSError as problem:
        raise ToolchainError("the Vulkan loader is missing", installing.VULKAN_DRIVER.here()) from problem
    application = vk.VkApplicationInfo(pApplicationName="sarekc", apiVersion=api_version(3))
    try:
        # The loader lists a driver that implements only the portability subset, such as MoltenVK, only on request.
        is_offered = any(each.extensionName == _PORTABILITY for each in vk.vkEnumerateInstanceExtensionProperties(None))
        request = vk.VkInstanceCreateInfo(
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if is_offered else 0,
            pApplicationInfo=application,
            ppEnabledExtensionNames=[_PORTABILITY] if is_offered else None,
        )
        instance = vk.vkCreateInstance(request, None)
        physicals = list(vk.vkEnumeratePhysicalDevices(instance))
    except vk.VkError:
        physicals = []
    recent = [each for each in physicals if vk.vkGetPhysicalDeviceProperties(each).apiVersion >= api_version(1)]
    if not recent:
        raise ToolchainError("no Vulkan 1.1 driver was found", installing.VULKAN_DRIVER.here())
    adapters = sorted((Adapter(vk, instance, each) for each in recent), key=lambda adapter: not adapter.is_discrete)
    return [VulkanDevice(vk, adapter) for adapter in adapters]


@frozen
class _Allocation:
    handle: Any
    memory: Any
    size: int


class VulkanDevice(LazilyStartedDevice):
    name = "vulkan"
    target = "vulkan"

    def __init__(self, vk: Any, adapter: Adapter) -> None:
        self._vk, self._adapter = vk, adapter
        self._lock = threading.RLock()
        self.description, self.is_gpu, self.warp_size = adapter.name, adapter.is_gpu, adapter.warp_size
        self.limits, self.features = adapter.limits, adapter.features

    @cached_property
    def _device(self) -> Any:
        try:
            device = self._adapter.create_device()
        except self._vk.VkError:
            if self._process != os.getpid():
                # Lavapipe can start after a fork, but NVIDIA's driver 580 cannot if the parent has enumerated the
                # device.
                raise self.fork_refusal() from None
            raise
        self._process = os.getpid()
        return device

    @cached_property
    def _commands(self) -> Commands:
        return Commands(self._vk, self._device, self._adapter.queue_family)

    @cached_property
    def _staging(self) -> tuple[Any, Array]:
        vk = self._vk
        visible = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        allocation = self._allocate(_STAGING_BYTES, visible | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, visible)
        mapped = vk.vkMapMemory(self._device, allocation.memory, 0, _STAGING_BYTES, 0)
        return allocation.handle, np.frombuffer(mapped, np.uint8)

    @cached_property
    def _loop_watch(self) -> Buffer:
        return self.upload(known_faults.QUIET_WATCH)

    @contextmanager
    def _using(self) -> Iterator[ExitStack]:
        with self._lock, ExitStack() as owned:
            try:
                yield owned
            except (self._vk.VkError, self._vk.VkException) as problem:
                raise ToolchainError(f"Vulkan failed on {self.description}: {type(problem).__name__}") from problem

    def warp_sizes(self) -> Sequence[int]:
        return self._adapter.warp_sizes

    def compile(self, file: OutputFile) -> bytes:
        (entry,), text = file.entry_points, file.text
        self._check_bindings(entry.kernel)
        options = list(file.options)
        if Feature.FLOAT32_ATOMIC_ADD in self.features:
            options.append("-DSAREK_FLOAT32_ATOMIC_ADD")
        if self._adapter.packs_halves_exactly:
            options.append("-DSAREK_PACK_HALF_ROUNDS_TO_EVEN")
        if self._binds_tables(entry):
            options.append("-DSAREK_TABLE_BUFFER")
        if self._needs_loop_watch(entry.kernel):
            text = known_faults.with_second_exits(text)
        if self._watches_loops(entry.kernel):
            binding = abi_of(entry.kernel.parameters).bindings + self._binds_tables(entry)
            text = known_faults.with_loop_watch(text, binding, self.warp_size)
        return to_spirv(replace(file, text=text, options=tuple(options)))

    def _check_bindings(self, kernel: ir.Kernel) -> None:
        abi = abi_of(kernel.parameters)
        if abi.bindings > self.limits.vectors:
            block = "" if abi.uses_push_constants else " and one more buffer for its other arguments"
            raise UnsupportedError(
                f"`{kernel.name}` takes {len(abi.vectors)} vectors{block}, but the vulkan device "
                f"({self.description}) allows {self.limits.vectors} buffers"
            )

    def _spare_bindings(self, kernel: ir.Kernel) -> int:
        return self.limits.vectors - abi_of(kernel.parameters).bindings

    def _binds_tables(self, entry: EntryPoint) -> bool:
        """Decides whether to pass large tables in a buffer.

        Lavapipe 22.3 compiles them slowly otherwise (tests/backends/test_tables.py). That costs only time, so the
        loop-limit check has priority for a spare binding.
        """
        return bool(entry.large_tables) and self._spare_bindings(entry.kernel) > self._watches_loops(entry.kernel)

    def _needs_loop_watch(self, kernel: ir.Kernel) -> bool:
        return self._adapter.may_limit_loops and known_faults.may_loop(kernel, "vulkan")

    def _watches_loops(self, kernel: ir.Kernel) -> bool:
        return self._needs_loop_watch(kernel) and self._spare_bindings(kernel) > 0

    def suspected_faults(self, kernels: Sequence[ir.Kernel]) -> list[str]:
        unwatched = [
            known_faults.unwatched_loops(kernel)
            for kernel in dict.fromkeys(kernels)
            if self._needs_loop_watch(kernel) and not self._watches_loops(kernel)
        ]
        unprotected = [
            f"`{kernel.name}` may loop in native code, and {known_faults.LOST_VALUES}, a known fault"
            for kernel in dict.fromkeys(kernels)
            if self._adapter.may_limit_loops and known_faults.has_native_loop(kernel, "vulkan")
        ]
        return unwatched + unprotected + (known_faults.nesting_suspicions(kernels) if self._adapter.is_lavapipe else [])

    def function(self, module: bytes, entry: EntryPoint) -> Function:
        if _has_shared_64_bit_atomics(entry.kernel) and "sharedInt64Atomics" not in self._adapter.supported:
            raise UnsupportedError(
                f"`{entry.kernel.name}` has a 64-bit atomic on a shared array, but the vulkan device "
                f"({self.description}) lacks shaderSharedInt64Atomics"
            )
        extras = []
        if self._binds_tables(entry):
            extras.append(self.upload(np.frombuffer(table_buffer(entry.large_tables), np.uint8)))
        if self._watches_loops(entry.kernel):
            extras.append(self._loop_watch)
        with self._using():
            shader = Shader(self._vk, self._adapter, self._device, module, entry, extras)
        return Function(shader, shader.warp_size, shader.max_threads)

    def reserve(self, size: int, stream: int | None) -> _Allocation:
        with self._using():
            return self._allocate(size, self._vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0)

    def _allocate(self, size: int, *memory_choices: int) -> _Allocation:
        vk, device = self._vk, self._device
        usage = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        request = vk.VkBufferCreateInfo(size=size, usage=usage | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
        with ExitStack() as undo:
            buffer = vk.vkCreateBuffer(device, request, None)
            undo.callback(vk.vkDestroyBuffer, device, buffer, None)
            needs = vk.vkGetBufferMemoryRequirements(device, buffer)
            kind = self._adapter.memory_type(needs.memoryTypeBits, *memory_choices)
            wanted = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
            memory = vk.vkAllocateMemory(device, wanted, None)
            undo.callback(vk.vkFreeMemory, device, memory, None)
            vk.vkBindBufferMemory(device, buffer, memory, 0)
            undo.pop_all()
        return _Allocation(buffer, memory, size)

    def free(self, handle: _Allocation, stream: int | None) -> None:
        self._vk.vkDestroyBuffer(self._device, handle.handle, None)
        self._vk.vkFreeMemory(self._device, handle.memory, None)

    def copy_in(self, handle: _Allocation, data: Array) -> None:
        with self._using():
            staging, window = self._staging
            for start in range(0, data.size, _STAGING_BYTES):
                piece = data[start : start + _STAGING_BYTES]
                window[: piece.size] = piece
                self._copy(staging, handle.handle, self._vk.VkBufferCopy(0, start, piece.size))

    def copy_out(self, handle: _Allocation, data: Array) -> None:
        with self._using():
            staging, window = self._staging
            for start in range(0, data.size, _STAGING_BYTES):
                piece = data[start : start + _STAGING_BYTES]
                self._copy(handle.handle, staging, self._vk.VkBufferCopy(start, 0, piece.size))
                piece[:] = window[: piece.size]

    def _copy(self, source: Any, destination: Any, region: Any) -> None:
        self._commands.run([lambda commands: self._vk.vkCmdCopyBuffer(commands, source, destination, 1, [region])])

    def run(self, steps: Sequence[Step], stream: int | None = None) -> None:
        with self._using() as owned:
            call = _Call(self, owned)
            self._commands.run(map_commands(steps, call.prepare))
            self._check_loops(call)

    def _check_loops(self, call: "_Call") -> None:
        if not self._adapter.may_limit_loops:
            return
        watched = [shader.name for shader in call.shaders() if self._loop_watch in shader.extras]
        if watched and not np.array_equal(self._loop_watch.read(), known_faults.QUIET_WATCH):
            self._loop_watch.write(known_faults.QUIET_WATCH)
            raise known_faults.loop_limit_refusal(watched, self.name)

    def time(self, steps: Sequence[Step], repeats: int, stream: int | None = None) -> list[float]:
        vk, adapter, count = self._vk, self._adapter, repeats + 1
        if not adapter.timestamp_bits:
            raise UnsupportedError(f"the vulkan device ({self.description}) has no timer")
        with self._using() as owned:
            call = _Call(self, owned)
            recorders = map_commands(steps, call.prepare)
            request = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count)
            queries = vk.vkCreateQueryPool(self._device, request, None)
            owned.callback(vk.vkDestroyQueryPool, self._device, queries, None)

            def stamp(index: int, commands: Any) -> None:
                if index == 0:
                    vk.vkCmdResetQueryPool(commands, queries, 0, count)
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, index)

            runs = (step for index in range(1, count) for step in (*recorders, partial(stamp, index)))
            self._commands.run([partial(stamp, 0), *runs])
            ticks = vk.ffi.new("uint64_t[]", count)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            vk.vkGetQueryPoolResults(self._device, queries, 0, count, vk.ffi.sizeof(ticks), ticks, 8, flags)
            self._check_loops(call)
        wrap = 1 << adapter.timestamp_bits
        return [(end - start) % wrap * adapter.seconds_per_tick for start, end in pairwise(ticks)]


class _Call:
    """Prepares the commands of one call. What it makes lasts until `owned` is closed, and does not grow with a loop.

    Launches of one shader share a descriptor set if they have the same buffers. Where the arguments are too large for
    push constants, they also share the buffer for those, which each launch fills first.
    """

    def __init__(self, device: VulkanDevice, owned: ExitStack) -> None:
        self._vk, self._device, self._owned = device._vk, device, owned
        self._descriptors: dict[tuple[Shader, tuple[int, ...]], Any] = {}
        self._argument_buffers: dict[Shader, _Allocation] = {}

    def shaders(self) -> list[Shader]:
        return [shader for shader, _ in self._descriptors]

    def prepare(self, step: Command) -> Recorder:
        if isinstance(step, Clear):
            return lambda commands: self._vk.vkCmdFillBuffer(commands, step.handle.handle, 0, step.size, 0)
        shader: Shader = step.function.handle
        arguments, description = step.arguments, self._device.description
        block = argument_block(shader.abi, shader.parameters, arguments)
        buffers = [argument.handle for argument in arguments if not isinstance(argument, bytes)]
        if not shader.has_pipeline(step.block):
            crash = f"the Vulkan compiler of {description} crashed on `{shader.name}`"
            rehearse(
                f"{crash}, with a block of {show(step.block)}", _build_once, description, shader.recipe, step.block
            )
        if shader.abi.uses_push_constants:
            return shader.dispatch(step.grid, step.block, self._descriptor_set(shader, buffers), block)
        if shader not in self._argument_buffers:
            self._argument_buffers[shader] = self._device.reserve(round_up(len(block), WIDEST_ACCESS_BYTES), None)
            self._owned.callback(self._device.free, self._argument_buffers[shader], None)
        buffers.append(self._argument_buffers[shader])
        launch = shader.dispatch(step.grid, step.block, self._descriptor_set(shader, buffers), b"")
        return partial(self._record_with_arguments, buffers[-1], block, launch)

    def _descriptor_set(self, shader: Shader, buffers: list[_Allocation]) -> Any:
        if (key := (shader, tuple(map(id, buffers)))) not in self._descriptors:
            extras = (extra.handle for extra in shader.extras)
            self._descriptors[key] = shader.descriptor_set([*buffers, *extras], self._owned)
        return self._descriptors[key]

    def _record_with_arguments(self, buffer: _Allocation, block: bytes, launch: Recorder, commands: Any) -> None:
        for start in range(0, len(block), _MOST_UPDATED_BYTES):
            piece = block[start : start + _MOST_UPDATED_BYTES]
            self._vk.vkCmdUpdateBuffer(commands, buffer.handle, start, len(piece), self._vk.ffi.from_buffer(piece))
        self._device._commands.barrier(commands)
        launch(commands)


@cache
def _device_described(description: str) -> VulkanDevice:
    return {device.description: device for device in find_devices()}[description]


def _build_once(description: str, recipe: Recipe, block: ir.Shape) -> None:
    """Does a trial compilation in the worker.

    Lavapipe generates machine code at the first launch, even an empty one.
    """
    device = _device_described(description)
    pipelines = Pipelines(device._vk, device._adapter, device._device, recipe)
    pipelines.pipeline(block)
    if not device.is_gpu:
        with Buffer(device, np.dtype(np.uint8), 0) as unused, device._using() as owned:
            descriptors = pipelines.descriptor_set([unused.handle] * recipe.bindings, owned)
            device._commands.run([pipelines.dispatch((0, 0, 0), block, descriptors, bytes(recipe.pushed_bytes))])
