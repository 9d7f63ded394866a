"""Runs WGSL through the `wgpu` package, which translates it with naga for Vulkan, Metal or Direct3D 12."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from sarekc.backends.output import OutputFile
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.layout import round_up
from sarekc.runtime import installing
from sarekc.runtime.compilers.tint import origin_note
from sarekc.runtime.device import Clear, LazilyStartedDevice, capacity_for
from sarekc.runtime.devices import known_faults, webgpu_text
from sarekc.runtime.devices.webgpu_contract import Launch, Shader, WebGpuDevice
from sarekc.runtime.errors import ToolchainError
from sarekc.runtime.shapes import show
from sarekc.runtime.worker import rehearse

EMULATION_VARIABLE = "SAREKC_WEBGPU_EMULATE_WARPS"

_WORD = 4
_MOST_STAGED_BYTES = 32 << 20
_MESA, _NVIDIA = 0x10005, 0x10DE


def find_devices(*, emulates_warps: bool = False) -> list["WgpuDevice"]:
    try:
        import wgpu
    except ImportError as problem:
        raise ToolchainError("the `wgpu` package is missing", installing.extra("webgpu").here()) from problem
    with _without_display():
        from wgpu.backends.wgpu_native.extras import set_instance_extras

        # This leaves out OpenGL, which is slow to start. It fails if the program has already started wgpu.
        with suppress(RuntimeError):
            set_instance_extras(backends=["Primary"])
        adapters = [each for each in wgpu.gpu.enumerate_adapters_sync() if each.info["backend_type"] != "OpenGL"]
    if not adapters:
        raise ToolchainError("wgpu found no Vulkan, Metal or Direct3D 12 driver", installing.WEBGPU_DRIVER.here())
    adapters.sort(key=lambda adapter: adapter.info["adapter_type"] != "DiscreteGPU")
    emulates_warps = emulates_warps or os.environ.get(EMULATION_VARIABLE) == "1"
    return [WgpuDevice(wgpu, adapter, emulates_warps) for adapter in adapters]


@contextmanager
def _without_display() -> Iterator[None]:
    """Turns off a layer of Mesa that looks for the desktop's GPU, and prints errors where there is no desktop."""
    is_headless = not {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "NODEVICE_SELECT"} & os.environ.keys()
    if is_headless:
        os.environ["NODEVICE_SELECT"] = "1"
    try:
        yield
    finally:
        if is_headless:
            del os.environ["NODEVICE_SELECT"]


def _is_lavapipe(info: Mapping[str, Any]) -> bool:
    return bool(info["vendor_id"] == _MESA and info["device"].startswith("llvmpipe"))


def _only_subgroup_size(info: Mapping[str, Any]) -> int | None:
    """wgpu lets a driver vary the size from one pipeline to the next, and does not say if it will. These never do."""
    if _is_lavapipe(info) and (vector := re.search(r"(\d+) bits", info["device"])):
        return int(vector[1]) // 32
    return 32 if info["vendor_id"] == _NVIDIA or info["device"].startswith("Apple") else None


class _Module(NamedTuple):
    file: OutputFile
    text: str
    is_watched: bool


class _Recipe(NamedTuple):
    """Everything that makes a pipeline. It holds no IR, so it can be sent to another process."""

    text: str
    entry: str
    constants: Mapping[str, int]
    is_watched: bool


class _Pipeline(NamedTuple):
    """`watch` is the bind group of the loop watch, if the shader has one."""

    handle: Any
    watch: Any


class WgpuDevice(LazilyStartedDevice, WebGpuDevice):
    name = "webgpu"

    def __init__(self, wgpu: Any, adapter: Any, emulates_warps: bool) -> None:
        self._wgpu, self._adapter, self._lock, info = wgpu, adapter, threading.RLock(), adapter.info
        self._lanes = _only_subgroup_size(info)
        limits = {re.sub("-(.)", lambda dash: dash[1].upper(), name): n for name, n in adapter.limits.items()}
        super().__init__(limits, self._lanes if "subgroup" in adapter.features and not emulates_warps else None)
        self.description = f"{info['device']}, by wgpu on {info['backend_type']}"
        self.is_gpu, self.is_lavapipe = info["adapter_type"] != "CPU", _is_lavapipe(info)
        version = re.search(r"Mesa (\d+)", info["description"])
        self.may_limit_loops = self.is_lavapipe and known_faults.may_limit_loops(int(version[1]) if version else 0)

    @cached_property
    def _device(self) -> Any:
        try:
            device = self._adapter.request_device_sync(required_features=["subgroup"] if self.subgroup_size else [])
        except RuntimeError as problem:
            if self._process != os.getpid():
                raise self.fork_refusal() from None
            raise ToolchainError(f"wgpu cannot open {self.description}: {problem}") from problem
        self._process = os.getpid()
        return device

    @contextmanager
    def _using(self) -> Iterator[Any]:
        with self._lock:
            try:
                yield self._device
            except (self._wgpu.GPUError, self._wgpu.GPUPipelineError, RuntimeError) as problem:
                raise ToolchainError(f"wgpu failed on {self.description}: {_cause(problem)}") from problem

    def create_module(self, file: OutputFile, text: str) -> _Module:
        """Only adapts the text. naga may crash, so it first sees that in a rehearsal, when the block is known."""
        (entry,), text = file.entry_points, webgpu_text.for_naga(text)
        is_watched = self.may_limit_loops and webgpu_text.has_loop(text) and self._has_spare_buffer(entry.kernel)
        if is_watched:
            text = webgpu_text.with_loop_watch(text, entry.name, self._lanes or 1)
        return _Module(file, text, is_watched)

    def _has_spare_buffer(self, kernel: ir.Kernel) -> bool:
        return sum(isinstance(each, ir.Memory) for each in kernel.parameters) < self.limits.vectors

    def suspected_faults(self, kernels: Sequence[ir.Kernel]) -> list[str]:
        unwatched = [
            known_faults.unwatched_loops(kernel)
            for kernel in dict.fromkeys(kernels)
            if self.may_limit_loops and not self._has_spare_buffer(kernel) and known_faults.may_loop(kernel, "wgsl")
        ]
        return unwatched + (known_faults.nesting_suspicions(kernels) if self.is_lavapipe else [])

    def create_pipeline(self, shader: Shader, block: ir.Shape) -> _Pipeline:
        (file, text, is_watched), name = shader.module, shader.entry.kernel.name
        recipe = _Recipe(text, shader.entry.name, shader.constants(block), is_watched)
        crash = f"the WebGPU compiler of {self.description} crashed on `{name}`, with a block of {show(block)}"
        rehearse(crash, _build_once, self.description, recipe, shader.least_sizes, shader.abi.block_bytes)
        with self._using():
            try:
                return self._build(recipe, name)
            except self._wgpu.GPUError as problem:
                cause = _cause(problem)
                place = re.search(r"┌─ \S*:(\d+):\d+", cause)
                notes = origin_note(file, int(place[1])) if place else []
                raise ToolchainError("\n".join([f"wgpu refused {file.name}:", cause, *notes])) from None

    def _build(self, recipe: _Recipe, name: str = "") -> _Pipeline:
        device = self._device
        stage = {"module": device.create_shader_module(code=recipe.text), "entry_point": recipe.entry}
        handle = device.create_compute_pipeline(
            label=name, layout="auto", compute=stage | {"constants": dict(recipe.constants)}
        )
        watch = self._bind(handle.get_bind_group_layout(1), [{"buffer": self._watch}]) if recipe.is_watched else None
        return _Pipeline(handle, watch)

    def _bind(self, layout: Any, resources: Sequence[Mapping[str, Any]]) -> Any:
        entries = [{"binding": binding, "resource": resource} for binding, resource in enumerate(resources)]
        return self._device.create_bind_group(layout=layout, entries=entries)

    @cached_property
    def _watch(self) -> Any:
        watch = self.reserve(known_faults.QUIET_WATCH.nbytes, None)
        self._device.queue.write_buffer(watch, 0, known_faults.QUIET_WATCH)
        return watch

    def reserve(self, size: int, stream: int | None) -> Any:
        with self._using() as device:
            return device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")

    def free(self, handle: Any, stream: int | None) -> None:
        handle.destroy()

    def copy_in(self, handle: Any, data: Array) -> None:
        """WebGPU copies only whole words, for which a buffer's capacity has room."""
        with self._using() as device:
            for start in range(0, data.size, _MOST_STAGED_BYTES):
                piece = data[start : start + _MOST_STAGED_BYTES]
                words = np.pad(piece, (0, -piece.size % _WORD)) if piece.size % _WORD else piece
                device.queue.write_buffer(handle, start, words)
                # Without a submission, wgpu would hold on to every piece.
                device.queue.submit([])

    def copy_out(self, handle: Any, data: Array) -> None:
        with self._using() as device:
            for start in range(0, data.size, _MOST_STAGED_BYTES):
                piece = data[start : start + _MOST_STAGED_BYTES]
                words = device.queue.read_buffer(handle, start, round_up(piece.size, _WORD))
                piece[:] = np.frombuffer(words, np.uint8, piece.size)

    def submit(self, commands: Sequence[Launch | Clear]) -> None:
        launches = list(dict.fromkeys(each for each in commands if isinstance(each, Launch)))
        with self._using() as device:
            groups, encoder = self._groups(launches), device.create_command_encoder()
            for command in commands:
                if isinstance(command, Clear):
                    encoder.clear_buffer(command.handle, 0, command.size)
                    continue
                recorder = encoder.begin_compute_pass()
                recorder.set_pipeline(command.pipeline.handle)
                for index, group in groups[command].items():
                    recorder.set_bind_group(index, group)
                recorder.dispatch_workgroups(*command.grid)
                recorder.end()
            device.queue.submit([encoder.finish()])
            device.queue.on_submitted_work_done_sync()
            self._check_loops([each.pipeline for each in launches])

    def _groups(self, launches: Sequence[Launch]) -> dict[Launch, dict[int, Any]]:
        """Binds each launch. Their argument blocks share one buffer, which lasts as long as the groups."""
        device, contents, offsets = self._device, bytearray(), dict[bytes, int]()
        for block in dict.fromkeys(each.arguments for each in launches):
            offsets[block] = len(contents)
            contents += block + bytes(-len(block) % device.limits["min-uniform-buffer-offset-alignment"])
        blocks = device.create_buffer_with_data(data=contents, usage="UNIFORM") if contents else None
        groups = {}
        for launch in launches:
            resources: list[dict[str, Any]] = [{"buffer": buffer} for buffer in launch.buffers]
            if launch.arguments:
                resources.append({"buffer": blocks, "offset": offsets[launch.arguments], "size": len(launch.arguments)})
            handle, watch = launch.pipeline
            own = resources and self._bind(handle.get_bind_group_layout(0), resources)
            groups[launch] = {index: group for index, group in enumerate([own, watch]) if group}
        return groups

    def _check_loops(self, pipelines: Sequence[_Pipeline]) -> None:
        watched = [each.handle.label for each in pipelines if each.watch is not None]
        if watched and self._device.queue.read_buffer(self._watch) != known_faults.QUIET_WATCH.tobytes():
            self._device.queue.write_buffer(self._watch, 0, known_faults.QUIET_WATCH)
            raise known_faults.loop_limit_refusal(watched, self.name)


def _cause(problem: Exception) -> str:
    """wgpu's message, without the lines that only say which of its functions failed."""
    message = str(getattr(problem, "message", problem))
    return re.sub(r"\AValidation Error\s+Caused by:\s+In wgpu.*\s*", "", message).rstrip()


@cache
def _device_described(description: str) -> WgpuDevice:
    return {device.description: device for device in find_devices()}[description]


def _build_once(description: str, recipe: _Recipe, sizes: Sequence[int], argument_bytes: int) -> None:
    """Does a trial compilation in the worker. Lavapipe generates machine code only at the first launch."""
    device = _device_described(description)
    pipeline = device._build(recipe)
    if not device.is_gpu:
        buffers = tuple(device.reserve(size, None) for size in sizes)
        device.submit([Launch(pipeline, buffers, bytes(argument_bytes and capacity_for(argument_bytes)), (0, 0, 0))])
