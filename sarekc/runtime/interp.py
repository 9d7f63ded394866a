"""Adapts the interpreter to the `Device` interface."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sarekc.backends.output import OutputFile
from sarekc.interpreter.columns import columns_of
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.profile import Profile
from sarekc.interpreter.run import run_kernel
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Argument, Clear, Command, Dispatch, Function, Limits, Linker, Step, Tensor
from sarekc.runtime.devices.host_memory import HostDevice
from sarekc.runtime.loops import Repeat, Rounds, note_round
from sarekc.runtime.strides import strided
from sarekc.runtime.traces import launch_notes


def find_devices() -> list["InterpreterDevice"]:
    return [InterpreterDevice()]


class InterpreterDevice(HostDevice):
    """The interpreter as a device. If profiling is on, each launch appends a kernel name and profile to `profiles`."""

    name = "interp"
    target = None
    limits = Limits()
    finds_unwritten_reads = True
    simulates_warps = True

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.warp_size, self.traps_nan = self.settings.warp_size, self.settings.trap_nan
        self.description = "the reference interpreter"
        self.profiles: list[tuple[str, Profile]] = []
        self._written: dict[int, Array | None] = {}
        """For the `id` of each unwritten temporary's handle, which fields of which elements have been written since."""

    def with_warp_size(self, width: int) -> "InterpreterDevice":
        return self if width == self.warp_size else InterpreterDevice(replace(self.settings, warp_size=width))

    def load(self, files: Sequence[OutputFile]) -> Linker:
        return lambda kernel: Function(kernel, kernel.warp or self.warp_size, self.limits.threads)

    def borrow(self, data: Array) -> Array:
        return data

    def free(self, handle: Array, stream: int | None) -> None:
        self._written.pop(id(handle), None)

    def clear(self, step: Clear) -> None:
        super().clear(step)
        if step.is_unwritten:
            self._written[id(step.handle)] = None

    def run_round(self, loop: Repeat[Command] | Rounds[Command], counter: int, body: Sequence[Step]) -> None:
        try:
            self.run(body)
        except Fault as fault:
            note_round(fault, loop.source, loop.counters, counter)
            raise

    def dispatch(self, step: Dispatch) -> None:
        kernel: ir.Kernel = step.function.handle
        pairs = list(zip(kernel.parameters, step.arguments, strict=True))
        written = {
            parameter: self._flags(parameter, each.handle)[:, each.offset if isinstance(each, Tensor) else 0 :]
            for parameter, each in pairs
            if isinstance(parameter, ir.Memory) and not isinstance(each, bytes) and id(each.handle) in self._written
        }
        arguments = [_view(*pair) for pair in pairs]
        settings = replace(self.settings, warp_size=step.function.warp_size)
        try:
            profile = run_kernel(kernel, arguments, step.grid, step.block, settings, written)
        except Fault as fault:
            if step.source is not None:
                fault.notes += launch_notes(fault.member or step.source)
            fault.member = None
            raise
        if profile is not None:
            self.profiles.append((kernel.name, replace(profile, launch=step.source)))

    def _flags(self, parameter: ir.Memory, handle: Array) -> Array:
        """A `Clear` has no type, so a temporary gets its flags from its first launch."""
        if (flags := self._written[id(handle)]) is None:
            dtype = dtype_of(parameter.element)
            fields = len(columns_of(parameter.element, np.empty(0, dtype)))
            flags = self._written[id(handle)] = np.zeros((fields, handle.size // dtype.itemsize), np.bool_)
        return flags


def _view(parameter: ir.Parameter, argument: Argument) -> Array:
    dtype = dtype_of(parameter.element if isinstance(parameter, ir.Memory) else parameter.type)
    if isinstance(argument, bytes):
        return np.frombuffer(argument, dtype).reshape(())
    if isinstance(argument, Tensor):
        return strided(argument.handle, dtype, argument.shape, argument.strides, argument.offset)
    return np.ndarray(argument.length, dtype, argument.handle)
